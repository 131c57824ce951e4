package httpserver

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

// running is a server that this package is serving.
type running struct {
	*netserver.Server
	host          *lifecycle.Host
	stopping, cut context.Context

	handler  http.Handler
	route    func(*http.Request) string // nil if routes are not known
	useTLS   bool
	detached sync.Map // the *conn for each connection whose listener does the TLS
	goodbye  goodbye
	warnH2C  func()

	cancelRequests context.CancelCauseFunc
}

func (s *Server) serve(ctx context.Context, srv *http.Server) (adapter.Running, error) {
	host := lifecycle.HostOf(ctx)
	r := &running{host: host, stopping: host.App().Stopping(), cut: host.Cut(), route: s.route}
	r.warnH2C = sync.OnceFunc(func() {
		host.Warn(errors.New("h2c.NewHandler hides its connections from the drain, which will cut them: remove it, and use SetUnencryptedHTTP2 on the server's Protocols"))
	})
	var err error
	if r.useTLS, err = wantsTLS(srv); err != nil {
		return nil, lifecycle.Final(err)
	}
	if isClosed(srv) {
		return nil, lifecycle.Final(http.ErrServerClosed)
	}
	// Srv is changed only once its port is bound, so that a failure to bind can be retried.
	r.Server = netserver.New(func(l net.Listener) error {
		r.hook(srv, l)
		if r.useTLS {
			return lifecycle.Final(srv.ServeTLS(listener{l, r}, "", ""))
		}
		return lifecycle.Final(srv.Serve(listener{l, r}))
	}, append([]netserver.Option{netserver.Address(srv.Addr)}, s.adapter.Net...)...)
	return r, r.Start(ctx)
}

func wantsTLS(srv *http.Server) (bool, error) {
	switch c := srv.TLSConfig; {
	case c == nil:
		return false, nil
	case len(c.Certificates) > 0 || c.GetCertificate != nil || c.GetConfigForClient != nil:
		return true, nil
	case srv.TLSNextProto["h2"] != nil: // x/net's http2.ConfigureServer made the config.
		return false, nil
	}
	return false, errors.New("the server's TLSConfig has no certificate: add one, or leave TLSConfig nil for plain HTTP")
}

// hook puts the tracking in front of the user's handler and hooks.
func (r *running) hook(srv *http.Server, ours net.Listener) {
	baseContext, connContext, connState := srv.BaseContext, srv.ConnContext, srv.ConnState
	if r.handler = srv.Handler; r.handler == nil {
		r.handler = http.DefaultServeMux
	}
	if mux, ok := r.handler.(*http.ServeMux); ok && r.route == nil {
		r.route = func(req *http.Request) string { _, pattern := mux.Handler(req); return pattern }
	}
	if r.useTLS {
		srv.TLSConfig = watchHandshakes(srv.TLSConfig)
	}
	r.goodbye.prepare(srv)
	srv.Handler = r
	srv.BaseContext = func(l net.Listener) context.Context {
		isOurs := r.cancelRequests == nil // Any later listener is the program's own.
		if isOurs {
			l = ours.(interface{ Unwrap() net.Listener }).Unwrap()
		}
		ctx := context.Background()
		if baseContext != nil {
			ctx = baseContext(l)
		}
		ctx, cancel := context.WithCancelCause(r.host.Attach(ctx))
		context.AfterFunc(r.cut, func() { cancel(context.Cause(r.cut)) })
		if isOurs {
			r.cancelRequests = cancel
		}
		return ctx
	}
	srv.ConnContext = func(ctx context.Context, nc net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, asAccepted(nc))
		}
		c := r.find(nc)
		if c == nil {
			return ctx // It came from another listener.
		}
		if c.secure, _ = nc.(*tls.Conn); c.handshake != nil {
			c.handshake.base = ctx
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

func (r *running) StopAdmitting(ctx context.Context) error {
	err := r.Server.StopAdmitting(ctx)
	r.goodbye.say()
	return err
}

func (r *running) Drain(ctx context.Context) error {
	defer r.goodbye.stopRepeating()
	return r.Server.Drain(ctx)
}

func (r *running) Cut(ctx context.Context) error {
	r.cancelRequests(lifecycle.ErrCut) // Closing first would cancel them with no cause.
	return r.Server.Cut(ctx)
}
