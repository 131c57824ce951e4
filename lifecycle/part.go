package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/lastcall/lastcall/internal/link"
	"github.com/lastcall/lastcall/internal/work"
)

// A Server is anything that admits work and can be drained. Packages httpserver
// and grpcserver provide the usual ones.
//
// The app calls each method at most once, and the last three only if Start
// returned nil. It survives a method that panics or hangs, so Cut may be called
// while StopAdmitting or Drain still runs, or without Drain.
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

// A PartOption configures one part.
type PartOption struct{ apply func(*part) }

// After makes a part start after deps and stop before them, and lets it read
// their values with [Handle.Get]. Since a dependency is added before its
// dependants, there can be no cycle. Nothing can depend on a job or a check.
func After(deps ...Part) PartOption {
	return PartOption{func(p *part) {
		for _, dep := range deps {
			p.dependOn(dep)
		}
	}}
}

// Optional lets the app run, degraded, if the part fails or is unhealthy. Only
// optional parts may depend on it; others reach it with [Handle.Lookup].
func Optional() PartOption { return PartOption{func(p *part) { p.optional = true }} }

// StopLast keeps a server or worker going until all others have drained, as an
// admin port needs. Its own work then gets 100 ms and is cancelled, which is
// reported and leaves the exit code alone. Any server or worker that it depends
// on must stop last too.
func StopLast() PartOption { return PartOption{func(p *part) { p.last = true }} }

// Add adds a server. It starts once its dependencies are up, and drains beside
// the other servers, after any that depend on it.
func Add[S Server](app *App, name string, server S, opts ...PartOption) *Handle[S] {
	p := app.newPart(name, kindServer, opts)
	p.serve(server)
	p.opened = link.AlreadyServing(server) // It must be drained even if nothing starts.
	app.add(p)
	return &Handle[S]{Part: p, part: p, value: server}
}

// Open adds a pool, client or other value that is made during start and closed
// after the drain. The context of an open that succeeded stays live until close
// has returned. Close is called once, and only if open succeeded; it may be nil.
func Open[T any](app *App, name string, open func(context.Context) (T, error), close func(context.Context, T) error, opts ...PartOption) *Handle[T] {
	p := app.newPart(name, kindResource, opts)
	h := &Handle[T]{Part: p, part: p}
	p.need(open != nil)
	p.open = func(ctx context.Context) (err error) {
		h.value, err = open(ctx)
		return err
	}
	if close != nil {
		p.close = func(ctx context.Context) error { return close(ctx, h.value) }
	}
	app.add(p)
	return h
}

// OnClose adds the closer of something that is open already. It is called once,
// after the drain, even if the app never started. Unlike deferred calls, closers run
// in the order added, except that a part closes before those it names in [After].
func (a *App) OnClose(name string, close func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindResource, opts)
	p.need(close != nil)
	p.open = func(context.Context) error { return nil }
	p.close, p.opened = close, true
	a.add(p)
	return p
}

type kind string

const (
	kindServer   kind = "server"
	kindResource kind = "resource"
	kindWorker   kind = "worker"
	kindJob      kind = "job"
	kindCheck    kind = "check"
)

// A part is one node of the graph.
type part struct {
	app            *App
	name           string
	kind           kind
	optional, last bool
	deps           []*part
	declared       map[*part]bool
	dependants     []*part
	faults         []error // in how it was added

	open, close func(context.Context) error
	server      Server // nil for a resource

	link          link.Part
	life          latch // the context of open
	draining, cut latch

	// Only the app's own goroutine uses these.
	starting *step // launched, and not yet received from app.settled
	turn     *turn

	// Guarded by app.mu.
	state    partState
	opened   bool  // so it must be stopped and closed
	orphaned bool  // the run passed it while it was starting
	failure  error // it did not start, or died
	health   error
}

func (a *App) newPart(name string, k kind, opts []PartOption) *part {
	p := &part{app: a, name: name, kind: k, state: stateWaiting}
	p.draining, p.cut = newLatch(context.Background()), newLatch(context.Background())
	p.link.Values = values{context.Background(), p}
	p.link.Stopping, p.link.Draining, p.link.Cut = a.stopping.Context, p.draining.Context, p.cut.Context
	p.link.Warn = func(err error) { a.fail(Failure{Part: name, Phase: a.currentPhase(), Err: err}) }
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(p)
		}
	}
	return p
}

func (a *App) add(p *part) {
	a.beforeLaunch(func() {
		a.parts = append(a.parts, p)
		for _, dep := range p.deps {
			dep.dependants = append(dep.dependants, p)
		}
		a.status.count(p, +1)
	})
}

func (p *part) serve(s Server) {
	p.need(s != nil)
	p.server = s
	p.open = func(ctx context.Context) error { return s.Start(ctx) }
	p.link.Work = work.NewSet()
}

func (p *part) need(given bool) {
	if !given {
		p.faults = append(p.faults, errors.New("was given nil to run"))
	}
}

func (p *part) dependOn(dep Part) {
	switch {
	case dep == nil || dep.node() == nil:
		p.faults = append(p.faults, errors.New("depends on a part that has not been added yet"))
	case dep.node().app != p.app:
		p.faults = append(p.faults, fmt.Errorf("depends on %q, which belongs to another app", dep.Name()))
	case !p.declared[dep.node()]:
		if p.declared == nil {
			p.declared = make(map[*part]bool)
		}
		p.declared[dep.node()] = true
		p.deps = append(p.deps, dep.node())
	}
}

func (p *part) Name() string { return p.name }
func (p *part) node() *part  { return p }

func (p *part) SetHealth(err error) { p.update(func() { p.health = err }) }

// values answers the keys of package link for one part.
type values struct {
	context.Context
	p *part
}

func (v values) Value(key any) any {
	switch key {
	case link.PartKey:
		return &v.p.link
	case link.ControlsKey:
		return &v.p.app.controls
	case link.OwnerKey:
		return v.p
	case link.AppKey:
		return v.p.app
	}
	return nil
}

// partOf returns the part that ctx belongs to, or nil.
func partOf(ctx context.Context) *part {
	p, _ := ctx.Value(link.OwnerKey).(*part)
	return p
}
