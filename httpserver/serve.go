package httpserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/internal/conns"
	"github.com/lastcall/lastcall/internal/link"
	"github.com/lastcall/lastcall/lifecycle"
)

// running is a server that this package is serving.
type running struct {
	part     *link.Part
	listener *conns.Listener
	table    *conns.Table[connState]
	useTLS   bool
	handler  http.Handler

	// announcer is a copy of the server that never serves. Its Shutdown sends
	// HTTP/2's GOAWAY and runs the RegisterOnShutdown functions. That of the real
	// one would also make it drop HTTP/1 requests that are still arriving.
	announcer *http.Server

	cancelRequests context.CancelCauseFunc
}

func (s *Server) serve(ctx context.Context, part *link.Part, srv *http.Server) (adapter.Running, error) {
	r := &running{part: part, table: conns.NewTable[connState](), useTLS: srv.TLSConfig != nil}
	r.table.Linger = r.mustLinger
	serve := srv.Serve
	if r.useTLS {
		config, err := watchHandshakes(srv.TLSConfig)
		if err != nil {
			return nil, err
		}
		srv.TLSConfig = config
		serve = func(l net.Listener) error { return srv.ServeTLS(l, "", "") }
	}
	if err := rehearse(srv, serve); err != nil {
		return nil, err
	}
	r.announcer = shallowCopy(srv)

	place := s.adapter.Place
	place.Address = cmp.Or(strings.TrimSpace(place.Address), srv.Addr)
	var err error
	if r.listener, err = place.Listen(ctx); err != nil {
		return nil, err
	}
	r.hook(srv)
	part.Publish(link.Server{Addr: r.listener.Inner().Addr(), Unfinished: r.unfinished})
	return r, r.listener.Serve(serve, r.admit, func(err error) { lifecycle.Fail(ctx, err) })
}

// rehearse serves a listener that has no connections. That makes srv set up
// HTTP/2, which the announcer needs, and shows a bad configuration before a port
// is bound.
func rehearse(srv *http.Server, serve func(net.Listener) error) error {
	base := srv.BaseContext
	srv.BaseContext = nil
	defer func() { srv.BaseContext = base }()
	if err := serve(emptyListener{}); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

type emptyListener struct{}

func (emptyListener) Accept() (net.Conn, error) { return nil, net.ErrClosed }
func (emptyListener) Close() error              { return nil }
func (emptyListener) Addr() net.Addr            { return &net.TCPAddr{} }

// shallowCopy is safe for a server that is not serving, since its locks are free.
// A literal could not carry the shutdown functions, which are unexported.
func shallowCopy[T any](v *T) *T { return new(*v) }

// watchHandshakes returns a config that tells each connection when its handshake
// ends.
func watchHandshakes(config *tls.Config) (*tls.Config, error) {
	next := config.GetConfigForClient
	if len(config.Certificates) == 0 && config.GetCertificate == nil && next == nil {
		return nil, errors.New("the server's TLSConfig has no certificate: add one, or leave TLSConfig nil for plain HTTP")
	}
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if c, ok := hello.Conn.(*conn); ok {
			c.HandshakeEndsWith(hello.Context())
		}
		if next == nil {
			return nil, nil
		}
		return next(hello)
	}
	return config, nil
}

// hook puts the tracking in front of the user's handler and hooks.
func (r *running) hook(srv *http.Server) {
	baseContext, connContext, connState := srv.BaseContext, srv.ConnContext, srv.ConnState
	if r.handler = srv.Handler; r.handler == nil {
		r.handler = http.DefaultServeMux
	}
	srv.Handler = r
	srv.BaseContext = func(net.Listener) context.Context {
		ctx := context.Background()
		if baseContext != nil {
			ctx = baseContext(r.listener.Inner())
		}
		ctx, r.cancelRequests = context.WithCancelCause(r.part.Attach(ctx))
		return ctx
	}
	srv.ConnContext = func(ctx context.Context, nc net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, asAccepted(nc))
		}
		c := r.find(nc)
		if secure, ok := nc.(*tls.Conn); ok && c != nil && !c.Bare() {
			c.State.tls.Store(secure)
		}
		return context.WithValue(ctx, connKey{}, c)
	}
	srv.ConnState = func(nc net.Conn, state http.ConnState) {
		if c := r.find(nc); c != nil {
			r.enter(c, state)
		}
		if connState != nil {
			connState(asAccepted(nc), state)
		}
	}
}
