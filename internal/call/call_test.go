package call

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var errBoom = errors.New("boom")

func TestEveryWayOfNotReturningIsACrash(t *testing.T) {
	for want, f := range map[string]Func{
		"panic: boom":   func(context.Context) error { panic(errBoom) },
		"panic: 7":      func(context.Context) error { panic(7) },
		"Goexit":        func(context.Context) error { runtime.Goexit(); return nil },
		"nil pointer d": func(context.Context) error { return (*os.PathError)(nil) },
	} {
		if err := Start(t.Context(), nil, f).Wait(); !Crashed(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a crash that says %q", err, want)
		}
	}
	if err := Start(t.Context(), nil, func(context.Context) error { return errBoom }).Wait(); Crashed(err) || !errors.Is(err, errBoom) {
		t.Errorf("a plain error became %v", err)
	}
}

func TestPausesGrowAndStartAfreshAfterProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []Setback
		_, err := Retry(t.Context(), func() (bool, error) { return len(seen) == 9, errBoom }, func(s Setback) bool {
			seen = append(seen, s)
			return len(seen) < 10
		})
		if last := seen[9]; !errors.Is(err, errBoom) || seen[8].Attempt != 9 || seen[8].Pause < LongestPause/4*3 || last.Attempt != 1 || last.Pause > ShortestPause {
			t.Errorf("%v after %+v", err, seen)
		}
	})
}

func TestDumpsAreSharedAndRationed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stacks Stacks
		mark, release := new(Mark), make(chan struct{})
		defer close(release)
		go mark.Run(func() { <-release })
		synctest.Wait()
		found := 0
		for range 2 * maxDumps {
			if first := stacks.Of(mark); first != "" && stacks.Of(mark) == first {
				found++
			}
			time.Sleep(time.Second)
		}
		time.Sleep(dumpPeriod)
		if found != maxDumps || stacks.Of(mark) == "" {
			t.Errorf("found %d times in one period, and %q in the next", found, stacks.Of(mark))
		}
	})
}

func descend(depth int, bottom func()) {
	if depth == 0 {
		bottom()
		return
	}
	descend(depth-1, bottom)
}

func TestStackSurvivesALargeDump(t *testing.T) {
	release := make(chan struct{})
	var deep, all sync.WaitGroup
	defer all.Wait()
	defer close(release)
	marks := make([]Mark, 600)
	for i := range marks {
		deep.Add(1)
		all.Go(func() { marks[i].Run(func() { descend(90, func() { deep.Done(); <-release }) }) })
	}
	deep.Wait()
	var found Stacks
	for i := range marks {
		if !strings.Contains(found.Of(&marks[i]), "descend") {
			t.Fatalf("function %d has no stack", i)
		}
	}
}
