package drain

import (
	"cmp"
	"errors"
	"io"
	"net"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/verdict"
)

// look gathers what is known about the connection, and carries out the verdict on it.
func (c *Conn) look(m verdict.Moment) verdict.Verdict {
	c.noticeClose()
	c.mu.Lock()
	if c.stage() >= verdict.Gone {
		c.mu.Unlock()
		return verdict.Verdict{Action: verdict.Close}
	}
	facts, end := c.factsLocked(), c.ending
	var k kernel.View
	if verdict.NeedsKernel(facts) {
		k = c.inspectLocked()
		end.progress = verdict.Advance(facts, k, m)
		facts.Progress = end.progress
	}
	v := verdict.Judge(facts, k, m)
	switch v.Action {
	case verdict.Rest:
		end.watched, end.due = false, v.Until
	case verdict.Hold:
		c.holdSocketLocked()
	case verdict.Retire:
		c.retireLocked(facts, k)
	case verdict.Interrupt:
		end.progress.At = m.Now
		defer func() { _ = c.SetReadDeadline(time.Now()) }() // A user's wrapper is not called under the lock.
	case verdict.Drop:
		end.dropRemedy = promptClient
		if m.Now > m.GiveUp() {
			end.dropRemedy = longerGrace
		}
		c.table.dropped.Add(1)
		fallthrough
	case verdict.Close:
		_ = c.closeAndUnlock(k)
		return v
	}
	c.mu.Unlock()
	return v
}

// stirLocked makes the sweeper look at the connection soon.
func (c *Conn) stirLocked() {
	if end := c.endingLocked(); !end.watched {
		end.watched = true
		c.table.sweeper.add(c)
	}
}

// stirIfStoppingLocked is for a change that only a drain needs to hear of.
func (c *Conn) stirIfStoppingLocked() {
	if c.table.stopping.Err() != nil {
		c.stirLocked()
	}
}

// inspectLocked returns the kernel's view. For a connection that is closing, it also throws input
// away where that is needed, and warns of what the kernel cannot say.
func (c *Conn) inspectLocked() kernel.View {
	k := kernel.InspectFrom(c.handleLocked(), c.ending.consumed)
	c.ending.consumed = k.Consumed()
	switch {
	case c.stage() == verdict.Open:
	case c.socket == nil && c.table.network == "tcp":
		c.table.doubt(socketHidden, errors.New("could not see whether clients had all that was sent, since the listener hides its sockets: use netserver.Wrap"))
	case k.TCP && !k.Known:
		c.table.doubt(acknowledgesUnseen, errors.New("could not see what clients had acknowledged, so the drain waited for them to hang up where it could"))
		k.PeerClosed = c.discardLocked()
	case c.stage() == verdict.Closed && k.Unread > 0:
		c.discardLocked() // A client that cannot finish sending may never read.
	}
	return k
}

// discardLocked throws away the input of a closing connection, and reports whether it has ended.
func (c *Conn) discardLocked() bool {
	if c.ending.retired {
		return kernel.DiscardInput(c.handleLocked(), c.ending.late.Add)
	}
	return kernel.DiscardInput(c.handleLocked(), nil)
}

// loss returns what cutting the connection now would cost, and the request to name as cut, if any.
func (c *Conn) loss() (verdict.Loss, *core.Task) {
	if c.stage() == verdict.Open && c.closedElsewhere() {
		return verdict.Loss{}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	loss := verdict.AtCut(c.factsLocked(), kernel.Inspect(c.handleLocked()))
	switch {
	case loss.CutConnection:
		return loss, &core.Task{Path: "(open connection)"}
	case loss.CutResponse:
		return loss, cmp.Or(c.request.Load(), &core.Task{Path: "(undelivered response)"})
	}
	return loss, nil
}

// noticeClose does for the server what it should have done, if it has closed the socket directly.
func (c *Conn) noticeClose() {
	switch {
	case c.stage() >= verdict.Closed || !c.closedElsewhere():
	case c.table.stopping.Err() == nil:
		_ = c.closeNow()
	default:
		c.mu.Lock()
		closing := c.endingLocked().closedByServer // Then Close is at work on the wrapper.
		c.mu.Unlock()
		if !closing && !c.linger() {
			_ = c.closeNow()
		}
	}
}

// closedElsewhere reports whether the connection was closed other than through c.
func (c *Conn) closedElsewhere() bool {
	if c.socket != nil {
		return kernel.IsClosed(c.socket)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.status().has(detached) {
		return false
	}
	// An empty write gets through any wrapper and sends nothing, but it waits for other writers.
	end := c.endingLocked()
	if !end.probing.Swap(true) {
		c.table.spawn(func() {
			defer end.probing.Store(false)
			_, err := innermost(c.Conn).Write(nil)
			end.probedShut.Store(errors.Is(err, net.ErrClosed) || errors.Is(err, io.ErrClosedPipe))
		})
	}
	return end.probedShut.Load()
}
