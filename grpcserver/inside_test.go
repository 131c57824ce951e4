package grpcserver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/lifecycle"
)

// These tests stand in for grpc-go, since no client can choose when a call's goroutine runs.

func startTracked(t *testing.T, opts ...lifecycle.Option) (*lifecycle.App, *Tracker) {
	app, tracker := lifecycle.New(append(opts, lifecycle.Logger(slog.New(slog.DiscardHandler)))...), new(Tracker)
	lifecycle.Add(app, "grpc", New(tracker.NewServer(), Address("127.0.0.1:0")))
	if err := app.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { app.Shutdown() })
	return app, tracker
}

// invoke takes a call through the tracker as grpc-go does.
func invoke(ctx context.Context, tracker *Tracker, handler grpc.UnaryHandler) error {
	h := (*statsHandler)(tracker)
	ctx = h.TagRPC(ctx, &tagInfo)
	h.HandleRPC(ctx, &beginEvent)
	defer h.HandleRPC(ctx, &endEvent)
	_, err := tracker.interceptUnary(ctx, nil, &unaryInfo, handler)
	return err
}

var (
	tagInfo    = stats.RPCTagInfo{FullMethodName: "/test/Call"}
	unaryInfo  = grpc.UnaryServerInfo{FullMethod: "/test/Call"}
	beginEvent stats.Begin
	endEvent   stats.End
)

func TestCallThatComesTooLateIsRefused(t *testing.T) {
	app, tracker := startTracked(t)
	closedGate := new(gate)
	closedGate.close()
	throughHTTP := context.WithValue(core.Attach(t.Context(), tracker.target.Load().scope), gateKey{}, closedGate)
	wantRefusal := func(when string, ctx context.Context, tracker *Tracker) {
		err := invoke(ctx, tracker, func(context.Context, any) (any, error) {
			t.Errorf("%s: the handler ran", when)
			return nil, nil
		})
		if status.Code(err) != codes.Unavailable {
			t.Errorf("%s: %v", when, err)
		}
	}
	wantRefusal("after its HTTP request", throughHTTP, new(Tracker))
	app.Shutdown()
	wantRefusal("after the drain", t.Context(), tracker)
}

func TestCallAllocatesOnce(t *testing.T) {
	_, tracker := startTracked(t)
	handler := func(context.Context, any) (any, error) { return nil, nil }
	if n := testing.AllocsPerRun(100, func() { _ = invoke(t.Context(), tracker, handler) }); n > 1 {
		t.Errorf("a call allocates %v times", n)
	}
}

func TestCutCallIsNoSuccessWhateverItsHandlerSays(t *testing.T) {
	app, tracker := startTracked(t, lifecycle.GracePeriod(0))
	err := invoke(t.Context(), tracker, func(ctx context.Context, _ any) (any, error) {
		app.Stop(nil)
		<-lifecycle.UntilCut(ctx).Done()
		return nil, nil
	})
	if status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
}

func TestGateHoldsItsRequestWhileTheHandlerRuns(t *testing.T) {
	g, left := new(gate), new(atomic.Bool)
	g.enter()
	time.AfterFunc(20*time.Millisecond, func() { left.Store(true); g.leave() })
	g.close()
	if !left.Load() {
		t.Error("the request ended first")
	}
}

func TestWatchThatBeginsInTheDrainGetsNoMessage(t *testing.T) {
	app, tracker := startTracked(t)
	app.Shutdown()
	// The stream is nil, so any use of it fails the test.
	if err := tracker.health.Load().Watch(nil, nil); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
}

// greeter starts a server whose handshakes are left to the test, and returns a function that connects to it.
func greeter(t *testing.T, opts ...lifecycle.Option) (*lifecycle.App, *calls, func() (client, socket net.Conn)) {
	app, accepted := lifecycle.New(append(opts, lifecycle.Logger(slog.New(slog.DiscardHandler)))...), make(chan net.Conn)
	var cs *calls
	server := drain.New(func(ctx context.Context) (drain.Service, error) {
		cs = newCalls(core.ScopeOf(ctx))
		return drain.Service{Serve: func(l net.Listener) error {
			for {
				socket, err := listener{l, cs.conns}.Accept()
				if err != nil {
					return err
				}
				accepted <- socket
			}
		}}, nil
	}, drain.Config{Address: "127.0.0.1:0"})
	lifecycle.Add(app, "grpc", server)
	if err := app.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { app.Shutdown() })
	return app, cs, func() (client, socket net.Conn) {
		client, err := net.Dial("tcp", server.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		socket = <-accepted
		t.Cleanup(func() { _, _ = client.Close(), socket.Close() })
		return client, socket
	}
}

func TestConnectionThatCannotBeFoundAgainIsNotTakenForStalled(t *testing.T) {
	app, cs, connect := greeter(t, lifecycle.GracePeriod(time.Minute))
	client, _ := connect()
	cs.conns.establish(new(net.TCPAddr)) // Credentials have replaced its address.
	app.Stop(nil)
	_ = client.SetReadDeadline(time.Now().Add(time.Second))
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the client read %v", err)
	}
}

func TestConnectionsThatHaveEndedAreForgotten(t *testing.T) {
	_, cs, connect := greeter(t)
	_, socket := connect()
	established := cs.conns.establish(socket.LocalAddr())
	cs.conns.end(established)
	if !isClosed(established.Conn) {
		t.Error("the drain was not told of the end")
	}
	for range 100 {
		_, failed := connect()
		_ = failed.Close()
	}
	if n := len(cs.conns.greeting); n >= 100 {
		t.Errorf("%d failed handshakes are remembered", n)
	}
}

func TestUnwrittenReplyIsACutUnlessItsCallFailed(t *testing.T) {
	for failed, cuts := range map[bool]int{false: 1, true: 0} {
		app, cs, connect := greeter(t, lifecycle.GracePeriod(0))
		_, socket := connect()
		c := &call{calls: cs, conn: cs.conns.establish(socket.LocalAddr())}
		c.begin()
		c.replied.Add(1000)
		c.end(failed)
		if report := app.Shutdown(); runtime.GOOS == "linux" && len(report.CutWork) != cuts {
			t.Errorf("failed is %v: %v", failed, report)
		}
	}
}
