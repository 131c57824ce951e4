package drain

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/verdict"
)

// A Conn is an accepted connection, and the one record of what its server is doing with it.
type Conn struct {
	net.Conn // This is the connection as the listener gave it.

	table  *table
	socket net.Conn // This is the TCP or Unix connection inside, or nil if that is hidden.

	// These change with every request, and so take no lock.
	word     atomic.Uint64             // It holds a status.
	reads    atomic.Uint64             // It holds a reading.
	baseline atomic.Uint64             // This many bytes had been read when the connection last turned idle.
	request  atomic.Pointer[core.Task] // This is the newest request, while it may have to be named.
	queued   atomic.Uint64
	handlers atomic.Int32 // This many of the part's tasks are running on the connection.
	counter  *atomic.Int32

	noReadDeadline, noWriteDeadline atomic.Bool

	mu      sync.Mutex
	reached atomic.Uint32 // This is its stage, which may be read without the lock.
	buffer  *readBuffer   // It is nil if the server says itself when it holds a part of a request.
	ending  *ending       // It is nil until the drain examines the connection.
}

func newConn(t *table, accepted, socket net.Conn) *Conn {
	c := &Conn{Conn: accepted, table: t, socket: socket, counter: t.unlisted.pick()}
	s := status(0).withTime(t.now())
	if accepted != socket {
		s |= wrapped
		if socketOf(accepted) != nil {
			s |= framed
		}
	}
	c.word.Store(uint64(s))
	if t.watchesBuffers {
		c.buffer = new(readBuffer)
	}
	return c
}

func (c *Conn) status() status       { return status(c.word.Load()) }
func (c *Conn) set(flags status)     { c.word.Or(uint64(flags)) }
func (c *Conn) received() uint64     { return reading(c.reads.Load()).received() }
func (c *Conn) stage() verdict.Stage { return verdict.Stage(c.reached.Load()) }

// SetState says what the connection is doing.
func (c *Conn) SetState(state State) {
	if !c.enter(state, 0, examined) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.enter(state, 0, 0)
		c.stirIfStoppingLocked()
	}
}

// enter changes the state and sets the given flags. It reports false, and leaves the status as it is,
// if that has any of the flags in unless.
func (c *Conn) enter(state State, flags, unless status) bool {
	if state == StateHandshake {
		flags |= framed
	}
	for {
		old := c.status()
		if old.has(unless) {
			return false
		}
		next := old.withState(state) | flags
		if !old.has(kept) {
			next = c.stamp(old, next)
		}
		if !c.word.CompareAndSwap(uint64(old), uint64(next)) {
			continue
		}
		// In a shutdown, a response may be named for as long as it is undelivered.
		if state != StateActive && !old.has(examined|unlisted) {
			c.request.Store(nil)
		}
		return true
	}
}

// stamp notes the time and the bytes read at a change of status, and returns next with its time.
func (c *Conn) stamp(old, next status) status {
	from, to := old.state(), next.state()
	if to == StateIdle {
		read := c.received()
		if old.has(detached) {
			read = kernel.Inspect(c.socket).Consumed()
		}
		c.baseline.Store(read)
	}
	if to == from && to != StateHandshake {
		return next
	}
	now := c.table.now()
	if from == StateIdle || from == StateHandshake {
		c.table.pauses.note(now, now-old.since())
	}
	return next.withTime(now)
}

// Keep says that the connection has a way of its own to end, such as HTTP/2's GOAWAY, so that
// the drain only waits for it. It ends a handshake. From then on, StateActive means that the
// connection counts as cut if it is still open at the deadline.
func (c *Conn) Keep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status().state() == StateHandshake {
		c.enter(StateIdle, 0, 0)
	}
	c.set(described | kept)
	c.stirIfStoppingLocked()
}

// Queued says that the server has n more bytes of responses to write. It is for a server that
// buffers them for flow control: if fewer have been written by the deadline, that is a cut.
func (c *Conn) Queued(n int) { c.queued.Add(uint64(n)) }

// Detach returns the connection as the listener gave it, for a server that must see its
// concrete type. The drain then learns about it only from the kernel and from the other methods.
// Close should be called once the server has closed it, and may otherwise be noticed late.
func (c *Conn) Detach() net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(detached)
	return c.Conn
}

// factsLocked returns all that is known about the connection without asking the kernel.
func (c *Conn) factsLocked() verdict.Conn {
	end := c.endingLocked()
	reads := reading(c.reads.Load())
	facts := verdict.Conn{
		Account: c.status().account(), Stage: c.stage(), Responding: c.request.Load() != nil, Handling: c.handlers.Load() > 0,
		Reading: reads.waiting(), Received: reads.received(), Queued: c.queued.Load(), Progress: end.progress, WasRetired: end.retired,
	}
	facts.Baseline = c.baseline.Load()
	if facts.Stage != verdict.Open {
		facts.Since = end.began
	}
	if c.buffer != nil && c.buffer.holdsMore && facts.State == StateIdle && facts.Served {
		facts.State = StateArriving
	}
	return facts
}
