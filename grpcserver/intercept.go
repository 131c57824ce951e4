package grpcserver

import (
	"context"
	"fmt"
	"log/slog"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	usercode "github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/warning"
)

const panicMessage = "gRPC handler panicked"

func (t *Tracker) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	if failure := run(ctx, info.FullMethod, func() { resp, err = handler(ctx, req) }); failure != nil {
		return nil, failure
	}
	if h := t.health.Load(); h != nil && h.overlays && isHealth(info.FullMethod) {
		return h.amend(req, resp, err)
	}
	return resp, err
}

func (t *Tracker) interceptStream(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	failure := run(ss.Context(), info.FullMethod, func() {
		switch h := t.health.Load(); {
		case h != nil && h.overlays && info.FullMethod == healthpb.Health_Watch_FullMethodName:
			err = h.amendWatch(srv, ss, handler)
		case neverEnds(info.FullMethod) && callOf(ss.Context()) != nil:
			err = endAtDrain(srv, ss, info, handler)
		default:
			err = handler(srv, ss)
		}
	})
	if failure != nil {
		return failure
	}
	return err
}

func errStopping() error { return status.Error(codes.Unavailable, "the server is shutting down") }

// run runs a handler. It returns the status that must replace the handler's own if it was too late
// to run it, if it panicked, or if the call was cut.
func run(ctx context.Context, method string, handle func()) (failure error) {
	c := callOf(ctx)
	defer func() {
		if value := recover(); value != nil {
			reportPanic(c, method, usercode.Recovered(value))
			failure = status.Error(codes.Internal, "the server's handler panicked")
		}
	}()
	if c == nil {
		handle()
		return nil
	}
	if !c.begun {
		return errStopping()
	}
	c.task.Run(handle)
	if c.scope.Cut().Err() != nil {
		return errStopping()
	}
	return nil
}

// reportPanic takes a nil call, which is one on a server that no app is running.
func reportPanic(c *call, method string, crash error) {
	if c == nil {
		slog.Error(panicMessage, "method", method, "error", crash, "stack", usercode.CrashStack(crash))
		return
	}
	c.scope.Warn(warning.New(panicMessage, fmt.Errorf("%.256q: %w", method, crash)))
}
