package work

import (
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWaitSeesWorkThatHandsOver(t *testing.T) {
	set, item := NewSet(), new(Item)
	set.Begin(item)
	var finished atomic.Bool
	go func() {
		for range 100_000 {
			next := new(Item)
			if !set.Begin(next) {
				t.Error("the set was sealed under running work")
				break
			}
			set.End(item)
			item = next
		}
		finished.Store(true)
		set.End(item)
	}()
	if !set.Wait(t.Context()) || !finished.Load() || set.Begin(new(Item)) {
		t.Error("Wait must return after the last item, with the set sealed")
	}
}

func TestLabelIsBoundedAndPrintable(t *testing.T) {
	method, path := (&Item{Method: "G\x1bT", Path: strings.Repeat("a", 1<<20)}).Label()
	if method != `G\x1bT` || path != strings.Repeat("a", maxText)+"..." {
		t.Errorf("got %q and %d bytes", method, len(path))
	}
}
