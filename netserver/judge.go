package netserver

import (
	"cmp"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

const (
	// firstByteWait is the least time that a new connection gets to say something. A proxy may
	// have connected ahead of a distant client.
	firstByteWait = 350 * time.Millisecond
	// stallWait is the least time that a handshake, or a body that nobody reads, may make no
	// progress. It allows for one lost packet.
	stallWait = 2 * time.Second
	// hangUpWait is how long a client that its protocol has sent away gets to hang up. It is what
	// grpc-go allows for the answer to its ping.
	hangUpWait = 5 * time.Second
)

// A moment is what one sweep knows of the time, on the table's clock.
type moment struct {
	draining             bool
	now, began, deadline time.Duration
	giveUp               time.Duration // when handshakes stop being waited for

	hold      time.Duration
	fixed     bool // the hold does not grow with the round trip
	unhurried bool // a successor is serving, so idle connections stay for as long as they can
}

// latest returns the last time at which a close leaves time for its acknowledgement.
func (m moment) latest(roundTrip time.Duration) time.Duration {
	whole := m.deadline - m.began
	return m.deadline - max(whole/10, min(2*roundTrip+50*time.Millisecond, whole/2))
}

// A verdict is what the drain should do about a connection.
type verdict uint8

const (
	leave     verdict = iota
	leaveNew          // leave it, and do not call GracefulStop yet
	closeIt           // nothing is left to wait for
	dropIt            // close it, and warn
	interrupt         // end the server's read
)

// judge looks at the connection, and retires it if its time has come.
func (c *Conn) judge(m moment) verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	stage := c.stage.Load()
	if stage >= stageGone || stage == stageOpen && !m.draining {
		return leave
	}
	c.needClosing()
	if stage != stageOpen {
		if stage == stageClosed && !c.closing.retired {
			discardInput(c.handle(), nil) // A client that cannot finish sending may never read.
		}
		if c.delivered(inspect(c.handle())) {
			return closeIt
		}
		return leave
	}
	switch {
	case c.kept:
		if k := inspect(c.socket); c.detached && c.owes(k) {
			c.holdSocket()
		}
		return leave
	case c.handlers > 0:
		c.closing.progressAt = m.now
		return leave
	case c.state == StateHandshake:
		return c.judgeHandshake(m, inspect(c.socket))
	case c.state == StateActive:
		// The handler is done, but the server may be reading a body that nobody wants, with the
		// response still unsent.
		k := inspect(c.socket)
		if stalled := c.stalledFor(m, k); k.unsent == 0 && (stalled > stallWait+4*k.roundTrip || stalled > shortestHold && m.now > m.giveUp) {
			c.closing.progressAt = m.now
			return interrupt
		}
		return leave
	}
	return c.judgeIdle(m)
}

// stalledFor returns for how long the drain has seen nothing move.
func (c *Conn) stalledFor(m moment, k kernelView) time.Duration {
	if progress := c.received + k.received + k.acknowledged; progress != c.closing.progress || k.unread > 0 {
		c.closing.progress, c.closing.progressAt = progress, m.now
	}
	return m.now - c.closing.progressAt
}

func (c *Conn) judgeHandshake(m moment, k kernelView) verdict {
	wait := stallWait + 4*k.roundTrip
	if silent := c.received+k.received == 0 && (k.known || !c.detached); silent {
		wait = max(m.hold, firstByteWait) + 2*k.roundTrip
	}
	if c.stalledFor(m, k) > wait || m.now > m.giveUp {
		return dropIt
	}
	return leaveNew
}

func (c *Conn) judgeIdle(m moment) verdict {
	undecided, k := leave, inspect(c.socket)
	if !c.described && !c.pickedUp(k) && m.now-c.since < firstByteWait {
		undecided = leaveNew
	}
	// A server that is not reading may still be writing the last response.
	if c.requestHasBegun(k) || !c.detached && !c.reading.Load() {
		return undecided
	}
	// The hold counts from the start of the drain. Counted from each connection's last response, it
	// would aim the close at every client whose period is just longer.
	hold := m.hold
	if !m.fixed {
		if hold += 2 * k.roundTrip; !c.served {
			hold = max(hold, firstByteWait+2*k.roundTrip)
		}
	}
	// A client that is still receiving its response has not begun its pause.
	if c.owes(k) {
		c.closing.progressAt = m.now
	}
	if due := max(c.since, c.closing.progressAt) + hold; m.now < m.latest(k.roundTrip) && (m.unhurried || m.now < due) {
		return undecided
	}
	if !c.served {
		c.table.dropped.Add(1)
	}
	c.retire(k)
	return leave
}

// pickedUp reports whether the server has begun on a connection that it has not described.
func (c *Conn) pickedUp(k kernelView) bool {
	return c.received > 0 || c.reading.Load() || k.written() > 0
}

// requestHasBegun errs towards true for a connection about which nothing is known.
func (c *Conn) requestHasBegun(k kernelView) bool {
	switch {
	case k.unread > 0:
		return true
	case !c.detached:
		return c.received > c.baseline
	case k.known:
		return k.received > c.baseline
	}
	return !c.described
}

// held returns the request to name as cut, if the connection has one whose handler has returned.
func (c *Conn) held() *lifecycle.Task {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handlers > 0 || c.stage.Load() >= stageGone {
		return nil
	}
	open, k := c.stage.Load() == stageOpen, inspect(c.handle())
	switch {
	case open && !c.described && c.requestHasBegun(k):
		return &lifecycle.Task{Path: "(open connection)"}
	case open && c.state == StateActive && c.served, open && k.known && k.written() < c.queued, k.unsent > 1 && c.owes(k):
		return cmp.Or(c.last, &lifecycle.Task{Path: "(undelivered response)"})
	}
	return nil
}

// countAtCut counts what closing the connection now will lose, beyond what is named as cut.
func (c *Conn) countAtCut() {
	if c.held() != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handlers > 0 || c.stage.Load() >= stageGone {
		return
	}
	open, k := c.stage.Load() == stageOpen, inspect(c.handle())
	halfARequest := open && !c.kept && c.state == StateIdle && c.requestHasBegun(k)
	if halfARequest || c.owes(k) || !open && k.tcp && !k.known && !c.needClosing().retired {
		c.table.host.CountLost(1, longerGrace)
	}
	if halfARequest || open && (c.kept || !c.served) {
		c.table.dropped.Add(1)
	}
}
