// Package work counts the handlers that a part is running, so that a drain can
// wait for them and name the ones that it cuts.
package work

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"time"
)

// An Item is one request, call or task. Callers embed it in a value that they
// allocate anyway, so tracking adds no allocation. It is used once.
type Item struct {
	Method, Path string

	began      time.Duration // since the set's epoch
	prev, next *Item
	shard      uint8
	begun      bool
}

// Run calls f below a stack frame that holds the item's address, which is how
// [Stacks] finds the goroutine later at no cost now.
//
//go:noinline
func (it *Item) Run(f func()) {
	f()
	runtime.KeepAlive(it)
}

// maxText bounds the client's text in a report.
const maxText = 256

// Label returns the method and path, cut short and with anything that is not
// printable escaped, since a client chose them.
func (it *Item) Label() (method, path string) { return printable(it.Method), printable(it.Path) }

func printable(s string) string {
	if len(s) > maxText {
		s = s[:maxText] + "..."
	}
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

// A Set holds the items in flight. It is sharded so that no lock is shared by
// all requests.
type Set struct {
	shards  [16]shard // first, so that each starts a cache line and epoch is in none
	epoch   time.Time
	emptied chan struct{}
}

type shard struct {
	mu       sync.Mutex
	head     *Item
	running  int
	finished int
	watched  bool
	sealed   bool
	_        [30]byte // one shard to a cache line
}

// NewSet returns an empty set.
func NewSet() *Set { return &Set{epoch: time.Now(), emptied: make(chan struct{}, 1)} }

// Begin adds it to the set. It reports false, and the work must not run, if
// the set is sealed.
func (s *Set) Begin(it *Item) bool {
	it.began, it.begun = time.Since(s.epoch), true
	it.shard = uint8(rand.Uint64() % uint64(len(s.shards)))
	sh := &s.shards[it.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.sealed {
		return false
	}
	it.next = sh.head
	if sh.head != nil {
		sh.head.prev = it
	}
	sh.head = it
	sh.running++
	return true
}

// End removes an item that Begin accepted.
func (s *Set) End(it *Item) {
	sh := &s.shards[it.shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if it.prev != nil {
		it.prev.next = it.next
	} else {
		sh.head = it.next
	}
	if it.next != nil {
		it.next.prev = it.prev
	}
	it.prev, it.next = nil, nil
	sh.running--
	sh.finished++
	if sh.watched && sh.running == 0 {
		select {
		case s.emptied <- struct{}{}:
		default:
		}
	}
}

// Age returns how long ago it began, or zero if it was never in the set.
func (s *Set) Age(it *Item) time.Duration {
	if !it.begun {
		return 0
	}
	return time.Since(s.epoch) - it.began
}

// Counts returns how many items are running and how many have ever finished.
func (s *Set) Counts() (running, finished int) {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		running += sh.running
		finished += sh.finished
		sh.mu.Unlock()
	}
	return running, finished
}

// Seal refuses all further items and returns those that are running.
func (s *Set) Seal() []*Item {
	var items []*Item
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		sh.sealed = true
		for it := sh.head; it != nil; it = it.next {
			items = append(items, it)
		}
		sh.mu.Unlock()
	}
	return items
}

// Wait seals the set at the first moment that it is empty, and reports whether
// that came before ctx ended. Until then running work can add more. Only one
// goroutine may wait at a time.
func (s *Set) Wait(ctx context.Context) bool {
	for !s.sealIfEmpty() {
		select {
		case <-s.emptied:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// sealIfEmpty holds every lock at once. Shard by shard it could miss an item
// that starts another in a shard already counted, and then ends.
func (s *Set) sealIfEmpty() bool {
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
