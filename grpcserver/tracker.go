package grpcserver

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/internal/conns"
	"github.com/lastcall/lastcall/internal/link"
	"github.com/lastcall/lastcall/internal/work"
)

// A Tracker follows the calls of one [grpc.Server], so that the drain can name
// them and their contexts belong to the server's part. It must be there when the
// server is made, since grpc-go takes no interceptors later. The zero value is
// ready to use.
//
// When a call is cut, [context.Cause] of the context that its handler was given
// is lifecycle.ErrCut. Contexts derived from it with a timeout or a cancel
// function report only [context.Canceled].
type Tracker struct {
	installed atomic.Bool
	target    atomic.Pointer[calls]
}

func (t *Tracker) apply(s *Server) {
	if t != nil {
		s.tracker = t
	}
}

// NewServer is [grpc.NewServer] with the options of [Tracker.ServerOptions].
func (t *Tracker) NewServer(opts ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(t.ServerOptions(opts...)...)
}

// ServerOptions returns the tracker's interceptors followed by opts, for code that
// calls [grpc.NewServer] itself. Add your own interceptors with the Chain options:
// one given to [grpc.UnaryInterceptor] or [grpc.StreamInterceptor] runs before the
// tracker has seen the call.
func (t *Tracker) ServerOptions(opts ...grpc.ServerOption) []grpc.ServerOption {
	t.installed.Store(true)
	return append([]grpc.ServerOption{grpc.ChainUnaryInterceptor(t.unary), grpc.ChainStreamInterceptor(t.stream)}, opts...)
}

func (t *Tracker) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	if !t.track(ctx, info.FullMethod, func(ctx context.Context) { resp, err = handler(ctx, req) }) {
		return nil, errStopping()
	}
	return resp, err
}

func (t *Tracker) stream(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	if !t.track(ss.Context(), info.FullMethod, func(ctx context.Context) { err = handler(srv, &streamWithContext{ss, ctx}) }) {
		return errStopping()
	}
	return err
}

func errStopping() error { return status.Error(codes.Unavailable, "the server is shutting down") }

// track runs a handler. It reports false if it was too late for that, or if the call
// was cut, whatever the handler made of it.
func (t *Tracker) track(ctx context.Context, method string, handle func(context.Context)) bool {
	cs := t.target.Load()
	if cs == nil {
		return trackOverHTTP(ctx, handle)
	}
	c := &call{Context: ctx, part: cs.part, item: work.Item{Method: "gRPC", Path: method}}
	if !cs.part.Work.Begin(&c.item) {
		return false
	}
	defer cs.part.Work.End(&c.item)

	use := cs.usageOf(ctx)
	use.handlers.Add(1)
	defer use.handlers.Add(-1)
	if cs.part.Stopping.Err() != nil {
		cs.part.NoteArrival(method)
		cs.lateCalls.Add(1)
	}
	c.item.Run(func() { handle(c) })
	if cs.part.Stopping.Err() != nil {
		use.last.Store(&c.item)
	}
	return cs.part.Cut.Err() == nil
}

// calls is where a tracker's calls are counted once its server has started.
type calls struct {
	part      *link.Part
	table     *conns.Table[connState]
	strays    usage        // of the calls whose connection is not known
	ambiguous atomic.Bool  // two connections have had the same address
	lateCalls atomic.Int64 // begun after Stopping
}

func newCalls(part *link.Part) *calls {
	return &calls{part: part, table: conns.NewTable[connState]()}
}

type usage struct {
	handlers atomic.Int32
	called   atomic.Bool
	last     atomic.Pointer[work.Item] // to end after Stopping
}

// usageOf finds the call's connection by the identity of its peer's address,
// which is all that grpc-go shows of it.
func (cs *calls) usageOf(ctx context.Context) *usage {
	use := &cs.strays
	if p, ok := peer.FromContext(ctx); ok && isSocketAddr(p.Addr) && !cs.ambiguous.Load() {
		if c := cs.table.Find(p.Addr); c != nil {
			use = &c.State.usage
		}
	}
	if !use.called.Load() {
		use.called.Store(true)
	}
	return use
}

// A call is the one allocation that a unary call costs: its entry in the work set
// and its context.
type call struct {
	context.Context
	part *link.Part
	item work.Item
}

func (c *call) Value(key any) any {
	if _, ours := key.(link.Key); ours {
		return c.part.Values.Value(key)
	}
	// grpc-go cancels without a cause, and context.WithCancelCause would cost five
	// more allocations. Cut answers only the key by which Cause looks for one.
	if c.part.Cut.Err() != nil {
		if v := c.part.Cut.Value(key); v != nil {
			return v
		}
	}
	return c.Context.Value(key)
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *streamWithContext) Context() context.Context { return s.ctx }
