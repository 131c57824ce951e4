package drain

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/internal/verdict"
	"github.com/lastcall/lastcall/lifecycle"
)

// These tests take the steps of a race one at a time, which no client could force.

// A bench is a started app with one server, which gives its connections to the test.
type bench struct {
	*lifecycle.App
	*running
	t     *testing.T
	ctx   context.Context
	conns chan *Conn
}

func newBench(t *testing.T, opts ...lifecycle.Option) *bench {
	t.Parallel()
	b := &bench{App: lifecycle.New(append(opts, lifecycle.Logger(slog.New(slog.DiscardHandler)))...), t: t, conns: make(chan *Conn)}
	server := New(func(ctx context.Context) (Service, error) {
		b.ctx = ctx
		return Service{Serve: b.accept}, nil
	}, Config{Address: "127.0.0.1:0"})
	lifecycle.Add(b.App, "server", server)
	b.must(b.Start(t.Context()))
	t.Cleanup(func() { b.Shutdown() })
	b.running = server.running.Load()
	return b
}

func (b *bench) accept(l net.Listener) error {
	for {
		c, err := l.Accept()
		if err != nil {
			return err
		}
		b.conns <- c.(*Conn)
	}
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) connect() (client net.Conn, server *Conn) {
	client, err := net.Dial("tcp", b.port.Addr().String())
	b.must(err)
	server = <-b.conns
	b.t.Cleanup(func() { _, _ = client.Close(), server.closeNow() })
	return client, server
}

// second returns another drain in the same part, whose sweeps are left to the test.
func (b *bench) second() *running {
	d := newRunning(b.ctx, Service{}, &socket{Socket: sockets.Socket{Listener: b.port.Unwrap()}}, new(Config))
	d.table.sweeper.start = func() {}
	return d
}

func (b *bench) inFlight() int { return b.Snapshot().Parts[0].InFlight }

func TestAdmissionWaitsForAnAcceptInProgress(t *testing.T) {
	b := newBench(t)
	b.port.inAccept.Add(1)
	b.Stop(nil)
	<-b.port.closing.done()
	if b.admitted.within(200 * time.Millisecond) {
		t.Error("admission ended with a connection in hand")
	}
	b.port.inAccept.Add(-1)
	b.must(b.Shutdown().Err())
}

func TestConnectionThatHasJustReadIsNotRetired(t *testing.T) {
	b := newBench(t)
	client, c := b.connect()
	c.mu.Lock()
	stale := c.factsLocked()
	c.mu.Unlock()
	_, err := io.WriteString(client, "x")
	b.must(err)
	_, err = c.Read(make([]byte, 1))
	b.must(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retireLocked(stale, kernel.View{})
	if c.stage() != verdict.Open || c.ending.retired {
		t.Error("it was retired with a request in hand")
	}
}

// A hookedConn calls a function when it is closed.
type hookedConn struct {
	net.Conn
	onClose func()
}

func (c hookedConn) Close() error { c.onClose(); return nil }

func TestNoGracefulStopIfAConnectionCameDuringTheSweep(t *testing.T) {
	b := newBench(t)
	d := b.second()
	d.stopGracefully = func() { t.Error("GracefulStop would have closed the new connection") }
	d.admitted.fire()
	// The sweep closes the first connection, and the second comes at that moment.
	first := newConn(d.table, hookedConn{onClose: func() { d.table.add(newConn(d.table, hookedConn{}, nil)) }}, nil)
	first.reached.Store(uint32(verdict.Closed))
	d.table.add(first)
	if over, ended := d.sweep(); over || !ended {
		t.Errorf("over is %v, and ended %v", over, ended)
	}
}

func TestConnectionThatComesAfterTheCutIsClosed(t *testing.T) {
	b := newBench(t)
	b.table.close()
	if _, c := b.connect(); c.stage() != verdict.Gone {
		t.Errorf("its stage is %v", c.stage())
	}
}

func TestSoleRequestIsNoTaskUntilTheStop(t *testing.T) {
	b := newBench(t, lifecycle.GracePeriod(0))
	_, c := b.connect()
	task := &core.Task{Path: "/slow"}
	if !c.BeginSole(task, false) || task.Entry.Linked() || b.inFlight() != 1 {
		t.Fatalf("linked is %v, with %d in flight", task.Entry.Linked(), b.inFlight())
	}
	time.Sleep(20 * time.Millisecond)
	context.AfterFunc(b.scope.Cut(), func() { c.EndSole(task) })
	report := b.Shutdown()
	if len(report.CutWork) != 1 || report.CutWork[0].Path != "/slow" || report.CutWork[0].Age < 20*time.Millisecond || b.inFlight() != 0 {
		t.Errorf("%d in flight after %v", b.inFlight(), report)
	}
	if c.BeginSole(new(core.Task), false) {
		t.Error("a request began after the cut")
	}
}

func TestSoleRequestThatOutlivesItsConnectionIsWaitedFor(t *testing.T) {
	for name, closeFirst := range map[string]bool{"closed under it": false, "closed before it": true} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, lifecycle.GracePeriod(50*time.Millisecond))
			_, c := b.connect()
			task := &core.Task{Path: "/hijacked"}
			if closeFirst {
				b.must(c.Close())
			}
			c.BeginSole(task, false)
			_ = c.Close()
			context.AfterFunc(b.scope.Cut(), func() { c.EndSole(task) })
			if report := b.Shutdown(); !strings.Contains(report.String(), "/hijacked") {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestSoleRequestsRaceWithTheirEnlisting(t *testing.T) {
	b := newBench(t)
	var servers sync.WaitGroup
	for range 200 {
		c := newConn(b.table, hookedConn{onClose: func() {}}, nil)
		b.table.add(c)
		servers.Go(func() {
			for range 50 {
				task := new(core.Task)
				c.BeginSole(task, false)
				c.EndSole(task)
				c.SetState(StateIdle)
			}
			if c.handlers.Load() != 0 {
				t.Error("a handler is still counted")
			}
			_ = c.Close()
		})
		b.table.Enlist()
	}
	servers.Wait()
	if n := b.inFlight(); n != 0 {
		t.Errorf("%d in flight", n)
	}
}

// A listener that joins several sockets accepts ahead, so it may hold a connection when it is closed.
func TestSuccessorTakesWhatItsClosedListenerHolds(t *testing.T) {
	b := newBench(t)
	told := make(chan struct{})
	close(told)
	// A select chooses among its ready cases at random, so one try would prove little.
	for range 40 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		b.must(err)
		client, err := net.Dial("tcp", l.Addr().String())
		b.must(err)
		held, err := l.Accept()
		b.must(err)
		s := &socket{Socket: sockets.Socket{Listener: holding{l, held}}, accept: told}
		p := newPort(s, newTable(b.ctx, "tcp"))
		p.closeSocket()
		c, err := p.take(false)
		_ = client.Close()
		b.must(err)
		_ = c.closeNow()
	}
}

// A holding listener has accepted a connection already.
type holding struct {
	net.Listener
	held net.Conn
}

func (l holding) Accept() (net.Conn, error) { return l.held, nil }
