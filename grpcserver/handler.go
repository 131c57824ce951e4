package grpcserver

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/lifecycle"
)

// Handler serves gRPC and HTTP on one port: gRPC calls go to srv, which gets the
// health service, and all other requests to next. Call it in the function given to
// httpserver.Build, with that function's context, for a server that speaks HTTP/2.
// The only options that apply are [ServiceHealth] and [ReadyMethod].
//
// The HTTP server drains the calls, and reports them as POST requests. Do not add
// srv to the app or stop it, since GracefulStop would cut them. Make srv with [NewServer].
//
// It rests on [grpc.Server.ServeHTTP], which is experimental and slower than
// grpc-go's own transport.
func Handler(ctx context.Context, srv *grpc.Server, next http.Handler, opts ...Option) (http.Handler, error) {
	s := configure(opts)
	if srv == nil || next == nil {
		return nil, errors.New("grpcserver.Handler needs a server and a next handler: got nil")
	}
	if len(s.adapter.Net) > 0 || s.adapter.OnlyAlone {
		return nil, errors.New("grpcserver.Handler takes no address or listener, and no options for Serve")
	}
	scope := core.ScopeOf(ctx)
	if scope == nil {
		return nil, errors.New("the context must come from a part of a lifecycle.App")
	}
	tracker, err := askForTracker(srv)
	if err != nil {
		return nil, lifecycle.Final(err)
	}
	if err := s.registerHealth(scope, srv, tracker, scope.Draining().Done()); err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isGRPC(r) {
			next.ServeHTTP(w, r)
			return
		}
		g := new(gate)
		defer g.close()
		srv.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), gateKey{}, g)))
	}), nil
}

// isGRPC leaves out gRPC-Web, whose type begins the same way.
func isGRPC(r *http.Request) bool {
	rest, ok := strings.CutPrefix(r.Header.Get("Content-Type"), "application/grpc")
	return ok && r.ProtoMajor == 2 && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// A gate keeps an HTTP request open for as long as its gRPC handler runs.
// ServeHTTP returns as soon as the call is cancelled, and leaves the handler
// running on another goroutine.
type gate struct {
	mu      sync.Mutex
	closed  bool
	handler sync.WaitGroup
}

type gateKey struct{}

func (g *gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.handler.Add(1)
	}
	return !g.closed
}

func (g *gate) leave() { g.handler.Done() }

func (g *gate) close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.handler.Wait()
}
