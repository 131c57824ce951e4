package grpcserver

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/lifecycle"
)

// A server is a *grpc.Server, or a type that stands in for one.
type server interface {
	grpc.ServiceRegistrar
	GetServiceInfo() map[string]grpc.ServiceInfo
	Serve(net.Listener) error
	GracefulStop()
	Stop()
}

// streamlessLimit is longer than grpc-go keeps a connection that has no stream, once it has begun to
// stop: 5 s for the answer to its ping, and 1 s for the client to hang up.
const streamlessLimit = 7 * time.Second

func (s *Server) serve(ctx context.Context, srv server) (adapter.Running, error) {
	scope := core.ScopeOf(ctx)
	tracker, err := s.trackerOf(srv)
	if err != nil {
		return nil, lifecycle.Final(err)
	}
	cs := newCalls(scope)
	cs.values = s.values
	running := drain.New(func(context.Context) (drain.Service, error) {
		return drain.Service{
			// Srv is changed only once its port is bound, so that a failure to bind can be retried.
			Serve: func(l net.Listener) error {
				if !tracker.target.CompareAndSwap(nil, cs) {
					return lifecycle.Final(errors.New("the gRPC server has been served before, or its Tracker belongs to another server"))
				}
				if err := s.registerHealth(scope, srv, tracker, cs.goneAway); err != nil {
					return lifecycle.Final(err)
				}
				return lifecycle.Final(srv.Serve(listener{l, cs.conns}))
			},
			GracefulStop: func() {
				close(cs.goneAway)
				defer time.AfterFunc(streamlessLimit, cs.conns.markAllActive).Stop()
				srv.GracefulStop()
			},
			Stop: srv.Stop,
		}, nil
	}, drain.Configure(s.adapter.Net))
	return running, running.Start(ctx)
}

func (s *Server) adopt(ctx context.Context, srv server) adapter.Running {
	if tracker, err := s.trackerOf(srv); err == nil { // An adopted server need have none.
		tracker.target.CompareAndSwap(nil, newCalls(core.ScopeOf(ctx)))
	}
	return adapter.Adopted(func(context.Context) error { srv.GracefulStop(); return nil }, srv.Stop)
}
