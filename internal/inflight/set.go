// Package inflight keeps the work that is under way: a sharded set of tasks that a drain
// can wait for, and the contexts of streams that a drain ends.
package inflight

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A Set holds the tasks in flight. It is sharded so that no lock is shared by all requests.
type Set[T any] struct {
	shards  [16]shard[T] // These come first, so that each starts a cache line and epoch is in none.
	epoch   time.Time
	emptied chan struct{}
}

type shard[T any] struct {
	mu             sync.Mutex
	newest, oldest *Entry[T]
	running        int
	finished       int
	watched        bool
	sealed         bool
	_              [22]byte // This fills the cache line.
}

// An Entry is a task's place in a set. A task embeds it, so that adding allocates nothing.
type Entry[T any] struct {
	task  *T
	began time.Duration // It counts from the set's epoch, plus one so that zero means never.
	shard uint8

	// The shard's lock guards these.
	linked     bool
	prev, next *Entry[T]
}

// NewSet returns an empty set.
func NewSet[T any]() *Set[T] { return &Set[T]{epoch: time.Now(), emptied: make(chan struct{}, 1)} }

// Add puts the task in the set, and reports false if the set is sealed. The entry must not be in a set.
// A zero time means that the task begins now. Tasks that began earlier are quickest to add oldest first.
func (s *Set[T]) Add(e *Entry[T], task *T, began time.Time) bool {
	e.task, e.shard = task, uint8(rand.Uint64()%uint64(len(s.shards)))
	if began.IsZero() {
		e.began = time.Since(s.epoch) + 1
	} else {
		e.began = max(began.Sub(s.epoch), 0) + 1
	}
	sh := &s.shards[e.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.sealed {
		return false
	}
	e.next = sh.newest
	for e.next != nil && e.next.began > e.began {
		e.prev, e.next = e.next, e.next.next
	}
	if e.next != nil {
		e.next.prev = e
	} else {
		sh.oldest = e
	}
	if e.prev != nil {
		e.prev.next = e
	} else {
		sh.newest = e
	}
	e.linked = true
	sh.running++
	return true
}

// Linked reports whether the entry is in a set. Only the entry's owner may ask.
func (e *Entry[T]) Linked() bool { return e.linked }

// Remove takes the entry out of the set, and reports whether it was there.
func (s *Set[T]) Remove(e *Entry[T]) bool {
	sh := &s.shards[e.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if !e.linked {
		return false
	}
	if e.prev != nil {
		e.prev.next = e.next
	} else {
		sh.newest = e.next
	}
	if e.next != nil {
		e.next.prev = e.prev
	} else {
		sh.oldest = e.prev
	}
	e.linked, e.prev, e.next = false, nil, nil
	sh.running--
	sh.finished++
	if sh.watched && sh.running == 0 {
		select {
		case s.emptied <- struct{}{}:
		default:
		}
	}
	return true
}

// Began returns when the entry was added, or the zero time if it never was.
func (s *Set[T]) Began(e *Entry[T]) time.Time {
	if e.began == 0 {
		return time.Time{}
	}
	return s.epoch.Add(e.began - 1)
}

// eachShard calls f with each shard in turn, under that shard's lock.
func (s *Set[T]) eachShard(f func(*shard[T])) {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		f(sh)
		sh.mu.Unlock()
	}
}

// Counts returns how many tasks are running and how many have ever finished.
func (s *Set[T]) Counts() (running, finished int) {
	s.eachShard(func(sh *shard[T]) { running, finished = running+sh.running, finished+sh.finished })
	return running, finished
}

// Oldest returns the task that has run longest, or nil.
func (s *Set[T]) Oldest() (task *T) {
	var began time.Duration
	s.eachShard(func(sh *shard[T]) {
		if e := sh.oldest; e != nil && (task == nil || e.began < began) {
			task, began = e.task, e.began
		}
	})
	return task
}

// List returns the running tasks, in no order.
func (s *Set[T]) List() (tasks []*T) {
	s.eachShard(func(sh *shard[T]) {
		for e := sh.newest; e != nil; e = e.next {
			tasks = append(tasks, e.task)
		}
	})
	return tasks
}

// Seal makes the set refuse all further tasks.
func (s *Set[T]) Seal() { s.eachShard(func(sh *shard[T]) { sh.sealed = true }) }

// Wait seals the set at the first moment that it is empty, and reports whether that came
// before ctx ended. Until then running work can add more. Only one goroutine may wait at a time.
func (s *Set[T]) Wait(ctx context.Context) bool {
	for !s.sealIfEmpty() {
		select {
		case <-s.emptied:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// sealIfEmpty holds every lock at once. Going shard by shard, it could miss a task that
// starts another in a shard already counted, and then ends.
func (s *Set[T]) sealIfEmpty() bool {
	running := 0
	for i := range s.shards {
		s.shards[i].mu.Lock()
		running += s.shards[i].running
	}
	for i := range s.shards {
		sh := &s.shards[i]
		sh.watched = true
		sh.sealed = sh.sealed || running == 0
		sh.mu.Unlock()
	}
	return running == 0
}
