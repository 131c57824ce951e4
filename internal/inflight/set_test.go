package inflight

import (
	"sync/atomic"
	"testing"
	"time"
)

type task struct{ entry Entry[task] }

func add(set *Set[task]) (*task, bool) {
	t := new(task)
	return t, set.Add(&t.entry, t, time.Time{})
}

func TestOldestTakesTasksThatWereAddedLate(t *testing.T) {
	set, tasks := NewSet[task](), make([]task, 200)
	for i := range tasks {
		age := i * 77 % len(tasks)
		set.Add(&tasks[age].entry, &tasks[age], set.epoch.Add(time.Duration(age)))
	}
	for i := range tasks {
		if set.Oldest() != &tasks[i] {
			t.Fatalf("task %d is not the oldest", i)
		}
		set.Remove(&tasks[i].entry)
	}
}

func TestWaitSeesWorkThatHandsOver(t *testing.T) {
	set := NewSet[task]()
	item, _ := add(set)
	var finished atomic.Bool
	go func() {
		for range 100_000 {
			next, ok := add(set)
			if !ok {
				t.Error("the set was sealed under running work")
				break
			}
			set.Remove(&item.entry)
			item = next
		}
		finished.Store(true)
		set.Remove(&item.entry)
	}()
	if !set.Wait(t.Context()) || !finished.Load() {
		t.Error("Wait returned before the last item")
	}
	if _, ok := add(set); ok {
		t.Error("Wait left the set unsealed")
	}
}
