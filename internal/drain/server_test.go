package drain_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
	"github.com/lastcall/lastcall/netserver"
)

func TestKeepsThePromisesOfAServer(t *testing.T) {
	t.Parallel()
	lifecycletest.CheckServer(t, lifecycletest.Subject{
		New: func(handle func(context.Context)) lifecycle.Server {
			return netserver.New(serveLines(func(ctx context.Context, line string) string { handle(ctx); return line }))
		},
		Call: func(ctx context.Context, addr net.Addr) error {
			c, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
			if err != nil {
				return err
			}
			defer c.Close()
			defer context.AfterFunc(ctx, func() { _ = c.Close() })()
			_, _ = io.WriteString(c, "tea\n")
			_, err = bufio.NewReader(c).ReadString('\n')
			return err
		},
	})
}

func TestStartErrors(t *testing.T) {
	serve := serveLines(echo)
	for want, server := range map[string]*netserver.Server{
		"got nil":              netserver.New(nil, anyPort),
		"no address":           netserver.New(serve, netserver.Address(" "), netserver.Listener(nil), netserver.Option{}),
		"permission bits":      netserver.New(serve, anyPort, netserver.SocketMode(0o1224)),
		"not negative":         netserver.New(serve, anyPort, netserver.IdleHold(-1)),
		"needs a server":       netserver.New(serve, netserver.Behind(nil, nil)),
		"in lifecycle.After":   netserver.New(serve, netserver.Behind(netserver.New(serve), func() net.Listener { return nil })),
		"Wrap returned nil":    netserver.New(serve, anyPort, netserver.Wrap(func(net.Listener) net.Listener { return nil })),
		"panic: out of order":  netserver.New(func(net.Listener) error { panic("out of order") }, anyPort),
		"stopped from outside": netserver.New(func(net.Listener) error { return nil }, anyPort),
	} {
		app := newApp()
		lifecycle.Add(app, "lines", server)
		if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), want) || server.Addr() != nil {
			t.Errorf("Start: %v; want %q", err, want)
		}
	}
	c, _ := net.Pipe()
	if err := netserver.Handle(c, "", "", nil); !strings.Contains(fmt.Sprint(err), "netserver.Server") {
		t.Errorf("Handle with another connection: %v", err)
	}
}

func TestHoldCoversThePausesThatClientsMake(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), anyPort))
	poller, other := s.dial().send("a\n").want("a"), s.dial().send("a\n").want("a")
	time.Sleep(time.Second)
	poller.send("b\n").want("b")
	time.Sleep(500 * time.Millisecond)
	s.beginDrain()
	time.Sleep(time.Second)
	poller.send("c\n").want("c")
	other.send("c\n").want("c") // Its own pause is 2.5 s, but the hold counts from the drain.
	s.wantClean()
}

func TestIdleHoldCanBeFixed(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), anyPort, netserver.IdleHold(time.Hour)), lifecycle.GracePeriod(4*time.Second))
	c, idle := s.dial().send("a\n").want("a"), s.dial().send("a\n").want("a")
	s.beginDrain()
	time.Sleep(time.Second)
	c.send("b\n").want("b")
	if _, err := idle.r.ReadByte(); !errors.Is(err, io.EOF) { // It is closed in time, however long the hold.
		t.Errorf("the idle client read %v", err)
	}
	testkit.Must(t, s.Shutdown().Err())
}

func TestServerThatSaysNothingIsCutNotDropped(t *testing.T) {
	t.Parallel()
	heard := make(chan struct{})
	s := start(t, netserver.New(func(l net.Listener) error {
		c, err := l.Accept()
		if err != nil {
			return err
		}
		_, _ = c.Read(make([]byte, 8))
		close(heard)
		_, _ = io.Copy(io.Discard, c)
		_, err = l.Accept()
		return err
	}, anyPort), lifecycle.GracePeriod(600*time.Millisecond))
	s.dial().send("work")
	<-heard
	if report := s.Shutdown(); !errors.Is(report.Err(), lifecycle.ErrCut) || len(report.CutWork) != 1 {
		t.Errorf("%v", report)
	}
}

func TestHalfARequestAtTheDeadlineIsCounted(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), anyPort), lifecycle.GracePeriod(500*time.Millisecond))
	s.dial().send("a\n").want("a").send("unfinish")
	if report := s.Shutdown(); report.ExitCode() != 0 || report.Lost != 1 || !strings.Contains(report.String(), "requests lost (try a longer GracePeriod): 1") {
		t.Errorf("%v", report)
	}
}

func TestBindIsRetried(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	app, server := newApp(), netserver.New(serveLines(echo), netserver.Address(taken.Addr().String()))
	app.Observe(func(_ context.Context, e lifecycle.Event) error {
		if _, ok := e.(lifecycle.Retrying); ok {
			_ = taken.Close()
		}
		return nil
	})
	lifecycle.Add(app, "lines", server, lifecycle.Retry())
	testkit.Must(t, app.Start(t.Context()))
	s := &site{app, t, server.Addr()}
	testkit.Must(t, s.dial().send("a\n").want("a").Close())
	s.wantClean()
}

// A branch is one listener of a multiplexer. Like cmux's, it closes the whole port.
type branch struct {
	net.Listener
	conns chan net.Conn
	ended chan struct{}
}

func (b branch) Accept() (net.Conn, error) {
	select {
	case c := <-b.conns:
		return c, nil
	case <-b.ended:
		return nil, net.ErrClosed
	}
}

func TestBranchesShareAPort(t *testing.T) {
	t.Parallel()
	var branches [2]branch
	trunk := netserver.New(func(l net.Listener) error {
		ended := make(chan struct{})
		defer close(ended)
		for i := range branches {
			branches[i] = branch{l, make(chan net.Conn, 8), ended}
		}
		for {
			c, err := l.Accept()
			if err != nil {
				return err
			}
			go func() {
				var which [1]byte
				if _, err := c.Read(which[:]); err != nil {
					_ = c.Close()
					return
				}
				time.Sleep(300 * time.Millisecond)
				branches[which[0]-'0'].conns <- struct{ net.Conn }{c}
			}()
		}
	}, anyPort)
	app := newApp()
	port := lifecycle.Add(app, "port", trunk)
	for i := range branches {
		name := fmt.Sprint("branch ", i)
		serve := serveLines(func(context.Context, string) string { return name })
		lifecycle.Add(app, name, netserver.New(serve, netserver.Behind(trunk, func() net.Listener { return branches[i] })), lifecycle.After(port))
	}
	testkit.Must(t, app.Start(t.Context()))
	s := &site{app, t, trunk.Addr()}
	s.dial() // It never says which branch it wants.
	first, second := s.dial().send("0\n"), s.dial().send("1\n")
	if report := s.wantClean(); strings.Contains(report.String(), "could not find") {
		t.Errorf("%v", report)
	}
	first.want("branch 0")
	second.want("branch 1")
}

func TestGracefulStopWaitsForHandshakes(t *testing.T) {
	t.Parallel()
	accepted, stopped := make(chan *drain.Conn, 1), make(chan struct{})
	s := start(t, netserver.Build(func(context.Context) (netserver.Service, error) {
		return netserver.Service{GracefulStop: func() { close(stopped) }, Serve: func(l net.Listener) error {
			for {
				c, err := l.Accept()
				if err != nil {
					return err
				}
				c.(*drain.Conn).SetState(drain.StateHandshake)
				accepted <- c.(*drain.Conn)
			}
		}}, nil
	}, anyPort))
	client := s.dial().send("hello")
	c := <-accepted
	s.beginDrain()
	select {
	case <-stopped:
		t.Error("it was called during the handshake")
	case <-time.After(300 * time.Millisecond):
	}
	c.Keep()
	<-stopped
	testkit.Must(t, errors.Join(client.Close(), c.Close()))
	s.wantClean()
}

func TestUpgradeLeavesTimeToTheServerBehindAGateway(t *testing.T) {
	t.Parallel()
	app, gateway := newApp(lifecycle.GracePeriod(time.Hour)), netserver.New(serveLines(echo), anyPort)
	backend := lifecycle.Add(app, "backend", netserver.New(serveLines(echo), anyPort))
	lifecycle.Add(app, "gateway", gateway, lifecycle.After(backend))
	testkit.Must(t, app.Start(t.Context()))
	s := &site{app, t, gateway.Addr()}
	idle := s.dial().send("a\n").want("a")
	testkit.Must(t, door.To(app).HandOver(func(string) (int, error) { return 1, nil }))
	if _, err := idle.r.ReadByte(); !errors.Is(err, io.EOF) || idle.Close() != nil {
		t.Errorf("the idle client read %v", err)
	}
	s.wantClean()
}
