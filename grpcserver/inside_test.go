package grpcserver

import (
	"context"
	"log/slog"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/lifecycle"
)

// These tests stand in for grpc-go, since no client can choose when a call's goroutine runs.

func startTracked(t *testing.T) (*lifecycle.App, *Tracker) {
	app, tracker := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler))), new(Tracker)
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
