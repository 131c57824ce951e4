package drain

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/verdict"
)

const (
	longerHold   = "a longer PreStopDelay or netserver.IdleHold"
	longerGrace  = "a longer GracePeriod"
	promptClient = "a client that does not stall in its handshake"
)

// An ending is what a connection needs only once the shutdown has begun. The connection's lock
// guards the fields that are not atomic.
type ending struct {
	progress verdict.Progress
	consumed uint64        // The kernel last said that this many bytes had been read.
	watched  bool          // The connection is on one of the sweeper's lists.
	due      time.Duration // If it is not, the sweeper must look at it again then.
	began    time.Duration // The connection began to close then.

	dropRemedy string // If the drain closed the connection in its handshake, this would have saved it.
	retired    bool
	late       verdict.Late

	spare          *os.File // This second descriptor outlasts the close of a detached or wrapped socket.
	closedByServer bool
	wrapperClosed  bool

	probing, probedShut atomic.Bool
}

func (c *Conn) endingLocked() *ending {
	if c.ending == nil {
		c.examineLocked()
		c.ending = new(ending)
	}
	return c.ending
}

// Close closes the connection. Once the shutdown has begun, the socket stays open until the peer has
// acknowledged what was written: a closed one would answer the peer's next byte with a reset,
// and a container's network goes away with its process.
func (c *Conn) Close() error {
	if c.table.stopping.Err() == nil || c.table.scope.Cut().Err() != nil {
		return c.closeNow()
	}
	c.mu.Lock()
	end := c.endingLocked()
	again := end.closedByServer
	end.closedByServer = true
	hasWrapper := !again && c.stage() == verdict.Open && c.closesThroughWrapper()
	if hasWrapper {
		end.wrapperClosed = true
		c.holdSocketLocked()
	}
	c.mu.Unlock()
	if again {
		return &net.OpError{Op: "close", Net: c.table.network, Err: net.ErrClosed}
	}

	// A wrapper may write its last bytes, such as TLS's goodbye. If the peer is frozen, the cut ends
	// that by closing the socket.
	var err error
	if hasWrapper {
		err = c.Conn.Close()
	}
	if c.linger() {
		return err
	}
	// If the drain has closed the socket first, that is no fault of the server's.
	if closeErr := c.closeNow(); !errors.Is(closeErr, net.ErrClosed) {
		err = cmp.Or(err, closeErr)
	}
	return err
}

// closesThroughWrapper reports whether closing the connection runs a wrapper's code before it reaches a
// socket that the drain knows.
func (c *Conn) closesThroughWrapper() bool {
	s := c.status()
	return c.socket != nil && s.has(wrapped) && !s.has(detached)
}

// linger half-closes the connection and leaves it to the sweeper, if there is something to wait for.
func (c *Conn) linger() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stage() >= verdict.Gone {
		return false
	}
	m := c.table.moment()
	if c.stage() == verdict.Open {
		c.endingLocked().began = m.Now
	}
	c.reached.Store(uint32(verdict.Closed))
	k := c.inspectLocked()
	if verdict.Delivered(c.factsLocked(), k, m) {
		return false
	}
	if err := kernel.HalfClose(c.handleLocked()); err != nil {
		return false
	}
	_ = c.socket.SetReadDeadline(time.Now()) // It wakes a Read that is blocked.
	c.stirLocked()
	return true
}

// retireLocked half-closes an idle connection, unless the server has read something since the facts
// were taken. Reading goes on until the peer has acknowledged the close, so that a request that
// crossed it is seen.
func (c *Conn) retireLocked(facts verdict.Conn, k kernel.View) {
	// Read counts its bytes and then looks at the stage, so one of the two sees the other.
	c.reached.Store(uint32(verdict.Retired))
	if c.received() != facts.Received {
		c.reached.Store(uint32(verdict.Open))
		return
	}
	if facts.Detached {
		c.holdSocketLocked()
	}
	if !facts.Served {
		c.table.dropped.Add(1)
	}
	c.ending.retired, c.ending.late.From, c.ending.began = true, k.Received, c.table.now()
	_ = kernel.HalfClose(c.handleLocked()) // If it cannot be done, there is nothing to wait for either.
}

// closeNow closes the connection at once, and takes it out of the table.
func (c *Conn) closeNow() error {
	c.mu.Lock()
	var k kernel.View
	if stage := c.stage(); stage == verdict.Retired || stage == verdict.Closed {
		k = kernel.Inspect(c.handleLocked())
	}
	return c.closeAndUnlock(k)
}

// closeAndUnlock is closeNow for a caller that holds the lock and has just looked at the socket.
func (c *Conn) closeAndUnlock(k kernel.View) error {
	stage := c.stage()
	wrapperClosed := c.ending != nil && c.ending.wrapperClosed
	if stage == verdict.Retired || stage == verdict.Closed {
		if k.Unread > 0 {
			c.discardLocked() // Unread input would turn the close into a reset.
		}
		if c.ending.retired && verdict.Crossed(c.factsLocked(), k, c.ending.late) {
			c.table.scope.CountLost(1, longerHold)
		}
	}
	if tcp, ok := c.socket.(*net.TCPConn); ok && stage == verdict.Open && c.isCutMidResponse() {
		_ = tcp.SetLinger(0) // A response that has no length would read as whole if it ended in a plain close.
	}
	if stage < verdict.Gone {
		c.leaveLocked(verdict.Gone)
		defer c.table.remove(c)
	}
	c.mu.Unlock()

	// A wrapper such as TLS would wait for a frozen peer, so the socket goes first.
	switch {
	case c.status().has(detached):
		return cmp.Or(c.socket, innermost(c.Conn)).Close() // The server closes the rest.
	case c.closesThroughWrapper() && c.table.stopping.Err() != nil:
		_ = c.socket.Close()
		if !wrapperClosed {
			_ = c.Conn.Close() // It can only say that the socket is closed.
		}
		return nil
	}
	return c.Conn.Close()
}

// isCutMidResponse reports whether the part has been cut while the connection is between a request and the
// end of its response. One that is kept has frames of its own to say so.
func (c *Conn) isCutMidResponse() bool {
	s := c.status()
	return s.state() == StateActive && !s.has(kept) && errors.Is(context.Cause(c.table.scope.Cut()), core.ErrCut)
}

// release takes the connection out of the table, and leaves it open.
func (c *Conn) release() {
	c.mu.Lock()
	if c.stage() == verdict.Open {
		c.leaveLocked(verdict.Released)
	}
	c.mu.Unlock()
	c.table.remove(c)
}

func (c *Conn) leaveLocked(last verdict.Stage) {
	c.examineLocked() // A handler may outlive its connection, and the table will not lead to it.
	c.reached.Store(uint32(last))
	if c.ending != nil && c.ending.spare != nil {
		_ = c.ending.spare.Close()
	}
}

// holdSocketLocked keeps the socket open after a server or wrapper has closed it.
func (c *Conn) holdSocketLocked() {
	if end := c.endingLocked(); end.spare == nil && c.stage() < verdict.Closed {
		end.spare = kernel.Duplicate(c.socket)
	}
}

// handleLocked returns a descriptor of the socket, or nil.
func (c *Conn) handleLocked() io.Closer {
	if c.ending != nil && c.ending.spare != nil {
		return c.ending.spare
	}
	return c.socket
}
