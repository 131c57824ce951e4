package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// startup starts each part as soon as its dependencies are up. It returns when
// all have settled or the app is stopping. Steps that are still running then
// are the drain's to wait for.
func (a *App) startup(ctx context.Context) {
	phase := a.beginPhase(PhaseStartup)
	for _, p := range a.parts {
		p.life = newLatch(p.link.Attach(ctx))
	}
	if refusals := a.validate(); len(refusals) > 0 {
		for _, f := range refusals {
			a.fail(f)
		}
		a.stop(reasonFailure, refusals[0].located())
	} else {
		if a.cfg.shortened != nil {
			a.fail(Failure{Phase: PhaseStartup, Err: a.cfg.shortened})
		}
		newStarter(a).run()
	}
	phase.end(Step{})
	if !a.stopping.fired() {
		a.setPhase(PhaseRun)
	}
}

type starter struct {
	*App
	unsettled map[*part]int // how many of its dependencies are not up yet
	awaited   int           // unsettled parts that readiness waits for
}

func newStarter(a *App) *starter {
	s := &starter{App: a, unsettled: make(map[*part]int, len(a.parts))}
	for _, p := range a.parts {
		s.unsettled[p] = len(p.deps)
		if p.gatesReadiness() {
			s.awaited++
		}
	}
	return s
}

// gatesReadiness includes optional servers: ready means that no port is about
// to be bound.
func (p *part) gatesReadiness() bool { return !p.optional || p.kind == kindServer }

func (s *starter) run() {
	limit := time.NewTimer(s.cfg.start)
	defer limit.Stop()
	if s.awaited == 0 {
		s.markStarted()
	}
	for _, p := range s.parts {
		if len(p.deps) == 0 {
			s.launchStep(p)
		}
	}
	for len(s.unsettled) > 0 {
		select {
		case p := <-s.settled:
			p.starting = nil
			s.settle(p)
		case <-limit.C:
			s.timeOut()
		case <-s.stopping.Done():
			s.cancelSteps(ErrStopping)
			return
		}
	}
}

func (s *starter) launchStep(p *part) {
	if s.stopping.fired() {
		return
	}
	p.update(func() { p.state = stateStarting })
	step := s.begin(PhaseStartup, p.name)
	p.starting = step
	go func() {
		err := step.protect(p.life, p.open)
		if err != nil && p.server != nil && !p.isOpened() {
			p.cancelFollowUps()
		}
		p.finishStart(step, err)
	}()
}

// cancelFollowUps ends the work that a start left behind when it failed, since that
// part gets no drain.
func (p *part) cancelFollowUps() {
	_ = p.cutOutOfTurn() // The start's own error is the one to report.
	ctx, cancel := context.WithTimeout(context.Background(), p.app.cfg.force)
	defer cancel()
	if !p.link.Work.Wait(ctx) {
		p.app.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: fmt.Errorf("follow-up work: %w", ErrAbandoned)})
	}
}

// settle starts the dependants that were waiting for p, or skips them.
func (s *starter) settle(p *part) {
	if _, ok := s.unsettled[p]; !ok || s.stopping.fired() {
		return
	}
	delete(s.unsettled, p)
	s.mu.Lock()
	up := p.opened && p.failure == nil
	s.mu.Unlock()
	if !up && !p.optional {
		return // Its failure is about to stop the app.
	}
	for _, d := range p.dependants {
		if _, waiting := s.unsettled[d]; !waiting {
			continue
		}
		if !up {
			d.setFailure(fmt.Errorf("not started, because %q failed", p.name))
			s.settle(d)
		} else if s.unsettled[d]--; s.unsettled[d] == 0 {
			s.launchStep(d)
		}
	}
	if p.gatesReadiness() {
		if s.awaited--; s.awaited == 0 {
			s.markStarted()
		}
	}
}

func (s *starter) markStarted() {
	s.hold(PhaseStartup)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.started = !s.stopping.fired()
	s.statusChanged()
}

// timeOut fails the parts that have not started. It blames those that were
// running, and the rest only if none of those was.
func (s *starter) timeOut() {
	err := fmt.Errorf("did not start within %v: %w", s.cfg.start, context.DeadlineExceeded)
	late := s.cancelSteps(err)
	for _, p := range late {
		p.die(PhaseStartup, err)
	}
	for _, p := range s.parts {
		if _, waiting := s.unsettled[p]; waiting && p.starting == nil && len(late) == 0 {
			p.die(PhaseStartup, err)
			late = append(late, p)
		}
	}
	for _, p := range late {
		s.settle(p)
	}
}

// cancelSteps cancels the steps that have not returned, and lists their parts.
func (s *starter) cancelSteps(cause error) (cancelled []*part) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.parts {
		if p.state == stateStarting && !p.life.fired() {
			p.life.fire(cause)
			cancelled = append(cancelled, p)
		}
	}
	return cancelled
}

// finishStart runs on the step's goroutine, possibly long after the run.
func (p *part) finishStart(step *step, err error) {
	var orphaned, cancelled, rollingBack bool
	p.update(func() {
		orphaned, cancelled = p.orphaned, p.life.fired() || p.app.stopping.fired()
		rollingBack = p.app.record.reason == reasonFailure
		if p.state = stateStopped; err == nil {
			p.state, p.opened = stateUp, true
		}
	})
	if err != nil {
		p.life.fire(ErrStopping)
	}
	switch {
	case err == nil:
	case !cancelled:
		p.die(PhaseStartup, err)
	case errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(p.life)):
		err = nil
	default:
		// Drivers wrap a cancellation in errors of their own, so this must not
		// turn a plain stop into a failure.
		p.app.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: err, Fatal: rollingBack && !p.optional})
	}
	step.end(Step{Err: err, addr: p.link.Server().Addr})
	p.app.settled <- p
	if orphaned {
		p.closeOrphan()
	}
}

// die records the part's first failure, and stops the app if it is required.
func (p *part) die(phase Phase, err error) {
	if !p.setFailure(err) {
		return
	}
	f := Failure{Part: p.name, Phase: phase, Err: err, Fatal: !p.optional}
	p.app.fail(f)
	if f.Fatal {
		p.app.stop(reasonFailure, f.located())
	}
}

func (p *part) setFailure(err error) (first bool) {
	p.update(func() {
		if first = p.failure == nil; first {
			p.failure = err
		}
	})
	return first
}
