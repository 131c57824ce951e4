// Package httpserver runs an [http.Server] as a part of a [lifecycle.App], and
// drains it without dropping a request.
//
// Unlike [http.Server.Shutdown], the drain serves every request whose first byte
// has arrived, leaves a connection open until it has been quiet for 250 ms,
// empties the accept queue, and waits for hijacked connections and for handlers
// whose clients have gone. One race remains, as HTTP/1.1 has no way to close it:
// a client may reuse a long-idle connection at the instant that it is closed.
package httpserver

import (
	"context"
	"net"
	"net/http"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/internal/link"
	"github.com/lastcall/lastcall/lifecycle"
)

// A Server is a [lifecycle.Server] for one [http.Server]. The app calls its
// methods, apart from Addr.
//
// A type may embed it and replace Start. The function given to [Build] is then
// called once, at shutdown, and must return the server that is running, which is
// treated as by [Adopt].
type Server struct {
	adopted
	adapter adapter.Adapter[http.Server]
}

type adopted = link.Adoption

// An Option configures a [Server].
type Option interface{ apply(*Server) }

type option func(*Server)

func (o option) apply(s *Server) { o(s) }

// Address sets where to listen, in place of the server's Addr: "host:port", where
// port 0 picks a free one, or "unix:" and a path.
func Address(address string) Option { return option(func(s *Server) { s.adapter.Address = address }) }

// Listener serves on l, in place of any address, and closes it at the drain. Its
// queue is left alone, as the next process may share the socket. For TLS, give a
// plain listener and set the server's TLSConfig.
func Listener(l net.Listener) Option { return option(func(s *Server) { s.adapter.Listener = l }) }

// New runs srv, which must not be in use. It listens on srv.Addr, which takes the
// forms of [Address], and uses TLS if srv.TLSConfig is set.
//
// The start replaces srv's Handler, TLSConfig and hooks with wrappers that call
// the originals. Functions given to RegisterOnShutdown before the start run when
// the drain begins.
//
// Three things differ from a bare server. Hijack returns a wrapper, whose NetConn
// method gives the accepted connection. [http.MaxBytesReader] still enforces its
// limit, but does not add "Connection: close". And a connection that x/net's h2c
// handler took over counts as hijacked, so use srv.Protocols for that.
func New(srv *http.Server, opts ...Option) *Server {
	return Build(func(context.Context) (*http.Server, error) { return srv, nil }, opts...)
}

// Build is like [New], but makes the server during start, once the part's
// dependencies are up. The function may block, and may pass its context to
// [lifecycle.Handle.Get].
func Build(build func(context.Context) (*http.Server, error), opts ...Option) *Server {
	s := new(Server)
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
	s.adopted, s.adapter.Serve = true, nil
	return s
}

func adopt(_ *link.Part, srv *http.Server) adapter.Running {
	return adapter.Adopted(srv.Shutdown, func() { _ = srv.Close() })
}

// Addr returns the address that the server is bound to. It is nil before the
// start, and for an adopted server.
func (s *Server) Addr() net.Addr { return s.adapter.Addr() }

// Start makes the server, binds it and returns once it is accepting.
func (s *Server) Start(ctx context.Context) error { return s.adapter.Start(ctx) }

// StopAdmitting closes the listener.
func (s *Server) StopAdmitting(ctx context.Context) error { return s.adapter.StopAdmitting(ctx) }

// Drain waits until every connection has closed.
func (s *Server) Drain(ctx context.Context) error { return s.adapter.Drain(ctx) }

// Cut cancels the requests' contexts with [lifecycle.ErrCut] and closes every
// connection.
func (s *Server) Cut(ctx context.Context) error { return s.adapter.Cut(ctx) }

// EndAtDrain gives h's requests the context of [lifecycle.UntilDrain]. Use it for
// event streams and long polls, not for requests that should finish.
func EndAtDrain(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(lifecycle.UntilDrain(r.Context())))
	})
}
