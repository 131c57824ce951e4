package grpcserver

import (
	"context"
	"net"
	"runtime"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"

	"github.com/lastcall/lastcall/internal/core"
)

// calls is where a tracker's calls are counted once its server has started.
type calls struct {
	scope    core.Scope
	stopping context.Context
	values   context.Context // If it is not nil, the calls have its values behind their own.
	conns    *conns
	goneAway chan struct{} // It is closed as the clients are told to go away.
}

func newCalls(scope core.Scope) *calls {
	return &calls{
		scope: scope, stopping: scope.App().Stopping(), goneAway: make(chan struct{}),
		conns: &conns{greeting: make(map[net.Addr]greeting), established: make(map[*conn]struct{})},
	}
}

// A call is the one allocation of ours that a call costs: its task and its context.
type call struct {
	context.Context
	task    core.Task
	tracker *Tracker
	scope   core.Scope
	calls   *calls // It is nil if the call came through an HTTP server, whose task it then is.
	gate    *gate  // It is nil unless the call came that way.
	conn    *conn  // It is nil if the connection is not known.
	begun   bool
	replied atomic.Int64 // This many bytes of replies have been queued.
}

type (
	callKey struct{}
	connKey struct{}
)

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	value := c.Context.Value(key)
	if value == nil && c.calls != nil && c.calls.values != nil {
		return c.calls.values.Value(key)
	}
	return value
}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// A statsHandler is a Tracker as grpc-go sees it. Interceptors alone would miss a call that is
// still uploading, or is inside the interceptor that grpc-go runs ahead of the chain.
type statsHandler Tracker

func (h *statsHandler) TagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	if q, ok := ctx.Value(inquiryKey{}).(*inquiry); ok {
		q.answer((*Tracker)(h))
	}
	if cs := h.target.Load(); cs != nil {
		if c := cs.conns.establish(info.LocalAddr); c != nil {
			return context.WithValue(ctx, connKey{}, c)
		}
	}
	return ctx
}

func (h *statsHandler) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		if c, ok := ctx.Value(connKey{}).(*conn); ok {
			h.target.Load().conns.end(c)
		}
	}
}

func (h *statsHandler) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	growStack()
	c := &call{tracker: (*Tracker)(h), calls: h.target.Load()}
	if c.calls != nil {
		c.scope = c.calls.scope
		c.conn, _ = ctx.Value(connKey{}).(*conn)
	} else if g, ok := ctx.Value(gateKey{}).(*gate); ok {
		c.gate, c.scope = g, core.ScopeOf(ctx)
	}
	if c.scope == nil {
		return ctx
	}
	c.task.Method, c.task.Path = "gRPC", info.FullMethodName
	c.Context = c.task.Prepare(ctx, c.scope)
	return c
}

// growStack grows a call's new goroutine to the size that it would reach anyway. Growing costs by the
// number of frames, which are few here, and the saving pays for grpc-go's stats events.
//
//go:noinline
func growStack() {
	var frame [4 << 10]byte
	runtime.KeepAlive(&frame)
}

func (h *statsHandler) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.Begin: // An unknown method gets neither this nor End.
		if c := callOf(ctx); c != nil {
			c.begin()
		}
	case *stats.OutPayload:
		if c := callOf(ctx); c != nil && c.conn != nil {
			c.replied.Add(int64(event.WireLength))
		}
	case *stats.End:
		if c := callOf(ctx); c != nil && c.begun {
			c.end(event.Error != nil)
		}
	}
}

func (c *call) begin() {
	pinned := c.conn == nil || c.conn.called.Load()
	if !pinned {
		c.conn.called.Store(true)
	}
	switch {
	case c.gate != nil:
		c.begun = c.gate.enter()
		return
	case c.conn != nil:
		c.begun = c.conn.Begin(&c.task)
	default:
		c.begun = c.task.Begin()
	}
	if c.begun && c.calls.stopping.Err() != nil {
		c.task.NoteArrival(strings.Join(metadata.ValueFromIncomingContext(c, "user-agent"), " "), pinned)
	}
}

func (c *call) end(failed bool) {
	switch {
	case c.gate != nil:
		c.gate.leave()
	case c.conn != nil:
		if !failed { // The replies of a call that was cancelled may never be written.
			c.conn.Queued(int(c.replied.Load()))
		}
		c.conn.End(&c.task)
	default:
		c.task.End()
	}
}
