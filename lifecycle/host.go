package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/inflight"
	"github.com/lastcall/lastcall/internal/known"
	"github.com/lastcall/lastcall/internal/latch"
)

// A Host is one part's view of its app: what a [Server] needs beyond its four methods. Get it
// with [HostOf] from the context of Start. Each attempt to start has a host of its own.
type Host struct {
	// A host is the scope of one attempt or run. The runs of a worker, the calls of an
	// announcement and the terms of a lease have inner scopes, which share the outer one's tasks.
	part  *part
	outer *Host
	term  *term       // It is nil unless the scope lasts only while a lease is held or an entry is listed.
	ready latch.Latch // Ready fires it.
	spent atomic.Bool // The attempt has failed or was replaced, so Fail no longer counts.

	returned atomic.Bool // The worker's function that ran in this scope has returned.

	life, draining, cut latch.Latch

	tasks   *inflight.Set[core.Task]
	streams *inflight.Streams
	ledger  *ledger
}

func newHost(base context.Context, p *part) *Host {
	h := &Host{
		part: p, ready: latch.New(), draining: latch.New(), cut: latch.New(),
		tasks: inflight.NewSet[core.Task](), streams: new(inflight.Streams), ledger: new(ledger),
	}
	h.life = latch.Under(h.Attach(base))
	if p.server == nil {
		h.tasks.Seal() // No drain would wait for a resource's tasks.
	}
	return h
}

// inner returns a scope inside h, whose context ends with end or when the scope is spent.
func (h *Host) inner(end latch.Latch) *Host {
	in := &Host{
		part: h.part, outer: h, term: h.term, ready: latch.New(), draining: h.draining, cut: h.cut,
		tasks: h.tasks, streams: h.streams, ledger: h.ledger,
	}
	in.life = latch.Under(end.Splice(in.Attach(h.outermost().life)))
	return in
}

func (h *Host) outermost() *Host {
	if h.outer == nil {
		return h
	}
	return h.outer.outermost()
}

// spend ends a scope that another may follow, so that nothing left over can harm the next.
func (h *Host) spend(cause error) {
	h.spent.Store(true)
	h.life.Fire(cause)
}

func (h *Host) isSpent() bool {
	return h.spent.Load() || h.term != nil && h.term.over.Fired() || h.outer != nil && h.outer.isSpent()
}

// beginDraining tells the part's work to finish, and spreads the ends of its streams over pace.
func (h *Host) beginDraining(pace time.Duration) {
	h.draining.Fire(ErrStopping)
	h.streams.End(h.cut, pace, ErrStopping)
}

// release ends the host's contexts, once there is nothing left to stop.
func (h *Host) release() {
	h.cut.Fire(ErrStopping)
	h.beginDraining(0)
	h.life.Fire(ErrStopping)
}

// HostOf returns the host of the part that ctx belongs to, or nil if there is none.
func HostOf(ctx context.Context) *Host {
	scope, _ := core.ScopeOf(ctx).(*hostScope)
	return (*Host)(scope)
}

// locate returns the host of the part that ctx came from, or nil, and ctx as a context that
// belongs to that host. It sees through the contexts of web frameworks.
func locate(ctx context.Context) (context.Context, *Host) {
	if h := HostOf(ctx); h != nil {
		return ctx, h
	}
	request := known.RequestContext(ctx)
	if request == nil || HostOf(request) == nil {
		return ctx, nil
	}
	h := HostOf(request)
	if ctx.Done() == nil {
		return latch.Layer(request, request, ctx), h
	}
	return h.Attach(ctx), h
}

// Attach returns ctx as a context that belongs to the part, so that [Handle.Get],
// [UntilDrain], [Go] and [Fail] work with it. It does not end at the cut.
func (h *Host) Attach(ctx context.Context) context.Context {
	return core.Attach(ctx, (*hostScope)(h))
}

// Cut returns a context that ends, with the cause [ErrCut], when the part's time is
// up. It also ends when the part has closed.
func (h *Host) Cut() context.Context { return h.cut.Context }

// warn reports a fault of the part that leaves the exit code alone. It does nothing if err is nil.
func (h *Host) warn(err error) { h.part.health.warn(h.part.name, err) }

// SetAddr publishes the address that the server is bound to, for the log and the
// snapshot. Call it before Start returns.
func (h *Host) SetAddr(addr net.Addr) {
	h.ledger.write(func(e *entries) { e.addr = addr })
}

func (h *Host) addr() net.Addr { return (*hostScope)(h).Addr() }

// UntilDrain returns a context that ends with ctx or, with the cause [ErrStopping], when the
// server that ctx came from begins to drain. It is for streams and long polls, which would
// otherwise use up the grace period. See also [EndStreamsOver]. It needs no release, however
// often it is called.
//
// It sees through a *gin.Context, and any other whose Context method gives the request's.
// If ctx did not come from one of an app's parts, UntilDrain returns it as it is, and
// logs a warning with [slog.Default], since no drain will end it.
func UntilDrain(ctx context.Context) context.Context {
	ctx, h := locate(ctx)
	if h == nil {
		slog.Warn("lifecycle.UntilDrain was given a context that belongs to no app, so no drain will end it: pass the request's own",
			"context", fmt.Sprintf("%T", ctx))
		return ctx
	}
	return h.streams.Open(ctx, h.part.traits.serves && h.part.limits.StreamsOver > 0)
}

// UntilCut returns a context that has the values of ctx and ends only when the
// part that ctx came from is cut, with the cause [ErrCut], or closed. A worker
// uses it to finish the item in hand after it was told to stop. Under [WhileHolding]
// it also ends when the lease is lost.
//
// If ctx did not come from one of an app's parts, UntilCut returns it as it is.
func UntilCut(ctx context.Context) context.Context {
	if ctx, h := locate(ctx); h != nil {
		return h.cut.Splice(ctx)
	}
	return ctx
}

// Fail says that the part that ctx came from has died, as a [Server] does when it can no longer
// accept work. If the part is required, the shutdown begins and the exit code is 1. Only a
// part's first failure counts. Fail does nothing if err is nil, if ctx did not come from a
// part, or if it came from an attempt or run that has already failed.
func Fail(ctx context.Context, err error) {
	if scope := core.ScopeOf(ctx); scope != nil {
		scope.Fail(err)
	}
}
