package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/inflight"
	"github.com/lastcall/lastcall/internal/known"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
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

	tasks   *inflight.Set[Task]
	streams *inflight.Streams
	ledger  *ledger
}

// A ledger is what a server and its turn to stop tell each other.
type ledger struct {
	mu       sync.Mutex
	addr     net.Addr
	held     func() []*Task
	deadline func() time.Time
	lost     int
	remedies []string
}

func newHost(base context.Context, p *part) *Host {
	h := &Host{
		part: p, ready: latch.New(), draining: latch.New(), cut: latch.New(),
		tasks: inflight.NewSet[Task](), streams: new(inflight.Streams), ledger: new(ledger),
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

type hostKey struct{}

// HostOf returns the host of the part that ctx belongs to, or nil if there is none.
func HostOf(ctx context.Context) *Host {
	h, _ := ctx.Value(hostKey{}).(*Host)
	return h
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
		return layered{request, ctx}, h
	}
	return h.Attach(ctx), h
}

// A layered context is a request's, with the values of a framework's context behind its own.
type layered struct {
	context.Context
	framework context.Context
}

func (c layered) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.framework.Value(key)
}

// Attach returns ctx as a context that belongs to the part, so that [Handle.Get],
// [UntilDrain], [Go] and [Fail] work with it. It does not end at the cut.
func (h *Host) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, hostKey{}, h)
}

// App returns the app that the part is in.
func (h *Host) App() *App { return h.part.app }

// Name returns the part's name.
func (h *Host) Name() string { return h.part.name }

// Draining returns a context that ends when the part has closed admission.
func (h *Host) Draining() context.Context { return h.draining.Context }

// Cut returns a context that ends, with the cause [ErrCut], when the part's time is
// up. It also ends when the part has closed.
func (h *Host) Cut() context.Context { return h.cut.Context }

// Deadline returns when a server is due to be cut, so that it can fit its own waits inside
// that. It is zero before StopAdmitting. After an upgrade it moves forward if the hold ends
// early. A second signal brings the cut forward without moving it.
func (h *Host) Deadline() time.Time {
	h.ledger.mu.Lock()
	deadline := h.ledger.deadline
	h.ledger.mu.Unlock()
	if deadline == nil {
		return time.Time{}
	}
	return deadline()
}

// Unhurried reports whether the drain may wait, as by holding idle connections: a successor is
// serving, the hold that comes before the grace period is not over, and no server or worker
// waits for this part to stop. The answer changes to false during a drain, so ask again.
func (h *Host) Unhurried() bool {
	health := h.part.health
	return health.now().replaced() && !health.holdOver.Fired() && !h.part.holdsUpADrain(make(map[*part]bool))
}

// Warn reports a fault of the part that leaves the exit code alone. It does nothing
// if err is nil.
func (h *Host) Warn(err error) { h.part.health.warn(h.part.name, err) }

// SetAddr publishes the address that the server is bound to, for the log and the
// snapshot. Call it before Start returns.
func (h *Host) SetAddr(addr net.Addr) {
	h.ledger.mu.Lock()
	defer h.ledger.mu.Unlock()
	h.ledger.addr = addr
}

// Addr returns what was given to [Host.SetAddr], or nil.
func (h *Host) Addr() net.Addr {
	h.ledger.mu.Lock()
	defer h.ledger.mu.Unlock()
	return h.ledger.addr
}

// SetHeld gives a function that lists the tasks that have ended but that the server
// is not done with, as when a response is still undelivered. It is called once, just
// before the cut, and must not block. What it lists is named as cut.
//
// A server that calls SetHeld vouches that it has no work beyond those and its
// running tasks. Any other counts as cut if it is still draining at the deadline.
func (h *Host) SetHeld(list func() []*Task) {
	h.ledger.mu.Lock()
	defer h.ledger.mu.Unlock()
	h.ledger.held = list
}

// CountLost counts requests that the stop lost before any handler saw them, or whose
// answers may not have arrived. The remedy, such as "a longer GracePeriod", goes into
// the one warning that the part gets for them. Call it before Drain or Cut returns.
func (h *Host) CountLost(n int, remedy string) {
	if n <= 0 {
		return
	}
	l := h.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost += n; !slices.Contains(l.remedies, remedy) {
		l.remedies = append(l.remedies, remedy)
	}
}

// losses returns the count so far, and the warning to give if that is not zero.
func (l *ledger) losses() (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lost, warning.New("requests lost", fmt.Errorf("requests lost (try %s): %d", strings.Join(l.remedies, "; "), l.lost))
}

func (l *ledger) setDeadline(deadline func() time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deadline = deadline
}

func (l *ledger) heldFunc() func() []*Task {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held
}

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
	if h := HostOf(ctx); h != nil && err != nil && !h.isSpent() {
		h.part.die(h.part.health.now().phase, err)
	}
}

// A term is a stretch of time in which this process holds a lease or is listed in a registry.
// It counts the tasks that run under it, so that the release or withdrawal can come after them.
type term struct {
	over latch.Latch
	idle latch.Latch // It fires when the term is over and has no tasks.

	mu    sync.Mutex
	ended bool
	tasks int
}

func newTerm() *term { return &term{over: latch.New(), idle: latch.New()} }

// lost is false of a nil term, which is that of work that needs no lease.
func (t *term) lost() bool { return t != nil && errors.Is(context.Cause(t.over), ErrLeaseLost) }

// enter counts a task, and reports false if the term is over.
func (t *term) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended {
		t.tasks++
	}
	return !t.ended
}

func (t *term) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tasks--; t.ended && t.tasks == 0 {
		t.idle.Fire(nil)
	}
}

func (t *term) end(cause error) {
	t.over.Fire(cause)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended = true; t.tasks == 0 {
		t.idle.Fire(nil)
	}
}
