package lifecycle

import (
	"strings"
	"sync/atomic"
	"testing"
)

func TestWaitSeesWorkThatHandsOver(t *testing.T) {
	set, item := newTaskSet(), new(Task)
	set.add(item)
	var finished atomic.Bool
	go func() {
		for range 100_000 {
			next := new(Task)
			if !set.add(next) {
				t.Error("the set was sealed under running work")
				break
			}
			set.remove(item)
			item = next
		}
		finished.Store(true)
		set.remove(item)
	}()
	if !set.wait(t.Context()) || !finished.Load() || set.add(new(Task)) {
		t.Error("Wait must return after the last item, with the set sealed")
	}
}

func TestLabelIsBoundedAndPrintable(t *testing.T) {
	method, path := printable("G\x1bT"), printable(strings.Repeat("a", 1<<20))
	if method != `G\x1bT` || path != strings.Repeat("a", maxText)+"..." {
		t.Errorf("got %q and %d bytes", method, len(path))
	}
}
