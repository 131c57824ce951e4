// Package httpserver runs an [http.Server], and stops it without dropping a request.
//
// In a program with one server, [Serve] takes the place of ListenAndServe and Shutdown:
//
//	err := httpserver.Serve(ctx, srv)
//
// With several servers or a pool to close, give [New] or [Build] to [lifecycle.Add].
//
// Unlike [http.Server.Shutdown], the drain serves every request whose first byte has arrived,
// holds idle connections until their clients have had a chance to be told to leave, empties the
// accept queue, and waits for hijacked connections and for handlers whose clients have gone. One
// race remains, as HTTP/1.1 has no way to close it: a client may reuse a long-idle connection as it
// is being closed. Such requests are counted in [lifecycle.Report].
//
// HTTP/2 clients get two GOAWAYs. The first refuses nothing, and the final one follows once they have
// read it, so that a proxy, which does not retry, loses no request.
package httpserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

// A Server is a [lifecycle.Server] for one [http.Server]. The app calls its
// methods, apart from Addr.
//
// A type may embed it and replace Start. The function given to [Build] is then
// called once, at shutdown, and must return the server that is running, which is
// treated as by [Adopt].
type Server struct {
	adoption
	appOptions []lifecycle.Option
	adapter    adapter.Adapter[*http.Server]
	settings   settings
}

// settings holds what the options have set.
type settings struct {
	route  func(*http.Request) string
	maxAge time.Duration
	values context.Context // Requests have its values.
}

// The alias keeps the embedded field out of the API.
type adoption = core.Adoption

// An Option configures a [Server].
type Option interface{ apply(*Server) }

type option func(*Server)

func (o option) apply(s *Server) { o(s) }

// Address sets where to listen, in place of the server's Addr: "host:port", where
// port 0 picks a free one, or "unix:" and a path.
func Address(address string) Option {
	if address == "" {
		return Net()
	}
	return Net(netserver.Address(address))
}

// Listener serves on l, in place of any address, and closes it at the drain. The clients in
// its queue are served first: see [netserver.Listener]. For TLS, give a plain listener and set the server's TLSConfig.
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

// RouteOf gives the function that finds the route of a request that was cut, such as "GET
// /orders/{id}". It gets a request with only the method, host and path. It is not needed if the
// server's Handler is itself a [http.ServeMux].
func RouteOf(route func(*http.Request) string) Option {
	return option(func(s *Server) { s.settings.route = route })
}

// Lifecycle gives [Serve] the options of package lifecycle, such as its time limits and its
// logger. A server that is added to an app refuses it.
func Lifecycle(opts ...lifecycle.Option) Option {
	return option(func(s *Server) {
		s.appOptions = append(s.appOptions, opts...)
		s.adapter.OnlyAlone = len(s.appOptions) > 0
	})
}

// Serve binds srv.Addr, serves until ctx ends, and then drains. It takes the place of both
// ListenAndServe and Shutdown, and treats srv as [New] does.
//
// Requests have the values of ctx, but their contexts do not end with it. They have the grace period
// to finish, which [Lifecycle] can set. Serve returns nil after a clean stop. It returns an error if it
// cannot bind, if the server dies, or if a request had to be cut. It closes a [Listener] however it
// returns.
//
// No signal stops it, and it never exits the process. While it runs, SIGHUP and a closed log pipe do not
// kill the process, and nor does a SIGTERM that follows the signal that ended ctx.
func Serve(ctx context.Context, srv *http.Server, opts ...Option) error {
	s := New(srv, opts...)
	s.settings.values = ctx
	app := lifecycle.New(s.appOptions...)
	lifecycle.Add(app, "http", s)
	return adapter.ServeAlone(ctx, &s.adapter, app)
}

// New runs srv, which must not be in use. It listens on srv.Addr, which takes the
// forms of [Address], and uses TLS if srv.TLSConfig has a certificate.
//
// The start replaces srv's Handler, TLSConfig and hooks with wrappers that call the originals, so
// srv can be served only once. Requests have the values of its BaseContext, but do not end with that.
// Functions given to RegisterOnShutdown run when the drain begins, and only once if the program
// calls Shutdown too. If the listener does the TLS, TLSConfig adds none.
//
// Three things differ from a bare server. Hijack returns a wrapper, whose NetConn method gives the
// accepted connection. [http.MaxBytesReader] cannot tell the server that it has reached its limit, so
// the connection closes after a 413, or after another error status in the middle of an upload. And
// the server's goroutines have the profiler label "lastcall.server", by which the drain finds the
// handlers that [http.TimeoutHandler] has left running.
func New(srv *http.Server, opts ...Option) *Server {
	return Build(func(context.Context) (*http.Server, error) { return srv, nil }, opts...)
}

// Build is like [New], but makes the server during start, once the part's
// dependencies are up. The function may block, and may pass its context to
// [lifecycle.Handle.Get].
func Build(build func(context.Context) (*http.Server, error), opts ...Option) *Server {
	s := &Server{settings: settings{values: context.Background()}}
	s.adapter.Make, s.adapter.Serve, s.adapter.Adopt = build, s.serve, adopt
	for _, opt := range opts {
		if opt != nil {
			opt.apply(s)
		}
	}
	return s
}

// Adopt takes over the shutdown of a server that is serving already. It binds,
// changes and registers nothing, so the guarantees are only those of
// [http.Server.Shutdown] and Close: requests that are arriving may be dropped,
// hijacked connections are forgotten, cut requests are neither named nor waited
// for, [lifecycle.UntilDrain] has no effect, and the server's death goes unseen.
func Adopt(srv *http.Server, opts ...Option) *Server {
	s := New(srv, opts...)
	s.adapter.Serve, s.adoption = nil, core.Adopted()
	return s
}

func adopt(_ context.Context, srv *http.Server) adapter.Running {
	return adapter.Adopted(srv.Shutdown, func() { _ = srv.Close() })
}

// Addr returns the address that the server is bound to. It is nil before the
// start, and for an adopted server.
func (s *Server) Addr() net.Addr { return s.adapter.Addr() }

// Start makes the server, binds it and returns once it is accepting.
func (s *Server) Start(ctx context.Context) error {
	switch age := s.settings.maxAge; {
	case age < 0:
		return lifecycle.Final(fmt.Errorf("MaxConnectionAge is negative: %v", age))
	case age > 0 && s.adapter.Serve == nil:
		return lifecycle.Final(errors.New("an adopted server takes no MaxConnectionAge"))
	}
	return s.adapter.Start(ctx)
}

// StopAdmitting turns new clients away, and sends HTTP/2 clients their first GOAWAY.
func (s *Server) StopAdmitting(ctx context.Context) error { return s.adapter.StopAdmitting(ctx) }

// Drain waits until every connection has closed.
func (s *Server) Drain(ctx context.Context) error { return s.adapter.Drain(ctx) }

// Cut closes every connection. The app has cancelled the requests' contexts by then, with [lifecycle.ErrCut].
func (s *Server) Cut(ctx context.Context) error { return s.adapter.Cut(ctx) }
