package drain

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/core"
)

// Begin is [core.Task.Begin] for a request on this connection, which may carry others at the same time.
// It also reports false if the drain has closed the connection. Unless that is kept, its state becomes
// StateActive.
func (c *Conn) Begin(t *core.Task) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if end := c.ending; end != nil && end.dropRemedy != "" {
		c.table.scope.CountLost(1, end.dropRemedy) // The server had read it before the close, and cannot answer it.
		return false
	}
	if c.ending != nil && c.ending.retired {
		return false
	}
	if !t.Enlist(c.table.scope, time.Time{}) {
		return false
	}
	c.handlers.Add(1)
	if s := c.status(); !s.has(kept) {
		c.enter(StateActive, served, 0)
		c.stirIfStoppingLocked()
	} else if !s.has(served) {
		c.set(served)
	}
	if c.status().state() == StateActive {
		c.request.Store(t)
	}
	return true
}

// End is [core.Task.End] for a task that Begin accepted. Its response may still be unsent.
func (c *Conn) End(t *core.Task) {
	t.End()
	// The count falls first, so a drain that begins after the test below does not see this handler.
	c.handlers.Add(-1)
	if c.table.stopping.Err() == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.request.Store(t)
	c.stirLocked()
	c.ending.progress.At = c.table.now()
	if s := c.status(); s.has(detached) && !s.has(kept) {
		c.holdSocketLocked() // The server may close it as soon as it has answered.
	}
}

// BeginSole is Begin for a connection that carries one request at a time, and t needs no Prepare.
// Unless the caller has seen that the app is stopping, it takes no lock, and the connection is the only
// record of the request. If it has, t is a task of the part, and can be noted as traffic.
func (c *Conn) BeginSole(t *core.Task, stopping bool) bool {
	// A request is in hand already if its handler has called the server's handler again.
	alone := !stopping && c.request.CompareAndSwap(nil, t)
	if alone && c.enter(StateActive, served|unlisted, examined) {
		c.counter.Add(1)
		return true
	}
	c.mu.Lock()
	c.examineLocked()
	c.mu.Unlock()
	return c.Begin(t)
}

// EndSole is End for a request that BeginSole accepted.
func (c *Conn) EndSole(t *core.Task) {
	if old := status(c.word.And(^uint64(unlisted))); old.has(unlisted) {
		c.counter.Add(-1)
		return
	}
	c.mu.Lock()   // The drain may still be putting the request in the set, which it does under the lock.
	c.mu.Unlock() //nolint:staticcheck // Only the wait is needed.
	c.End(t)
}

// Request returns the request that BeginSole was last given, or nil if the connection has turned idle.
func (c *Conn) Request() *core.Task { return c.request.Load() }

// examineLocked makes the request in hand, and all later ones, tasks of the part. The part then waits for
// them and can name them, even after the connection has closed.
func (c *Conn) examineLocked() {
	old := c.status()
	for !old.has(examined) && !c.word.CompareAndSwap(uint64(old), uint64(old&^unlisted|examined)) {
		old = c.status()
	}
	if old.has(unlisted) {
		c.handlers.Add(1)
		c.request.Load().Enlist(c.table.scope, c.table.epoch.Add(old.since()))
		c.counter.Add(-1)
	}
}

// A tally counts a server's unlisted requests. Connections are spread over its counters, so that no
// cache line is shared by all requests.
type tally [16]struct {
	atomic.Int32
	_ [60]byte
}

func (t *tally) pick() *atomic.Int32 { return &t[rand.N(len(t))].Int32 }

// Count is that of [core.Unlisted].
func (t *table) Count() (n int) {
	for i := range t.unlisted {
		n += int(t.unlisted[i].Load())
	}
	return max(n, 0)
}

// Enlist is that of [core.Unlisted].
func (t *table) Enlist() {
	conns := t.list()
	// The set of tasks is in order of age, and is quickest to fill oldest first.
	since := make(map[*Conn]time.Duration)
	for _, c := range conns {
		if s := c.status(); s.has(unlisted) {
			since[c] = s.since()
		}
	}
	busy := slices.SortedFunc(maps.Keys(since), func(x, y *Conn) int { return cmp.Compare(since[x], since[y]) })
	for _, c := range append(busy, conns...) {
		c.mu.Lock()
		c.examineLocked()
		c.mu.Unlock()
	}
}
