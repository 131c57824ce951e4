package drain

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/verdict"
	"github.com/lastcall/lastcall/internal/warning"
)

// A table holds the open connections of one server.
type table struct {
	scope    core.Scope
	base     context.Context // The work of Handle runs under this.
	stopping context.Context
	epoch    time.Time
	network  string
	pauses   pauses
	transit  transit
	dropped  atomic.Int64 // This many were closed with no complete request on them.
	added    atomic.Int64 // This many have ever been in the table.
	blind    atomic.Bool  // A connection in transit could not be found again.

	unlisted       tally
	watchesBuffers bool // Each connection has a readBuffer.

	sweeper sweeper
	terms   atomic.Pointer[verdict.Moment] // It is nil before the drain.

	// A connection's lock may be held while mu is taken, and never the other way round.
	mu      sync.Mutex
	open    map[*Conn]struct{}
	pruneAt int
	closed  bool
	doubts  map[string]bool
}

func newTable(ctx context.Context, network string) *table {
	scope := core.ScopeOf(ctx)
	return &table{
		scope: scope, network: network, base: latch.Latch{Context: scope.Cut()}.Splice(ctx), stopping: scope.App().Stopping(), epoch: time.Now(),
		open: make(map[*Conn]struct{}), doubts: make(map[string]bool), sweeper: sweeper{woken: make(chan struct{}, 1)},
	}
}

func (t *table) now() time.Duration { return time.Since(t.epoch) }

// moment returns the time, and the terms of the drain as of the last sweep.
func (t *table) moment() (m verdict.Moment) {
	if terms := t.terms.Load(); terms != nil {
		m = *terms
	}
	m.Now = t.now()
	return m
}

func (t *table) add(c *Conn) {
	t.mu.Lock()
	t.open[c] = struct{}{}
	closed, stopping, prune := t.closed, t.stopping.Err() != nil, len(t.open) > t.pruneAt
	t.mu.Unlock()
	switch {
	case closed:
		_ = c.closeNow()
	case stopping:
		c.mu.Lock()
		c.stirLocked()
		c.mu.Unlock()
	case prune:
		t.prune()
	}
	t.added.Add(1) // This comes last, so that a sweep that sees the new count also sees the connection.
}

// prune forgets the connections whose sockets were closed directly, since nothing tells of that.
// Doing so each time that the table has doubled costs a constant for each connection.
func (t *table) prune() {
	for _, c := range t.list() {
		c.noticeClose()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pruneAt = 2*len(t.open) + 64
}

func (t *table) remove(c *Conn) {
	t.transit.remove(c)
	t.mu.Lock()
	delete(t.open, c)
	empty := len(t.open) == 0
	t.mu.Unlock()
	if empty && t.stopping.Err() != nil {
		t.sweeper.wake()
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

func (t *table) everAdded() int { return int(t.added.Load()) }

func (t *table) isEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.open) == 0
}

// These are the log's messages for what the drain could not do.
const (
	clientsNotRefused  = "new clients not turned away"
	handshakesUnseen   = "TCP handshakes not visible"
	acknowledgesUnseen = "acknowledgements not visible"
	socketHidden       = "socket hidden by a wrapper"
	queueOverflowed    = "accept queue overflowed"
	queueLeft          = "accept queue not emptied"
)

// doubt warns, once, of something that the drain could not do.
func (t *table) doubt(message string, err error) {
	t.mu.Lock()
	told := t.doubts[err.Error()]
	t.doubts[err.Error()] = true
	t.mu.Unlock()
	if !told {
		t.scope.Warn(warning.New(message, err))
	}
}
