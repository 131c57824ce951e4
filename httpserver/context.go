package httpserver

import (
	"context"
	"net"
	"net/http"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/latch"
)

// hookBase makes the requests' contexts belong to the part, and end at its cut and no sooner.
func (r *running) hookBase(srv *http.Server, bound net.Listener) {
	programs := srv.BaseContext
	srv.BaseContext = func(l net.Listener) context.Context {
		isOurs := r.base == nil // Any later listener is the program's own.
		if isOurs {
			l = bound
		}
		ctx := context.WithoutCancel(r.values)
		if programs != nil {
			// Programs often tie it to the signal, which would cancel requests that can finish.
			ctx = withValuesOf(programs(l), ctx)
		}
		ctx = latch.Latch{Context: r.cut}.Splice(core.Attach(r.strays.Label(ctx), r.scope))
		if isOurs {
			r.base = ctx
		}
		return ctx
	}
}

// programsContext calls the program's ConnContext. If that ignores the context that it is given,
// the one that it returns stands for a BaseContext, and is treated like one.
func (r *running) programsContext(base context.Context, nc net.Conn) context.Context {
	if r.connContext == nil {
		return base
	}
	ctx := r.connContext(base, nc)
	if core.ScopeOf(ctx) != r.scope {
		return core.Attach(withValuesOf(ctx, base), r.scope)
	}
	return ctx
}

// A connContext is a connection's context. It leads to the HTTP/1 request in hand, which therefore needs
// no context of its own.
type connContext struct {
	context.Context
	conn *conn
}

type connKey struct{}

func (c *connContext) Value(key any) any {
	switch key.(type) {
	case connKey:
		return c.conn
	case core.TaskKey:
		return c.conn.Request()
	}
	return c.Context.Value(key)
}

// withValuesOf returns a context that ends with parent, and has the values of front ahead of parent's.
func withValuesOf(front, parent context.Context) context.Context {
	return latch.Layer(parent, context.WithoutCancel(front), parent)
}
