package netserver

import (
	"cmp"
	"errors"
	"io"
	"net"
	"time"
)

const (
	// goodbyeSize is more than a TLS alert, and less than any request inside TLS.
	goodbyeSize = 40
	// goAwaySize is more than HTTP/2's and gRPC's parting frames together.
	goAwaySize = 256

	longerHold  = "a longer PreStopDelay or netserver.IdleHold"
	longerGrace = "a longer GracePeriod"
)

// Close closes the connection. Once the run has begun, the socket stays open until the peer has
// acknowledged what was written: a closed one would answer the peer's next byte with a reset,
// and a container's network goes away with its process.
func (c *Conn) Close() error {
	if c.table.stopping.Err() == nil || c.table.host.Cut().Err() != nil {
		return c.closeNow()
	}
	err := c.closeWrapper()
	c.mu.Lock()
	over := c.beginClose()
	c.mu.Unlock()
	if over {
		return cmp.Or(err, c.closeNow())
	}
	c.table.wake()
	return err
}

// closeWrapper lets a wrapper write its last bytes, such as TLS's goodbye, and keeps the socket open.
func (c *Conn) closeWrapper() error {
	c.mu.Lock()
	due := c.socket != nil && c.socket != c.Conn && !c.detached && c.stage.Load() == stageOpen && !c.needClosing().wrapperClosed
	if due {
		c.closing.wrapperClosed = true
		c.holdSocket()
	}
	c.mu.Unlock()
	if !due {
		return nil
	}
	return c.Conn.Close() // If the peer is frozen, the cut ends this by closing the socket.
}

// beginClose reports whether there is nothing to wait for.
func (c *Conn) beginClose() (over bool) {
	switch c.stage.Load() {
	case stageGone, stageReleased:
		return true
	case stageClosed:
		return false
	case stageOpen:
		c.since = c.table.now()
	}
	c.stage.Store(stageClosed)
	if c.delivered(inspect(c.handle())) || halfClose(c.handle()) != nil {
		return true
	}
	_ = c.socket.SetReadDeadline(time.Now()) // It wakes a Read that is blocked.
	return false
}

// retire half-closes an idle connection. Reading goes on until the peer has acknowledged that, so
// that a request that crossed it is seen.
func (c *Conn) retire(k kernelView) {
	if c.detached {
		c.holdSocket()
	}
	c.closing.retired, c.closing.atRetire = true, k.received
	c.since, c.baseline = c.table.now(), c.received
	c.stage.Store(stageRetired)
	_ = halfClose(c.handle()) // If it cannot be done, there is nothing to wait for either.
}

// delivered reports whether a half-closed connection has nothing left to wait for.
func (c *Conn) delivered(k kernelView) bool {
	waited, retired := c.table.now()-c.since, c.closing != nil && c.closing.retired
	switch {
	case !k.tcp:
		if c.socket == nil && c.table.network == "tcp" {
			c.table.doubt(errors.New("could not see whether clients had all that was sent, since the listener hides its sockets: use netserver.Wrap"))
		}
		return true // What was written to a Unix socket is with its peer.
	case !k.known:
		c.table.doubt(errors.New("could not see what clients had acknowledged, so the drain waited for them to hang up"))
		return discardInput(c.handle(), c.countInput) || (retired || !c.served) && waited > blindWait
	case k.dead:
		return true
	case c.kept && c.state == StateIdle && !k.peerClosed && int64(c.table.now()) < c.table.hangUpBy.Load():
		// A stalled client has yet to read the goodbye. If it writes first, a reset would hide that.
		return false
	case k.unacknowledged == 0 || k.unacknowledged == 1 && !retired: // The 1 is the FIN.
		return true
	}
	// A client that has vanished never acknowledges, and is not waited for unless it is owed something.
	return !c.owes(k) && waited > blindWait+4*k.roundTrip
}

func (c *Conn) countInput(n int) { c.received += uint64(n) }

// owes reports whether some of what is unacknowledged may be a response.
func (c *Conn) owes(k kernelView) bool {
	own := 1
	if c.kept && c.last == nil {
		own = goAwaySize
	} else if c.framed {
		own = goodbyeSize
	}
	return !k.dead && k.unacknowledged > own
}

// lostARequest reports whether a request came after the connection was retired.
func (c *Conn) lostARequest() bool {
	if c.closing == nil || !c.closing.retired {
		return false
	}
	late, k := c.received-c.baseline, inspect(c.handle())
	if k.known && k.received > c.closing.atRetire {
		late = max(late, k.received-c.closing.atRetire-1) // The 1 may be a FIN.
	}
	return late > 0 && !c.framed || late > goodbyeSize
}

func (c *Conn) abort() { _ = c.closeNow() }

// closeNow closes the connection at once, and takes it out of the table.
func (c *Conn) closeNow() error {
	c.mu.Lock()
	stage, detached, wrapperClosed := c.stage.Load(), c.detached, c.closing != nil && c.closing.wrapperClosed
	if stage < stageGone {
		if c.lostARequest() {
			c.table.host.CountLost(1, longerHold)
		}
		if stage != stageOpen {
			discardInput(c.handle(), nil) // Unread input would turn the close into a reset.
		}
		if c.stage.Store(stageGone); c.closing != nil && c.closing.spare != nil {
			_ = c.closing.spare.Close()
		}
	}
	c.mu.Unlock()
	if stage < stageGone {
		defer c.table.remove(c)
	}
	// A wrapper such as TLS would wait for a frozen peer, so the socket goes first.
	if inner := innermost(c.Conn); detached && c.socket == nil {
		return inner.Close()
	} else if c.socket != nil && c.socket != c.Conn && (detached || c.table.stopping.Err() != nil) {
		if err := c.socket.Close(); detached {
			return err // The server closes the rest.
		}
		if !wrapperClosed {
			_ = c.Conn.Close() // It can only say that the socket is closed.
		}
		return nil
	}
	return c.Conn.Close()
}

// release takes the connection out of the table, and leaves it open.
func (c *Conn) release() {
	c.mu.Lock()
	if c.stage.CompareAndSwap(stageOpen, stageReleased) && c.closing != nil && c.closing.spare != nil {
		_ = c.closing.spare.Close()
	}
	c.mu.Unlock()
	c.table.remove(c)
}

func (c *Conn) needClosing() *closing {
	if c.closing == nil {
		c.closing = &closing{progressAt: c.table.now()}
	}
	return c.closing
}

// holdSocket keeps the socket open after a server or wrapper has closed it.
func (c *Conn) holdSocket() {
	if end := c.needClosing(); end.spare == nil && c.stage.Load() == stageOpen {
		end.spare = duplicate(c.socket)
	}
}

// handle returns a descriptor of the socket, or nil.
func (c *Conn) handle() io.Closer {
	if c.closing != nil && c.closing.spare != nil {
		return c.closing.spare
	}
	return c.socket
}

// closedBehindOurBack reports whether the connection was closed other than through c.
func (c *Conn) closedBehindOurBack() bool {
	if c.socket != nil {
		return errors.Is(control(c.socket, func(uintptr) {}), net.ErrClosed)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.detached {
		return false
	}
	// An empty write gets through any wrapper and sends nothing, but it waits for other writers.
	end := c.needClosing()
	if !end.probing.Swap(true) {
		go func() {
			defer end.probing.Store(false)
			_, err := innermost(c.Conn).Write(nil)
			end.probedShut.Store(errors.Is(err, net.ErrClosed) || errors.Is(err, io.ErrClosedPipe))
		}()
	}
	return end.probedShut.Load()
}
