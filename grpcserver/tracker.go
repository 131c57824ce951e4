package grpcserver

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Tracker follows the calls of one [grpc.Server], so that the drain can name
// them and their contexts belong to the server's part. It must be there when the
// server is made, since grpc-go takes no options later. The zero value is
// ready to use.
//
// When a call is cut, [context.Cause] of the context that its handler was given
// is lifecycle.ErrCut. Contexts derived from it with a timeout or a cancel
// function report only [context.Canceled].
type Tracker struct {
	installed atomic.Bool
	target    atomic.Pointer[calls]
}

func (t *Tracker) apply(s *Server) {
	if t != nil {
		s.tracker = t
	}
}

// NewServer is [grpc.NewServer] with the options of [Tracker.ServerOptions].
func (t *Tracker) NewServer(opts ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(t.ServerOptions(opts...)...)
}

// ServerOptions returns the tracker's stats handler and interceptors followed by opts, for code
// that calls [grpc.NewServer] itself. A call is followed from its header to its status, whichever
// interceptors it passes through. But one that is stuck inside [grpc.UnaryInterceptor] or
// [grpc.StreamInterceptor] is named without its stack, so prefer the Chain options.
func (t *Tracker) ServerOptions(opts ...grpc.ServerOption) []grpc.ServerOption {
	t.installed.Store(true)
	return append([]grpc.ServerOption{
		grpc.StatsHandler((*statsHandler)(t)), grpc.ChainUnaryInterceptor(interceptUnary), grpc.ChainStreamInterceptor(interceptStream),
	}, opts...)
}

func interceptUnary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	if !run(ctx, func() { resp, err = handler(ctx, req) }) {
		return nil, errStopping()
	}
	return resp, err
}

func interceptStream(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	handle := func() { err = handler(srv, ss) }
	if neverEnds(info.FullMethod) && callOf(ss.Context()) != nil {
		handle = func() { err = endAtDrain(srv, ss, info, handler) }
	}
	if !run(ss.Context(), handle) {
		return errStopping()
	}
	return err
}

func errStopping() error { return status.Error(codes.Unavailable, "the server is shutting down") }

// run runs a handler. It reports false if it was too late for that, or if the call
// was cut, whatever the handler made of it.
func run(ctx context.Context, handle func()) bool {
	c := callOf(ctx)
	switch {
	case c == nil:
		handle()
		return true
	case !c.begun:
		return false
	}
	c.task.Run(handle)
	return c.host.Cut().Err() == nil
}
