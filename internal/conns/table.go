package conns

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// QuietTime is how long a connection with no work must be silent before a
	// drain closes it. A client that is about to reuse it acts sooner.
	QuietTime = 250 * time.Millisecond

	sweepInterval = 25 * time.Millisecond
)

// A Table holds the open connections of one server.
type Table[S any] struct {
	// Linger, if set, is asked each time that the server closes a wrapped connection.
	Linger func(*Conn[S]) bool

	epoch   time.Time
	byKey   sync.Map // requests read it without a lock
	emptied chan struct{}
	dropped atomic.Int64

	mu      sync.Mutex
	open    map[*Conn[S]]struct{}
	pruneAt int
}

// NewTable returns an empty table.
func NewTable[S any]() *Table[S] {
	return &Table[S]{epoch: time.Now(), emptied: make(chan struct{}, 1), open: make(map[*Conn[S]]struct{})}
}

func (t *Table[S]) now() time.Duration { return time.Since(t.epoch) }

// Wrap adds a connection that the server will use through the result.
func (t *Table[S]) Wrap(accepted net.Conn) *Conn[S] { return t.add(accepted, false) }

// Watch adds a connection that the server will use bare. [Table.Find] finds it by
// key, which must be comparable.
func (t *Table[S]) Watch(accepted net.Conn, key any) *Conn[S] {
	c := t.add(accepted, true)
	t.Index(c, key)

	// Nothing tells when a bare connection closes. Looking each time that the
	// table has doubled costs a constant for each connection.
	t.mu.Lock()
	due := len(t.open) > t.pruneAt
	t.mu.Unlock()
	if due {
		open := len(t.Open())
		t.mu.Lock()
		t.pruneAt = 2*open + 64
		t.mu.Unlock()
	}
	return c
}

// Index lets [Table.Find] find c by key. It reports false if another has that key.
func (t *Table[S]) Index(c *Conn[S], key any) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, open := t.open[c]; !open {
		return true
	}
	c.key = key
	holder, taken := t.byKey.LoadOrStore(key, c)
	return !taken || holder == c
}

// Find returns the connection with this key, or nil.
func (t *Table[S]) Find(key any) *Conn[S] {
	found, _ := t.byKey.Load(key)
	c, _ := found.(*Conn[S])
	return c
}

func (t *Table[S]) add(accepted net.Conn, bare bool) *Conn[S] {
	c := &Conn[S]{Conn: accepted, table: t, bare: bare, accepted: t.now()}
	c.restedAt.Store(int64(c.accepted))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[c] = struct{}{}
	return c
}

func (t *Table[S]) remove(c *Conn[S]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.key != nil {
		t.byKey.CompareAndDelete(c.key, c)
	}
	delete(t.open, c)
	if len(t.open) == 0 {
		select {
		case t.emptied <- struct{}{}:
		default:
		}
	}
}

// Open lists the connections that are open.
func (t *Table[S]) Open() []*Conn[S] {
	t.mu.Lock()
	all := slices.AppendSeq(make([]*Conn[S], 0, len(t.open)), maps.Keys(t.open))
	t.mu.Unlock()
	return slices.DeleteFunc(all, (*Conn[S]).Gone)
}

// Drain returns as soon as the table is empty, or with an error when ctx ends.
// Meanwhile it hands the open connections to sweep, again and again, to close those
// that have gone quiet. Closing closedAll makes it look at once.
func (t *Table[S]) Drain(ctx context.Context, closedAll <-chan struct{}, sweep func([]*Conn[S])) error {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		open := t.Open()
		if len(open) == 0 {
			return nil
		}
		sweep(slices.DeleteFunc(open, (*Conn[S]).Lingering))
		select {
		case <-ticker.C:
		case <-t.emptied:
		case <-closedAll:
			closedAll = nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Drop closes a connection that has no complete request on it, and counts it.
func (t *Table[S]) Drop(c *Conn[S]) {
	t.dropped.Add(1)
	_ = c.Abort()
}

// ReportDropped tells warn of the connections dropped since it was last called.
func (t *Table[S]) ReportDropped(warn func(error)) {
	if n := t.dropped.Swap(0); n > 0 {
		warn(fmt.Errorf("connections closed with no complete request on them: %d", n))
	}
}
