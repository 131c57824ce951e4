// Package netserver runs anything that serves a [net.Listener] as a part of a
// [lifecycle.App], and stops it without dropping a request. Packages httpserver and
// grpcserver share its drain and take its options.
//
// At the drain it turns new clients away, lets TCP handshakes finish and has the server
// accept the whole queue. It then closes a connection only on evidence that nothing is on
// its way, keeps each socket open until its peer has acknowledged what was sent, and counts
// what it could not save. This needs Linux 5.7 and netlink sockets, but no privileges. Elsewhere
// it takes the safe side where there is one, and warns of what it could not do.
//
// The server says when a connection is in use, by running each request inside [Handle]. Once
// [lifecycle.App.Stopping] has ended, it should also tell its clients to leave, if its protocol
// can. Otherwise a client that keeps sending holds the drain until the deadline.
package netserver

import (
	"context"
	"net"

	"github.com/lastcall/lastcall/internal/drain"
)

// A Service is what a [Server] runs. Only Serve is required.
type Service struct {
	// Serve accepts from l until that fails, and then returns. If it returns before the drain, the
	// server has died. The listener has a method Unwrap, which returns it as it was bound or supplied.
	// Each connection has a method NetConn, which returns it as that listener gave it.
	Serve func(l net.Listener) error
	// GracefulStop is for a protocol that can send its clients away, as gRPC can. It is called
	// once every connection has been accepted and is past its handshake, or else when three
	// quarters of the time are gone. It may close the listener, and the drain waits for it.
	// Leave it out if it would close idle connections at once.
	GracefulStop func()
	// Stop is called at the cut, after every connection has been closed.
	Stop func()
}

// A Server is a [lifecycle.Server] for one [Service]. The app calls its methods, apart
// from Addr.
type Server struct{ inner *drain.Server }

// New runs serve, which is as in [Service], on the [Address] or [Listener] given.
func New(serve func(net.Listener) error, opts ...Option) *Server {
	return Build(func(context.Context) (Service, error) { return Service{Serve: serve}, nil }, opts...)
}

// Build is like [New], but makes the service during start, once the part's dependencies are
// up. The function may block, and may pass its context to [lifecycle.Handle.Get].
func Build(build func(context.Context) (Service, error), opts ...Option) *Server {
	return &Server{drain.New(func(ctx context.Context) (drain.Service, error) {
		if build == nil {
			return drain.Service{}, nil // The start says that there is no server.
		}
		service, err := build(ctx)
		return drain.Service{Serve: service.Serve, GracefulStop: service.GracefulStop, Stop: service.Stop, Silent: true}, err
	}, drain.Configure(drain.Convert(opts)))}
}

// Addr returns the address that the server is bound to, or nil before the start.
func (s *Server) Addr() net.Addr { return s.inner.Addr() }

// Start makes the service, binds it and returns once it is accepting.
func (s *Server) Start(ctx context.Context) error { return s.inner.Start(ctx) }

// StopAdmitting turns new clients away. Those that have connected are still accepted.
func (s *Server) StopAdmitting(ctx context.Context) error { return s.inner.StopAdmitting(ctx) }

// Drain waits until every connection has closed and Serve has returned.
func (s *Server) Drain(ctx context.Context) error { return s.inner.Drain(ctx) }

// Cut closes the listener and every connection.
func (s *Server) Cut(ctx context.Context) error { return s.inner.Cut(ctx) }

// Handle runs f as one request on conn. That must have come from the listener of a [Server], or lead to
// such a connection through NetConn methods, as a *tls.Conn does. The drain waits for f, names it if it
// is cut, and does not close the connection meanwhile. The context belongs to the server's part, and
// ends at the cut.
//
// Handle returns [lifecycle.ErrStopping], and does not call f, if it is too late for an answer.
// It returns [lifecycle.ErrCut] if f was cut. The connection is then closed or about to be.
func Handle(conn net.Conn, method, path string, f func(context.Context)) error {
	return drain.Handle(conn, method, path, f)
}
