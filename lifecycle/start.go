package lifecycle

import (
	"context"
	"fmt"
	"time"
)

// startup starts each part as soon as its dependencies are up. It returns when
// all have settled or the app is stopping. Steps that are still running then
// are the drain's to wait for.
func (r *run) startup(ctx context.Context) *starter {
	r.base = ctx
	for _, wrap := range r.wrappers {
		r.base = wrap(r.base)
	}
	r.base = context.WithoutCancel(r.base)
	for _, p := range r.graph.parts {
		p.host.Store(newHost(r.base, p))
	}
	plan, shortened, unfit := r.cfg.plan(r.graph.has(kindAnnouncement))
	r.plan = plan

	began := StepBegan{Phase: PhaseStartup, Limit: r.cfg.start}
	if r.predecessor != nil {
		began.Successor, began.Link = true, r.predecessor.traceParent
	}
	phase, s := r.beginPhase(began), newStarter(r)
	if refusals := r.validate(unfit); len(refusals) > 0 {
		for _, f := range refusals {
			r.journal.fail(f)
		}
		r.health.stop(reasonFailure, refusals[0].located())
	} else {
		for _, warning := range append(r.cfg.misspelt(), shortened...) {
			r.Warn(warning)
		}
		s.launchRoots()
		s.followUntil(func() bool { return len(s.unsettled) == 0 })
	}
	phase.end(Step{})
	if !r.health.stopping.fired() {
		r.health.setPhase(PhaseRun)
	}
	return s
}

// A starter decides when each part starts. Only the run's goroutine uses it.
type starter struct {
	*run
	deadline  time.Time
	news      chan *part     // parts whose start has got somewhere
	missing   map[*part]int  // how many of its dependencies are not up yet
	decided   map[*part]bool // its dependants have been launched or skipped
	unsettled map[*part]bool // the startup phase waits for it
	awaited   int            // unsettled parts that readiness waits for
}

func newStarter(r *run) *starter {
	n := len(r.graph.parts)
	s := &starter{
		run: r, deadline: time.Now().Add(r.cfg.start), news: make(chan *part, newsOfAStart*n),
		missing: make(map[*part]int, n), decided: make(map[*part]bool, n), unsettled: make(map[*part]bool, n),
	}
	for _, p := range r.graph.parts {
		s.missing[p], s.unsettled[p] = len(p.deps), true
		if p.gatesReadiness() {
			s.awaited++
		}
	}
	return s
}

// gatesReadiness includes optional servers: ready means that no port is about
// to be bound.
func (p *part) gatesReadiness() bool { return !p.optional || p.kind == kindServer }

func (s *starter) launchRoots() {
	if s.awaited == 0 {
		s.markStarted()
	}
	for _, p := range s.graph.parts {
		if len(p.deps) == 0 {
			s.launchPart(p)
		}
	}
}

// followUntil acts on news until done returns true or the app is stopping.
func (s *starter) followUntil(done func() bool) {
	for !done() && !s.health.stopping.fired() {
		select {
		case p := <-s.news:
			s.review(p)
		case <-s.health.stopping.Done():
		}
	}
}

func (s *starter) launchPart(p *part) {
	if s.health.stopping.fired() {
		return
	}
	deadline := s.deadline
	if !s.unsettled[p] { // It waited for a part that came up in the background.
		deadline = time.Now().Add(s.cfg.start)
	}
	p.move(stateStarting, nil)
	p.starting = p.begin(PhaseStartup)
	go p.start(deadline, func() { s.news <- p })
}

// review starts the dependants that were waiting for p, skips them, or lets the
// startup phase end without them.
func (s *starter) review(p *part) {
	if s.decided[p] || s.health.stopping.fired() {
		return
	}
	switch now := p.current(); {
	case now.failure != nil && !p.optional:
		return // Its failure is about to stop the app.
	case now.failure != nil:
		s.decided[p] = true
		for _, d := range p.dependants {
			d.setFailure(fmt.Errorf("not started, because %q failed", p.name))
			s.review(d)
		}
	case now.state.usable():
		s.decided[p] = true
		for _, d := range p.dependants {
			if s.missing[d]--; s.missing[d] == 0 {
				s.launchPart(d)
			}
		}
	default: // It is optional, and goes on trying.
		for _, d := range dependantsFirst(p.dependants...) {
			s.settle(d)
		}
	}
	s.settle(p)
}

func (s *starter) settle(p *part) {
	if !s.unsettled[p] {
		return
	}
	delete(s.unsettled, p)
	if p.gatesReadiness() {
		if s.awaited--; s.awaited == 0 {
			s.markStarted()
		}
	}
}

func (s *starter) markStarted() {
	s.hold(PhaseStartup)
	s.health.set(func() { s.health.started = !s.health.stopping.fired() })
	if s.predecessor != nil {
		go s.takeOver()
	}
}
