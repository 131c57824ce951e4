package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

type kind string

const (
	kindServer       kind = "server"
	kindResource     kind = "resource"
	kindWorker       kind = "worker"
	kindJob          kind = "job"
	kindCheck        kind = "check"
	kindAnnouncement kind = "announcement"
	kindReload       kind = "reload"
)

// A part is one node of the graph.
type part struct {
	app  *App
	name string
	kind kind
	policy
	faults []error // in how it was added

	deps, dependants []*part
	declared         map[*part]bool        // deps, as a set
	readers          func() map[*part]bool // all that depend on it, however remotely

	open, close func(context.Context) error
	server      Server // nil for a resource

	host        atomic.Pointer[Host] // of its latest attempt to start; nil before the launch
	opened      atomic.Bool          // it has been up, so it must be stopped and closed
	starting    *step
	startIsOver chan struct{}

	condition // guarded by health.mu
}

func newPart(app *App, name string, k kind, opts []PartOption) *part {
	p := &part{app: app, name: name, kind: k, startIsOver: make(chan struct{})}
	p.readers = sync.OnceValue(func() map[*part]bool {
		readers := make(map[*part]bool)
		for _, d := range dependantsFirst(p.dependants...) {
			readers[d] = true
		}
		return readers
	})
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(p)
		}
	}
	return p
}

func (p *part) serve(s Server) {
	p.need(s != nil)
	p.server = s
	p.open = func(ctx context.Context) error { return s.Start(ctx) }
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

func (p *part) SetHealth(err error) { p.app.health.update(p, func() { p.pushed = err }) }

// die records the part's first failure, and stops the app if it is required.
func (p *part) die(phase Phase, err error) {
	if !p.setFailure(err) {
		return
	}
	f := Failure{Part: p.name, Phase: phase, Err: err, Fatal: !p.optional}
	p.app.journal.fail(f)
	if f.Fatal {
		p.app.health.stop(reasonFailure, f.located())
	}
}

func (p *part) setFailure(err error) (first bool) {
	p.app.health.update(p, func() {
		if first = p.failure == nil; first {
			p.failure = err
		}
	})
	return first
}
