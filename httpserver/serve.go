package httpserver

import (
	"cmp"
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/httphook"
	"github.com/lastcall/lastcall/lifecycle"
)

// running is a server that this package is serving.
type running struct {
	*drain.Server
	settings
	scope         core.Scope
	stopping, cut context.Context

	srv  *http.Server
	base context.Context // The connections from our listener derive their contexts from it.

	// These are the program's own, which the hooks call. The last two may be nil.
	handler     http.Handler
	connContext func(context.Context, net.Conn) context.Context
	connState   func(net.Conn, http.ConnState)

	answersOptions bool // "OPTIONS *" is not for the handler.
	shutdown       *httphook.Shutdown
	http2Route     func() httphook.Route
	detached       sync.Map // It holds the *conn for each connection whose listener does the TLS.
	goodbye        goodbye
	strays         strays
}

// hooking is held while a server is checked and changed, since two parts that were given the same
// one may start at once.
var hooking sync.Mutex

var errServedBefore = errors.New("this http.Server is being served, or has been: make a new one for each call of Serve or New")

func (s *Server) serve(ctx context.Context, srv *http.Server) (adapter.Running, error) {
	scope := core.ScopeOf(ctx)
	r := &running{settings: s.settings, scope: scope, stopping: scope.App().Stopping(), cut: scope.Cut(), srv: srv}
	// The server is changed only once its port is bound, so that a failure to bind can be retried.
	config := drain.Configure(s.adapter.Net)
	config.Address = cmp.Or(config.Address, strings.TrimSpace(srv.Addr))
	r.Server = drain.New(func(context.Context) (drain.Service, error) { return drain.Service{Serve: r.serve}, nil }, config)
	hooking.Lock()
	_, err := r.check()
	hooking.Unlock()
	if err != nil {
		return nil, lifecycle.Final(err)
	}
	return r, r.Start(ctx)
}

func (r *running) serve(l net.Listener) error {
	ours, err := r.hook(l)
	if err != nil {
		return lifecycle.Final(err)
	}
	return lifecycle.Final(r.srv.Serve(ours))
}

// check refuses a server that cannot be served, and reports whether it does its own TLS.
func (r *running) check() (useTLS bool, _ error) {
	_, hasOurHandler := r.srv.Handler.(*running)
	if hasOurHandler || httphook.SameCode(r.srv.ConnState, r.onConnState) {
		return false, errServedBefore
	}
	return wantsTLS(r.srv)
}

// hook puts the tracking into the server, and returns the listener that it is to serve.
func (r *running) hook(l net.Listener) (*listener, error) {
	hooking.Lock()
	defer hooking.Unlock()
	useTLS, err := r.check()
	if err != nil {
		return nil, err
	}
	srv, ours := r.srv, &listener{Listener: l, r: r, closed: make(chan struct{})}
	if useTLS {
		srv.TLSConfig = srv.TLSConfig.Clone() // Setting HTTP/2 up changes it.
		ours.encrypt, err = httphook.SetUpTLS(srv, r.scope.Warn)
	} else {
		err = httphook.SetUp(srv)
	}
	if err != nil {
		return nil, err
	}
	r.shutdown = httphook.SplitShutdown(srv, r.scope.Warn)
	r.http2Route = httphook.RouteHTTP2(srv, r.followedWrapper, r.scope.Warn)
	r.goodbye.prepare(r.scope, r.shutdown.GoAway)
	r.strays.prepare(r.scope, l.Addr())
	r.hookProtocols(srv)
	r.hookHandler(srv)
	r.hookBase(srv, l.(interface{ Unwrap() net.Listener }).Unwrap())
	r.hookConns(srv)
	return ours, nil
}

// hookHandler puts the tracking in front of the user's handler.
func (r *running) hookHandler(srv *http.Server) {
	r.handler = srv.Handler
	if r.handler == nil {
		r.handler = http.DefaultServeMux
	}
	if mux, ok := r.handler.(*http.ServeMux); ok && r.route == nil {
		r.route = func(req *http.Request) string {
			_, pattern := mux.Handler(req)
			return pattern
		}
	}
	// If net/http answered "OPTIONS *" by itself, its client would never be told to leave.
	r.answersOptions, srv.DisableGeneralOptionsHandler = !srv.DisableGeneralOptionsHandler, true
	srv.Handler = r
}

// hookConns puts the tracking in front of the program's hooks for connections.
func (r *running) hookConns(srv *http.Server) {
	r.connContext, r.connState = srv.ConnContext, srv.ConnState
	srv.ConnContext, srv.ConnState = r.onConnContext, r.onConnState
}

func (r *running) onConnContext(ctx context.Context, nc net.Conn) context.Context {
	c := r.find(nc)
	switch {
	case c == nil:
		r.goodbye.expectUnfollowed()
		return r.programsContext(ctx, nc)
	case c.ctx != nil:
		ctx = c.ctx
	default:
		ctx = r.programsContext(ctx, asAccepted(nc))
	}
	return &connContext{ctx, c}
}

func (r *running) onConnState(nc net.Conn, state http.ConnState) {
	if c := r.find(nc); c != nil {
		if state == http.StateNew && c.ctx != nil {
			return // The program's hook heard that before the handshake.
		}
		// net/http first says "active" at the point where it would have waited for the preface. Waiting
		// here lets its SETTINGS go out first, and holds back its short timer for the client's.
		if h := c.http2.Load(); h != nil && state != http.StateClosed && !h.hasPreface() {
			return
		}
		c.enter(state)
	}
	r.tellProgram(nc, state)
}

// tellProgram calls the program's own ConnState.
func (r *running) tellProgram(nc net.Conn, state http.ConnState) {
	if r.connState != nil {
		r.connState(asAccepted(nc), state)
	}
}

// logf logs as net/http does.
func (r *running) logf(format string, args ...any) {
	cmp.Or(r.srv.ErrorLog, log.Default()).Printf(format, args...)
}

func (r *running) StopAdmitting(ctx context.Context) error {
	err := r.Server.StopAdmitting(ctx)
	r.shutdown.RunFunctions(r.cut)
	r.goodbye.say()
	return err
}

func (r *running) Drain(ctx context.Context) error {
	defer r.goodbye.report()
	if err := r.Server.Drain(ctx); err != nil {
		return err
	}
	r.shutdown.GoAway() // The program may serve connections of its own with the same HTTP/2 server.
	return r.strays.wait(ctx)
}

func (r *running) Cut(ctx context.Context) error {
	if err := r.Server.Cut(ctx); err != nil {
		return err
	}
	return r.strays.wait(ctx)
}
