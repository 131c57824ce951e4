package grpcserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/warning"
	"github.com/lastcall/lastcall/lifecycle"
)

// EndAtDrain returns an interceptor that ends streams when their server begins to
// drain, so that their clients get UNAVAILABLE and move on. Give it to
// [grpc.ChainStreamInterceptor] on a server from [NewServer]. It applies to the
// given full method names, such as "/pkg.Service/Watch", or with none to all.
//
// At the drain the stream's context ends and Recv fails, even if it is blocked.
// Send fails too if only the server streams; otherwise the handler can still
// answer the message in hand. After a Recv has failed, do not touch the message
// that was passed to it.
func EndAtDrain(methods ...string) grpc.StreamServerInterceptor {
	methods = slices.Clone(methods)
	for i, m := range methods {
		methods[i] = "/" + strings.TrimPrefix(strings.TrimSpace(m), "/")
	}
	return func(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if len(methods) > 0 && !slices.Contains(methods, info.FullMethod) {
			return handler(srv, ss)
		}
		return endAtDrain(srv, ss, info, handler)
	}
}

// neverEnds reports whether method is a stream of one of grpc-go's own services, which a client may
// keep open for as long as it likes.
func neverEnds(method string) bool {
	return strings.HasPrefix(method, "/grpc.reflection.") || method == healthpb.Health_Watch_FullMethodName ||
		method == "/xds.service.orca.v3.OpenRcaService/StreamCoreMetrics"
}

func endAtDrain(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if c := callOf(ss.Context()); c != nil && c.tracker.health.Load() != nil && info.FullMethod == healthpb.Health_Watch_FullMethodName {
		return handler(srv, ss) // It ends by itself, after its last message.
	}
	s := &drainingStream{ss, lifecycle.UntilDrain(ss.Context()), info}
	err := handler(srv, s)
	// A handler that saw its context end and returned nil has not sent everything.
	interrupted := err == nil && info.IsServerStream ||
		errors.Is(err, context.Canceled) || errors.Is(err, lifecycle.ErrStopping) || status.Code(err) == codes.Canceled
	if interrupted && s.draining() {
		return errStopping()
	}
	return err
}

type drainingStream struct {
	grpc.ServerStream
	ctx  context.Context
	info *grpc.StreamServerInfo
}

func (s *drainingStream) Context() context.Context { return s.ctx }

func (s *drainingStream) draining() bool {
	return errors.Is(context.Cause(s.ctx), lifecycle.ErrStopping)
}

func (s *drainingStream) SendMsg(m any) error {
	if !s.info.IsClientStream && s.draining() {
		return errStopping()
	}
	return s.ServerStream.SendMsg(m)
}

// RecvMsg receives on another goroutine, because nothing but the end of the call
// interrupts grpc-go's. That goroutine ends when the handler has returned.
func (s *drainingStream) RecvMsg(m any) error {
	if s.draining() {
		return errStopping()
	}
	received, leave := make(chan func() error), make(chan struct{})
	defer close(leave)
	go s.receive(m, received, leave)
	select {
	case result := <-received:
		return result()
	case <-s.ctx.Done():
		if s.draining() {
			return errStopping()
		}
		return (<-received)() // The call itself has ended, so this is prompt.
	}
}

// receive passes on a function that returns or panics as RecvMsg did, so that a panic in a stream
// wrapper reaches the handler's goroutine and its recovery interceptor.
func (s *drainingStream) receive(m any, received chan<- func() error, left <-chan struct{}) {
	err := errors.New("RecvMsg called runtime.Goexit")
	defer func() {
		panicked := recover()
		result := func() error {
			if panicked != nil {
				panic(panicked)
			}
			return err
		}
		select {
		case received <- result:
		case <-left:
			if scope := core.ScopeOf(s.ctx); panicked != nil && scope != nil {
				scope.Warn(warning.New(panicMessage, fmt.Errorf("panic in RecvMsg of %s, after the drain had ended it: %v", s.info.FullMethod, panicked)))
			}
		}
	}()
	err = s.ServerStream.RecvMsg(m)
}
