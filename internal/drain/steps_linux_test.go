package drain

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/verdict"
	"github.com/lastcall/lastcall/lifecycle"
)

// lateInDrain is a moment at which every wait but that for the deadline is over.
var lateInDrain = verdict.Moment{Draining: true, Now: 59 * time.Minute, Deadline: time.Hour}

// stepping returns a stopping app's second drain, whose sweeps are left to the test, and the two ends of a
// socket that no table has.
func stepping(t *testing.T) (d *running, client, socket net.Conn) {
	b := newBench(t, lifecycle.GracePeriod(time.Minute))
	client, c := b.connect()
	_, holder := b.connect()
	holder.Keep() // The part stays in its drain until the test ends.
	c.release()
	b.Stop(nil)
	return b.second(), client, c.socket
}

func (d *running) admit(accepted, socket net.Conn) *Conn {
	c := newConn(d.table, accepted, socket)
	d.table.add(c)
	return c
}

func TestGracefulStopComesWhenTimeRunsOut(t *testing.T) {
	d, _, _ := stepping(t)
	called := false
	d.stopGracefully = func() { called = true }
	d.table.epoch = d.table.epoch.Add(-lateInDrain.Now)
	d.table.terms.Store(&lateInDrain)
	d.sweep()
	if !called {
		t.Error("admission had not ended, and kept GracefulStop back")
	}
}

func TestSweeperHearsOfNewConnectionsAndNewTerms(t *testing.T) {
	d, _, socket := stepping(t)
	d.table.sweeper.sweep(d.table, verdict.Moment{Draining: true, Deadline: time.Hour, Hold: time.Hour})
	c := d.admit(socket, socket)
	c.Detach()
	c.enter(StateIdle, 0, 0)
	d.table.sweeper.sweep(d.table, verdict.Moment{Draining: true, Deadline: time.Hour, Hold: time.Hour})
	if c.ending == nil || c.ending.due == 0 {
		t.Fatal("the new connection was not looked at")
	}
	d.table.sweeper.sweep(d.table, verdict.Moment{Draining: true, Now: time.Minute, Deadline: time.Minute, Hold: time.Hour})
	if c.stage() != verdict.Retired {
		t.Fatal("the connection rested through an earlier deadline")
	}
	if c.ending.spare == nil || d.table.dropped.Load() != 1 {
		t.Errorf("its second descriptor is %v, and %d count as dropped", c.ending.spare, d.table.dropped.Load())
	}
	_ = c.closeNow()
}

func TestReadOfAnUnwantedBodyIsInterrupted(t *testing.T) {
	d, _, socket := stepping(t)
	c := d.admit(socket, socket)
	c.SetState(StateActive)
	c.look(verdict.Moment{Draining: true, Deadline: time.Hour})
	c.look(lateInDrain)
	defer time.AfterFunc(10*time.Second, func() { _ = socket.Close() }).Stop()
	if _, err := c.Read(make([]byte, 1)); errors.Is(err, net.ErrClosed) {
		t.Error("the read went on")
	}
}

func TestCloseEndsReadsWhileTheSocketLingers(t *testing.T) {
	d, _, socket := stepping(t)
	c := d.admit(socket, socket)
	for chunk := make([]byte, 64<<10); kernel.Inspect(socket).Unsent < 4*len(chunk); { // The client reads none of it.
		_, _ = c.Write(chunk)
	}
	ended := make(chan error, 2)
	read := func() {
		_, err := c.Read(make([]byte, 1))
		ended <- err
	}
	go read()
	for !reading(c.reads.Load()).waiting() {
		time.Sleep(time.Millisecond)
	}
	_ = c.Close()
	for _, which := range []string{"the read in progress", "a later read"} {
		select {
		case err := <-ended:
			if !errors.Is(err, net.ErrClosed) || c.stage() != verdict.Closed {
				t.Errorf("%s gave %v at stage %v", which, err, c.stage())
			}
		case <-time.After(5 * time.Second):
			t.Fatalf("%s did not end", which)
		}
		_ = c.SetReadDeadline(time.Time{})
		go read()
	}
}

func TestReleasedConnectionIsLeftToItsNewRecord(t *testing.T) {
	d, client, socket := stepping(t)
	c := d.admit(socket, socket)
	c.release()
	_, _ = io.WriteString(client, "x")
	if n, err := c.Read(make([]byte, 1)); n != 1 || c.linger() || c.stage() != verdict.Released {
		t.Errorf("it read %d bytes, %v, and is at stage %v", n, err, c.stage())
	}
}

func TestSocketClosesAheadOfAWrapperThatMayBlock(t *testing.T) {
	d, _, socket := stepping(t)
	_ = d.admit(hookedConn{socket, func() {
		if !kernel.IsClosed(socket) {
			t.Error("the wrapper could have waited for a frozen peer")
		}
	}}, socket).closeNow()
}

func TestSweepLeavesAWrapperToFinishItsClose(t *testing.T) {
	d, _, socket := stepping(t)
	var c *Conn
	c = d.admit(hookedConn{socket, func() {
		_ = socket.Close()
		c.noticeClose()
		if c.stage() != verdict.Open {
			t.Error("the sweep took the close over")
		}
	}}, socket)
	_ = c.Close()
}

func TestSocketThatItsServerClosedIsNoLoss(t *testing.T) {
	d, _, socket := stepping(t)
	c := d.admit(socket, socket)
	c.enter(StateActive, served, 0)
	_ = c.Detach().Close()
	if held := d.held(); len(held) > 0 {
		t.Errorf("%q is named as cut", held[0].Path)
	}
}

// A proxiedConn reads from its client to learn an address.
type proxiedConn struct {
	net.Conn
	onAddr func()
}

func (c proxiedConn) RemoteAddr() net.Addr { c.onAddr(); return nil }
func (c proxiedConn) LocalAddr() net.Addr  { c.onAddr(); return nil }
func (c proxiedConn) NetConn() net.Conn    { return c.Conn }

func TestAskingForAnAddressCountsAsReading(t *testing.T) {
	d, _, socket := stepping(t)
	var c *Conn
	c = d.admit(proxiedConn{socket, func() {
		if !reading(c.reads.Load()).waiting() {
			t.Error("a silent client would never be closed")
		}
	}}, socket)
	_, _ = c.RemoteAddr(), c.LocalAddr()
}

func TestServersOwnWrapperMaySendRecordsThatAreNoRequest(t *testing.T) {
	d, _, socket := stepping(t)
	c := d.admit(socket, socket)
	if err := Handle(proxiedConn{Conn: c}, "", "", func(context.Context) {}); err != nil || !c.status().has(framed) {
		t.Errorf("Handle gave %v, and the status is %b", err, c.status())
	}
}

func TestSoleRequestInAShutdownIsATaskAtOnce(t *testing.T) {
	d, _, socket := stepping(t)
	c, task := newConn(d.table, socket, socket), new(core.Task)
	if !c.BeginSole(task, true) || !task.Entry.Linked() {
		t.Error("the delay would not see it as traffic")
	}
	c.EndSole(task)
}

func TestNothingIsTracedByEliminationOnceOneWasLost(t *testing.T) {
	d, client, socket := stepping(t)
	d.table.claim(hookedConn{Conn: client}, d.table)
	inside := d.admit(socket, socket)
	d.table.transit.add(inside)
	if c := d.table.claim(hookedConn{Conn: client}, d.table); c.socket != nil {
		t.Error("it was given another connection's socket")
	}
}
