package netserver

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// A table holds the open connections of one server.
type table struct {
	host     *lifecycle.Host
	base     context.Context // for the work of Handle
	stopping context.Context
	epoch    time.Time
	network  string
	pauses   pauses
	transit  transit
	dropped  atomic.Int64 // closed with no complete request on them
	blind    atomic.Bool  // a connection in transit could not be found again

	hangUpBy atomic.Int64 // until then a client that was sent away is waited for, on the table's clock

	// wake makes the drain look at the connections now.
	wake func()

	mu      sync.Mutex
	open    map[*Conn]struct{}
	added   int
	pruneAt int
	closed  bool
	doubts  map[string]bool
}

func newTable(ctx context.Context, network string) *table {
	host := lifecycle.HostOf(ctx)
	return &table{
		host: host, network: network, base: lifecycle.UntilCut(ctx), stopping: host.App().Stopping(), epoch: time.Now(),
		open: make(map[*Conn]struct{}), doubts: make(map[string]bool),
	}
}

func (t *table) now() time.Duration { return time.Since(t.epoch) }

func (t *table) add(c *Conn) {
	t.mu.Lock()
	t.open[c] = struct{}{}
	t.added++
	closed, prune := t.closed, len(t.open) > t.pruneAt && t.stopping.Err() == nil
	t.mu.Unlock()
	if closed {
		c.abort()
	}
	// Nothing tells when a detached connection closes. Looking each time that the table
	// has doubled costs a constant for each connection.
	if prune {
		open := len(t.prune())
		t.mu.Lock()
		t.pruneAt = 2*open + 64
		t.mu.Unlock()
	}
}

// prune takes note of the connections that were closed behind its back, and lists those that remain.
func (t *table) prune() []*Conn {
	return slices.DeleteFunc(t.list(), func(c *Conn) bool {
		if c.stage.Load() < stageClosed && c.closedBehindOurBack() {
			_ = c.Close()
		}
		return c.stage.Load() >= stageGone
	})
}

func (t *table) remove(c *Conn) {
	t.transit.remove(c)
	t.mu.Lock()
	delete(t.open, c)
	empty := len(t.open) == 0
	t.mu.Unlock()
	if empty && t.stopping.Err() != nil {
		t.wake()
	}
}

func (t *table) list() []*Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.AppendSeq(make([]*Conn, 0, len(t.open)), maps.Keys(t.open))
}

// close lists the connections, and makes the table close any that come later.
func (t *table) close() []*Conn {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	return t.list()
}

func (t *table) everAdded() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.added
}

// doubt warns, once, of something that the drain could not do.
func (t *table) doubt(err error) {
	t.mu.Lock()
	told := t.doubts[err.Error()]
	t.doubts[err.Error()] = true
	t.mu.Unlock()
	if !told {
		t.host.Warn(err)
	}
}
