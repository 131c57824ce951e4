package grpcserver

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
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
	host := lifecycle.HostOf(ctx)
	tracker, err := s.trackerOf(srv)
	if err != nil {
		return nil, lifecycle.Final(err)
	}
	cs := newCalls(host)
	running := netserver.Build(func(context.Context) (netserver.Service, error) {
		return netserver.Service{
			// Srv is changed only once its port is bound, so that a failure to bind can be retried.
			Serve: func(l net.Listener) error {
				if !tracker.target.CompareAndSwap(nil, cs) {
					return lifecycle.Final(errors.New("the gRPC server has been served before, or its Tracker belongs to another server"))
				}
				if err := s.registerHealth(host, srv, tracker, cs.goneAway); err != nil {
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
	}, s.adapter.Net...)
	return running, running.Start(ctx)
}

func (s *Server) adopt(ctx context.Context, srv server) adapter.Running {
	if tracker, err := s.trackerOf(srv); err == nil { // An adopted server need have none.
		tracker.target.CompareAndSwap(nil, newCalls(lifecycle.HostOf(ctx)))
	}
	return adapter.Adopted(func(context.Context) error { srv.GracefulStop(); return nil }, srv.Stop)
}
