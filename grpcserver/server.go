// Package grpcserver runs a [grpc.Server], serves the standard health service on it, and
// stops it without dropping a call.
//
// In a program with one server, [Serve] takes the place of Serve and GracefulStop:
//
//	srv := grpcserver.NewServer() // It takes the options of grpc.NewServer. Register your services on it.
//	err := grpcserver.Serve(ctx, srv, grpcserver.Address(":9090"))
//
// With several servers or a pool to close, give [New] or [Build] to [lifecycle.Add].
//
// Unlike [grpc.Server.GracefulStop], the drain empties the accept queue, is not
// held up by a client that says nothing or by a health watch, and ends at the
// deadline with the names of the calls that it cut.
//
// # Health
//
// The server gets the grpc.health.v1.Health service.
// The empty name, "readiness" and each registered service are SERVING while the
// app is ready; see also [ServiceHealth]. The name "liveness" is SERVING unless a
// [lifecycle.Liveness] check fails.
// A Watch hears NOT_SERVING when the shutdown begins, and ends with UNAVAILABLE at the
// drain. So do the streams of grpc-go's own reflection and load report services.
//
// A server that has a health service of its own, such as grpc-go's, keeps it with its names and
// states. A name there is SERVING only while both that service and the app say so. The empty name,
// "readiness", "liveness" and the names given to [ServiceHealth] are added if it lacks them.
package grpcserver

import (
	"context"
	"net"
	"strings"

	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

// A Server is a [lifecycle.Server] for one [grpc.Server]. The app calls its
// methods, apart from Addr.
//
// A type may embed it and replace Start. The function given to [Build] is then
// called once, at shutdown, and must return the server that is running, which is
// treated as by [Adopt].
type Server struct {
	adoption
	appOptions  []lifecycle.Option
	adapter     adapter.Adapter[server]
	tracker     *Tracker
	follows     map[string][]lifecycle.Part
	readyMethod bool
	values      context.Context // This is the context of Serve, without its end.
}

// The alias keeps the embedded field out of the API.
type adoption = core.Adoption

// An Option configures a [Server]. A *[Tracker] is one, which only [BuildCustom] has a use for.
type Option interface{ apply(*Server) }

type option func(*Server)

func (o option) apply(s *Server) { o(s) }

// Address sets where to listen: "host:port", where port 0 picks a free one, or
// "unix:" and a path.
func Address(address string) Option {
	if address == "" {
		return Net()
	}
	return Net(netserver.Address(address))
}

// Listener serves on l, in place of any address, and closes it at the drain. The clients in
// its queue are served first: see [netserver.Listener]. For TLS, give a plain listener and use [grpc.Creds].
func Listener(l net.Listener) Option {
	if l == nil {
		return Net()
	}
	return Net(netserver.Listener(l))
}

// Net gives the options of package netserver, such as a wrapper for the listener.
func Net(opts ...netserver.Option) Option {
	return option(func(s *Server) { s.adapter.Net = append(s.adapter.Net, drain.Convert(opts)...) })
}

// ReadyMethod adds the method /lastcall.Health/Ready, for balancers such as AWS's ALB that read only
// a call's status code. That is OK while the app is ready, and UNAVAILABLE otherwise. It takes any
// request message, or none.
func ReadyMethod() Option { return option(func(s *Server) { s.readyMethod = true }) }

// ServiceHealth makes the health of one service follow the given parts, usually
// checks, in place of the app's readiness. It is SERVING while the app has
// started, is not stopping, and all of them are healthy. The name need not be
// that of a registered service, but cannot be "", "readiness" or "liveness".
func ServiceHealth(service string, parts ...lifecycle.Part) Option {
	service = strings.TrimSpace(service)
	return option(func(s *Server) { s.follows[service] = append(s.follows[service], parts...) })
}

// Lifecycle gives [Serve] the options of package lifecycle, such as its time limits and its
// logger. A server that is added to an app refuses it.
func Lifecycle(opts ...lifecycle.Option) Option {
	return option(func(s *Server) {
		s.appOptions = append(s.appOptions, opts...)
		s.adapter.OnlyAlone = len(s.appOptions) > 0
	})
}

// Serve serves on the [Address] or [Listener] given until ctx ends. Its health then flips to
// NOT_SERVING, and it drains. It takes the place of both the server's Serve and GracefulStop, and
// treats srv as [New] does.
//
// Calls have the values of ctx, but their contexts do not end with it. They have the grace period to
// finish, which [Lifecycle] can set. Serve returns nil after a clean stop. It returns an error if it
// cannot bind, if the server dies, or if a call had to be cut. It closes a [Listener] however it returns.
//
// No signal stops it, and it never exits the process. While it runs, SIGHUP and a closed log pipe do not
// kill the process, and nor does a SIGTERM that follows the signal that ended ctx.
func Serve(ctx context.Context, srv *grpc.Server, opts ...Option) error {
	s := New(srv, opts...)
	s.values = context.WithoutCancel(ctx)
	app := lifecycle.New(s.appOptions...)
	lifecycle.Add(app, "grpc", s)
	return adapter.ServeAlone(ctx, &s.adapter, app)
}

// New runs srv, which must not be in use, on the [Address] or [Listener] given.
//
// Make srv with [NewServer]. The start refuses a server whose calls cannot be followed.
func New(srv *grpc.Server, opts ...Option) *Server {
	return Build(func(context.Context, *Tracker) (*grpc.Server, error) { return srv, nil }, opts...)
}

// Build is like [New], but makes the server during start, once the part's
// dependencies are up. The function makes it with [NewServer], or with the tracker that it is
// given. It may block, and may pass its context to [lifecycle.Handle.Get].
func Build(build func(context.Context, *Tracker) (*grpc.Server, error), opts ...Option) *Server {
	return BuildCustom(build, opts...)
}

// BuildCustom is like [Build], for a type that stands in for [grpc.Server], such as the one in
// grpc-go's package xds. It needs that type's methods Serve, GracefulStop, Stop, RegisterService and
// GetServiceInfo. Make it with [Tracker.ServerOptions].
func BuildCustom[S interface {
	comparable
	server
}](build func(context.Context, *Tracker) (S, error), opts ...Option,
) *Server {
	s := configure(opts)
	s.adapter.Serve, s.adapter.Adopt = s.serve, s.adopt
	if build != nil {
		s.adapter.Make = func(ctx context.Context) (server, error) {
			var none S
			srv, err := build(ctx, s.tracker)
			if srv == none {
				return nil, err
			}
			return srv, err
		}
	}
	return s
}

func configure(opts []Option) *Server {
	s := &Server{tracker: new(Tracker), follows: make(map[string][]lifecycle.Part)}
	for _, opt := range opts {
		if opt != nil {
			opt.apply(s)
		}
	}
	return s
}

// Adopt takes over the shutdown of a server that is serving already. It binds,
// changes and registers nothing, so there is no health service and the guarantees
// are only those of [grpc.Server.GracefulStop] and Stop: the accept queue is
// reset, a silent client holds up the drain and the cut, cut calls are named only
// if it came from [NewServer], and the server's death goes unseen.
func Adopt(srv *grpc.Server, opts ...Option) *Server {
	s := New(srv, opts...)
	s.adapter.Serve, s.adoption = nil, core.Adopted()
	return s
}

// Addr returns the address that the server is bound to. It is nil before the
// start, and for an adopted server.
func (s *Server) Addr() net.Addr { return s.adapter.Addr() }

// Start makes the server, binds it and returns once it is accepting.
func (s *Server) Start(ctx context.Context) error { return s.adapter.Start(ctx) }

// StopAdmitting turns new clients away. The others are told to go away once every handshake has ended.
func (s *Server) StopAdmitting(ctx context.Context) error { return s.adapter.StopAdmitting(ctx) }

// Drain waits until every connection has closed and every handler has returned.
func (s *Server) Drain(ctx context.Context) error { return s.adapter.Drain(ctx) }

// Cut closes every connection, which cancels the calls' contexts, and waits for
// the handlers.
func (s *Server) Cut(ctx context.Context) error { return s.adapter.Cut(ctx) }
