package lifecycle

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A taskSet holds a part's tasks in flight. It is sharded so that no lock is shared by
// all requests. A resource has a nil set, which is empty and takes no tasks.
type taskSet struct {
	shards  [16]shard // first, so that each starts a cache line and epoch is in none
	epoch   time.Time
	emptied chan struct{}
}

type shard struct {
	mu             sync.Mutex
	newest, oldest *Task
	running        int
	finished       int
	watched        bool
	sealed         bool
	_              [22]byte // one shard to a cache line
}

func newTaskSet() *taskSet { return &taskSet{epoch: time.Now(), emptied: make(chan struct{}, 1)} }

// add reports false if the set is sealed.
func (s *taskSet) add(t *Task) bool {
	if s == nil {
		return false
	}
	t.began = time.Since(s.epoch) + 1 // Zero means that it never began.
	t.shard = uint8(rand.Uint64() % uint64(len(s.shards)))
	sh := &s.shards[t.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.sealed {
		return false
	}
	if t.next = sh.newest; t.next != nil {
		t.next.prev = t
	} else {
		sh.oldest = t
	}
	sh.newest = t
	sh.running++
	return true
}

func (s *taskSet) remove(t *Task) {
	sh := &s.shards[t.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if t.prev != nil {
		t.prev.next = t.next
	} else {
		sh.newest = t.next
	}
	if t.next != nil {
		t.next.prev = t.prev
	} else {
		sh.oldest = t.prev
	}
	t.prev, t.next = nil, nil
	sh.running--
	sh.finished++
	if sh.watched && sh.running == 0 {
		select {
		case s.emptied <- struct{}{}:
		default:
		}
	}
}

func (s *taskSet) beganAt(t *Task) time.Time { return s.epoch.Add(t.began - 1) }

// age returns how long ago t began, or zero if it never did.
func (s *taskSet) age(t *Task) time.Duration {
	if t.began == 0 {
		return 0
	}
	return time.Since(s.beganAt(t))
}

// eachShard calls f with each shard in turn, under that shard's lock.
func (s *taskSet) eachShard(f func(*shard)) {
	if s == nil {
		return
	}
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		f(sh)
		sh.mu.Unlock()
	}
}

// counts returns how many tasks are running and how many have ever finished.
func (s *taskSet) counts() (running, finished int) {
	s.eachShard(func(sh *shard) { running, finished = running+sh.running, finished+sh.finished })
	return running, finished
}

func (s *taskSet) oldest() (oldest *Task) {
	s.eachShard(func(sh *shard) {
		if t := sh.oldest; t != nil && (oldest == nil || t.began < oldest.began) {
			oldest = t
		}
	})
	return oldest
}

func (s *taskSet) list() (tasks []*Task) {
	s.eachShard(func(sh *shard) {
		for t := sh.newest; t != nil; t = t.next {
			tasks = append(tasks, t)
		}
	})
	return tasks
}

// seal refuses all further tasks.
func (s *taskSet) seal() { s.eachShard(func(sh *shard) { sh.sealed = true }) }

// wait seals the set at the first moment that it is empty, and reports whether
// that came before ctx ended. Until then running work can add more. Only one
// goroutine may wait at a time.
func (s *taskSet) wait(ctx context.Context) bool {
	for !s.sealIfEmpty() {
		select {
		case <-s.emptied:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// sealIfEmpty holds every lock at once. Shard by shard it could miss a task
// that starts another in a shard already counted, and then ends.
func (s *taskSet) sealIfEmpty() bool {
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
