package drain_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

func TestServerThatBeginsToAcceptAsItsStartIsCancelledIsDrained(t *testing.T) {
	t.Parallel()
	app, drained := newApp(), false
	lifecycle.Add(app, "lines", netserver.Build(func(ctx context.Context) (netserver.Service, error) {
		return netserver.Service{GracefulStop: func() { drained = true }, Serve: func(l net.Listener) error {
			app.Stop(nil)
			<-ctx.Done()
			time.Sleep(10 * time.Millisecond)
			return serveLines(echo)(l)
		}}, nil
	}, anyPort))
	if err := app.Start(t.Context()); !errors.Is(err, lifecycle.ErrStopping) || !drained {
		t.Errorf("Start gave %v, and drained is %v", err, drained)
	}
}

func TestServerThatIsMadeAfterItsStartWasCancelledNeverServes(t *testing.T) {
	t.Parallel()
	app := newApp()
	lifecycle.Add(app, "lines", netserver.Build(func(ctx context.Context) (netserver.Service, error) {
		app.Stop(nil)
		<-ctx.Done()
		return netserver.Service{Serve: func(net.Listener) error { t.Error("it served"); return nil }}, nil
	}, anyPort))
	_ = app.Start(t.Context())
}

func TestServerStartsOnce(t *testing.T) {
	t.Parallel()
	server, second := netserver.New(serveLines(echo), anyPort), newApp()
	start(t, server)
	lifecycle.Add(second, "lines", server)
	defer second.Shutdown()
	if err := second.Start(t.Context()); err == nil {
		t.Error("it started twice")
	}
}

func TestDeathInTheDelayIsAFailureOnlyIfTheSocketFailed(t *testing.T) {
	t.Parallel()
	for _, socketFails := range []bool{false, true} {
		supplied, served := listen(t, "tcp", "127.0.0.1:0"), make(chan net.Listener, 1)
		s := start(t, netserver.New(func(l net.Listener) error {
			served <- l
			return serveLines(echo)(l)
		}, netserver.Listener(supplied)), lifecycle.PreStopDelay(time.Second))
		s.Stop(nil)
		if socketFails {
			testkit.Must(t, supplied.Close())
		} else {
			testkit.Must(t, (<-served).Close())
		}
		if report := s.Shutdown(); (report.Err() != nil) != socketFails || len(report.Failures) == 0 {
			t.Errorf("%v", report)
		}
	}
}

func TestCutStopsTheServiceAndIsNoAnswer(t *testing.T) {
	t.Parallel()
	var stopped atomic.Bool
	entered, result := make(chan struct{}), make(chan error, 1)
	s := start(t, netserver.Build(func(context.Context) (netserver.Service, error) {
		return netserver.Service{Stop: func() { stopped.Store(true) }, Serve: func(l net.Listener) error {
			c, err := l.Accept()
			testkit.Must(t, err)
			result <- netserver.Handle(c, "", "", func(ctx context.Context) { close(entered); <-ctx.Done() })
			return nil
		}}, nil
	}, anyPort), lifecycle.GracePeriod(0))
	s.dial()
	<-entered
	s.Shutdown()
	if err := <-result; !errors.Is(err, lifecycle.ErrCut) || !stopped.Load() {
		t.Errorf("Handle gave %v, and stopped is %v", err, stopped.Load())
	}
}

func TestAcceptBlocksUntilTheDrainIsOver(t *testing.T) {
	t.Parallel()
	var returned atomic.Bool
	s := start(t, netserver.New(func(l net.Listener) error {
		defer returned.Store(true)
		return serveLines(echo)(l)
	}, anyPort), lifecycle.GracePeriod(time.Minute))
	c := s.dial().send("te")
	s.beginDrain()
	time.Sleep(200 * time.Millisecond)
	if returned.Load() {
		t.Error("the server could have dropped its connections")
	}
	c.send("a\n").want("tea")
}

// A bufferedListener has connections of its own, which it goes on giving after Close.
type bufferedListener struct{ conns chan net.Conn }

func (bufferedListener) Close() error   { return nil }
func (bufferedListener) Addr() net.Addr { return &net.UnixAddr{Net: "memory"} }

func (l bufferedListener) Accept() (net.Conn, error) {
	if c, ok := <-l.conns; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func TestUnknownListenerIsHeardOut(t *testing.T) {
	synctest.Test(t, testUnknownListenerIsHeardOut)
}

func testUnknownListenerIsHeardOut(t *testing.T) {
	l := bufferedListener{make(chan net.Conn, 1)}
	defer close(l.conns)
	s := start(t, netserver.New(serveLines(echo), netserver.Listener(l)), lifecycle.GracePeriod(time.Minute))
	connect := func() net.Conn {
		client, server := net.Pipe()
		testkit.Must(t, client.SetDeadline(time.Now().Add(5*time.Second)))
		l.conns <- server
		return client
	}
	s.beginDrain()
	for began := time.Now(); time.Since(began) < 3*time.Second; time.Sleep(400 * time.Millisecond) {
		c := connect()
		_, _ = io.WriteString(c, "tea\n")
		if answer, err := io.ReadAll(c); string(answer) != "tea\n" {
			t.Fatalf("got %q, %v", answer, err)
		}
	}
	s.Shutdown()
	if _, err := connect().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a connection that came after the drain read %v", err)
	}
}

// An exchange gives a server a socket that another process is serving on.
type exchange struct {
	sockets.Exchange
	socket sockets.Socket
	accept chan struct{}
}

func (e exchange) Inherit(string, string) (sockets.Socket, <-chan struct{}, error) {
	return e.socket, e.accept, nil
}
func (exchange) Offer(string, sockets.Socket) {}
func (exchange) Shared(string) bool           { return true }

func TestInheritedSocketIsLeftToTheOtherProcess(t *testing.T) {
	t.Parallel()
	l := listen(t, "tcp", "127.0.0.1:0")
	file, err := l.(*net.TCPListener).File()
	testkit.Must(t, err)
	other, err := net.FileListener(file)
	testkit.Must(t, errors.Join(err, file.Close()))
	app := newApp()
	lifecycle.Add(app, "lines", netserver.New(serveLines(func(context.Context, string) string { return "too soon" }), anyPort))
	testkit.Must(t, app.Start(sockets.WithExchange(t.Context(), exchange{socket: sockets.Socket{Listener: l, Owned: true}, accept: make(chan struct{})})))
	s := &site{app, t, l.Addr()}
	before := s.dial().send("tea\n")
	if report := s.wantClean(); strings.Contains(report.String(), "warning") {
		t.Errorf("%v", report)
	}
	after := s.dial().send("tea\n")
	start(t, netserver.New(serveLines(echo), netserver.Listener(other)))
	testkit.Must(t, errors.Join(before.want("tea").Close(), after.want("tea").Close()))
}
