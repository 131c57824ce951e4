package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/settings"
	"github.com/lastcall/lastcall/internal/warning"
)

// A Server is anything that admits work and can be drained. Packages httpserver,
// grpcserver and netserver provide the usual ones; see [Host] to write another.
//
// The app calls each method at most once, and the last three only if Start
// returned nil. Under [Retry], a Start that failed is called again. The app survives
// a method that panics or hangs, so Cut may be called while StopAdmitting or Drain
// still runs, or without Drain.
//
// A server from httpserver.Adopt or grpcserver.Adopt is stopped even if Start fails or is never called.
type Server interface {
	// Start returns once the server is admitting work. Its context stays live
	// until the part closes, and is the one to derive handlers' contexts from
	// and to pass to [Fail] if the server dies.
	Start(ctx context.Context) error
	// StopAdmitting makes the server take no new work. It does not wait for
	// work in flight: the other servers wait for it, for 250 ms at most.
	StopAdmitting(ctx context.Context) error
	// Drain returns when no work is left, or when ctx ends.
	Drain(ctx context.Context) error
	// Cut is called if Drain failed or ran out of time. It cancels the work that
	// is left, and returns when that has ended or ctx has.
	Cut(ctx context.Context) error
}

// A Part is something that was added to an app. Every [Handle] is one.
type Part interface {
	// Name returns the name that the part was added with.
	Name() string

	// SetHealth pushes the part's health: nil, as at first, or what is wrong.
	// An error takes readiness away if the part is required, and makes the app
	// degraded if it is optional. The process keeps running either way.
	SetHealth(err error)

	node() *part
}

// Add adds a server. It starts once its dependencies are up, and drains beside
// the other servers, after any that depend on it.
func Add[S Server](app *App, name string, server S, opts ...PartOption) *Handle[S] {
	p := app.newPart(name, kindServer, Server(server) != nil, opts)
	p.serve(server)
	p.opened.Store(core.AlreadyServing(server))
	h := &Handle[S]{Part: p, part: p, value: server}
	replaceable(p, func(standIn S) {
		h.value = standIn
		p.serve(standIn)
	})
	app.add(p)
	return h
}

// Open adds a pool, client or other value that is made during start and closed
// after the drain. The context of an open that succeeded stays live until close
// has returned. Close is called once, and only if open succeeded; it may be nil.
func Open[T any](app *App, name string, open func(context.Context) (T, error), close func(context.Context, T) error, opts ...PartOption) *Handle[T] {
	p := app.newPart(name, kindResource, open != nil, opts)
	h := &Handle[T]{Part: p, part: p}
	p.open = func(ctx context.Context) (err error) {
		h.value, err = open(ctx)
		return err
	}
	if close != nil {
		p.close = func(ctx context.Context) error { return close(ctx, h.value) }
	}
	replaceable(p, func(standIn T) { h.value, p.open, p.close = standIn, func(context.Context) error { return nil }, nil })
	app.add(p)
	return h
}

// A Handle is a [Part] that has a value.
type Handle[T any] struct {
	Part
	part  *part
	value T
}

func (h *Handle[T]) node() *part {
	if h == nil {
		return nil
	}
	return h.part
}

// Get returns the value. The context must come from a part that depends on this one
// through [After], directly or not: from its start, its closer or one of its handlers.
// Otherwise Get panics, whether or not the value happens to be there, and in a start
// the panic becomes that part's error.
func (h *Handle[T]) Get(ctx context.Context) T {
	_, host := locate(ctx)
	if host == nil {
		panic(fmt.Errorf("lifecycle: %s was read with a context that belongs to no part (in a test, see lifecycletest.NewScope)", h.label()))
	}
	reader := host.part
	if h.part == nil || !reader.mayRead(h.part) {
		given := door.Of(host.life).Value
		if given == nil {
			panic(fmt.Errorf("lifecycle: %q reads %s but does not name it in lifecycle.After", reader.name, h.label()))
		}
		if value, ok := given(h); ok {
			return *value.(*T)
		}
		panic(fmt.Errorf("lifecycle: %s was read, and has no value from lifecycletest.Give", h.label()))
	}
	if !h.part.opened.Load() { // Only a closer given to Defer or OnClose can run without its dependency.
		panic(fmt.Errorf("lifecycle: %q reads %q, which did not start", reader.name, h.Name()))
	}
	return h.value
}

func (h *Handle[T]) label() string {
	if h.part == nil {
		return "a handle"
	}
	return strconv.Quote(h.part.name)
}

// Lookup returns the value if the part has started, has not failed and has not
// begun to close. It is how a handler reaches an [Optional] part.
func (h *Handle[T]) Lookup() (value T, ok bool) {
	if now := h.part.condition(); now.failure != nil || !now.state.usable() {
		return value, false
	}
	return h.value, true
}

// Final marks err as one that [Retry], [Restart] and [RestartForever] must not try again,
// such as a wrong password. It returns nil for nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return call.Final(err)
}

// A part is one node of the graph. Its state and its health are kept by [health].
type part struct {
	app     *App // It is kept only to give to adapters, and to tell one app's parts from another's.
	limits  *settings.Limits
	health  *health
	journal *journal
	traffic *traffic

	// These are fixed once the app has started.
	name   string
	kind   kind
	traits *traits
	index  int // This is its place in the order in which the parts were added.
	policy
	links
	faults      []error // These are the mistakes in how it was added.
	open, close call.Func
	onlyCloses  bool                    // It was open before it was added.
	component   bool                    // It starts after the component before it, and stops before that.
	needsPort   bool                    // It is a server that takes traffic, or starts after one.
	deferred    bool                    // It closes as a deferred call would.
	closes      bool                    // It was added with a closer, which a test may replace.
	replace     func(standIn any) error // It puts a test's stand-in in the place of the part's value or function.
	server      Server                  // It is nil for a resource, which needs no turn to stop.

	host        atomic.Pointer[Host] // This is the scope of its latest attempt to start.
	opened      atomic.Bool          // It has been up, so it must be stopped and closed.
	troubled    latch.Latch          // This fires at its first setback.
	closed      latch.Latch          // This fires when it has reached its last state.
	mark        call.Mark            // Its start, and any function that is not a task, runs under this.
	startStep   *step
	startIsOver chan struct{}
}

// newPart makes a part of the app. Given says that none of its functions is nil.
func (a *App) newPart(name string, k kind, given bool, opts []PartOption) *part {
	p := &part{
		app: a, limits: &a.config.Limits, health: a.health, journal: a.journal, traffic: a.traffic,
		name: name, kind: k, traits: &kinds[k], troubled: latch.New(), closed: latch.New(), startIsOver: make(chan struct{}),
	}
	p.readers = sync.OnceValue(func() map[*part]bool { return setOf(dependantsFirst(edgeRead, p.dependants(edgeRead))) })
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(p)
		}
	}
	if !given {
		p.refuse(errors.New("was given nil to run"))
	}
	return p
}

// replaceable says what a test may put in the part's place, and how.
func replaceable[T any](p *part, use func(T)) {
	p.replace = func(standIn any) error {
		value, ok := standIn.(T)
		if !ok {
			return fmt.Errorf("cannot be replaced by a value of type %T: want %s", standIn, strings.TrimPrefix(fmt.Sprintf("%T", new(T)), "*"))
		}
		use(value)
		return nil
	}
}

func (a *App) add(p *part) Part {
	p.closes = p.close != nil
	a.graph.change(func() {
		a.graph.addLocked(p)
		a.health.include(p)
	})
	return p
}

func (p *part) Name() string        { return p.name }
func (p *part) SetHealth(err error) { p.health.update(p, func(c *condition) { c.pushed = err }) }
func (p *part) node() *part         { return p }

// takesTraffic reports whether the part is a server that a balancer may send requests to.
func (p *part) takesTraffic() bool { return p.traits.serves && !p.last }

func (p *part) refuse(err error) { p.faults = append(p.faults, err) }

func (p *part) serve(s Server) {
	p.server, p.open = s, func(ctx context.Context) error { return s.Start(ctx) }
}

// guard returns a guard for one of the part's functions, which ends its context at the limit.
func (p *part) guard(phase Phase, limit time.Duration) guard {
	return guard{journal: p.journal, part: p.name, phase: phase, limit: limit}
}

// die records the part's first failure, and stops the app if the part is required.
func (p *part) die(phase Phase, err error) {
	if !p.setFailure(err) {
		return
	}
	if f := (Failure{Part: p.name, Phase: phase, Err: err}); p.optional {
		f.Err = warning.New("optional part failed", err)
		p.journal.fail(f)
	} else {
		p.health.abort(f)
	}
}

func (p *part) setFailure(err error) (first bool) {
	p.health.update(p, func(c *condition) {
		first = c.failure == nil
		if first {
			c.failure = err
		}
	})
	if first && p.lease != nil {
		p.lease.noteDeath()
	}
	return first
}

// setTrouble says why the part is waiting to try again, or with nil that it has recovered.
// A part that has been told to stop has no use for either.
func (p *part) setTrouble(err error) {
	p.health.update(p, func(c *condition) {
		if c.state < stateDraining {
			c.trouble = err
		}
	})
	if err != nil {
		p.troubled.Fire(nil)
	}
}

// noteSetback tells health and the observers that an attempt has failed and another will
// follow. If there is no end to the attempts, the log is told of fewer and fewer.
func (p *part) noteSetback(s call.Setback, endless bool) {
	quiet := endless && bits.OnesCount(uint(s.Attempt)) > 1
	p.setTrouble(s.Err)
	if p.restarts == 0 && !p.forever {
		p.journal.emit(Retrying{Part: p.name, Err: s.Err, Attempt: s.Attempt, Pause: s.Pause, quiet: quiet})
		return
	}
	p.health.update(p, func(c *condition) { c.restarts++ })
	p.journal.emit(Restarting{Part: p.name, Err: s.Err, Stack: call.CrashStack(s.Err), Attempt: s.Attempt, Pause: s.Pause, quiet: quiet})
}

// finish records that the part has done all its work.
func (p *part) finish() {
	p.health.update(p, func(c *condition) { c.finished, c.trouble = true, nil })
	p.journal.emit(Finished{Part: p.name})
}

// A loop is the [Server] behind a part that takes no requests. It is one goroutine, which
// ends by watching the part's contexts, so such a part stops in the same way as any other.
type loop struct {
	run  func(*Host)
	done chan struct{}
}

func newLoop(run func(*Host)) *loop { return &loop{run, make(chan struct{})} }

func (l *loop) Start(ctx context.Context) error {
	go func() {
		defer close(l.done)
		l.run(HostOf(ctx))
	}()
	return nil
}

func (l *loop) StopAdmitting(context.Context) error { return nil }

func (l *loop) Drain(ctx context.Context) error {
	if !latch.ClosedBefore(l.done, ctx.Done()) {
		return ctx.Err()
	}
	return nil
}

func (l *loop) Cut(ctx context.Context) error { return l.Drain(ctx) }
