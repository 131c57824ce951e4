package lifecycle

import (
	"context"
	"slices"
	"time"
)

// A stopper decides whose turn it is to stop. A part's turn comes when all that depend
// on it, however remotely, have returned or been abandoned, in every phase alike. Only the
// run's goroutine uses it.
type stopper struct {
	*run
	budget budget
	phase  Phase

	blockers  map[*part]int  // unfinished parts, and how many dependants each waits for
	early     map[*part]bool // unfinished parts that those that stop last wait for
	abandoned map[*part]bool // parts whose start never returned

	// These parts wait for no dependant. Servers wait for the drain, and the last for the early.
	due, dueServers, dueLast []*part

	reports chan report
	busy    int     // goroutines that have yet to report
	overdue []*turn // turns that only a cut can end
	totals  Step
}

// A report says that a goroutine of the stopper's has done all that it can for a part.
type report struct {
	part   *part
	turn   *turn // nil if it waited for the part's start
	done   bool
	counts Step
}

func newStopper(r *run) *stopper {
	parts := r.graph.parts
	s := &stopper{
		run: r, budget: newBudget(r.plan), phase: PhasePreStop, reports: make(chan report, len(parts)),
		blockers: make(map[*part]int, len(parts)), early: make(map[*part]bool), abandoned: make(map[*part]bool),
	}
	for _, p := range parts {
		s.blockers[p] = 0
		for _, dep := range p.outlivedBy() {
			s.blockers[dep]++
		}
		if !p.last && (p.server != nil || p.current().state.starting()) {
			s.early[p] = true
		}
	}
	for _, p := range slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return s.blockers[p] > 0 }) {
		s.consider(p)
	}
	return s
}

// outlivedBy lists the parts whose turn waits for p. A check holds nothing back.
func (p *part) outlivedBy() []*part {
	if p.kind == kindCheck {
		return nil
	}
	return p.deps
}

// consider queues a part that no dependant holds back.
func (s *stopper) consider(p *part) {
	switch {
	case p.current().state.starting():
		s.awaitStart(p)
	case p.server == nil || !p.opened.Load():
		s.finish(p)
	case p.last && (p.kind != kindServer || !s.health.replaced()): // A successor answers the probes.
		s.dueLast = append(s.dueLast, p)
	case p.kind == kindServer:
		s.dueServers = append(s.dueServers, p)
	default:
		s.due = append(s.due, p)
	}
}

func (s *stopper) finish(p *part) {
	delete(s.blockers, p)
	delete(s.early, p)
	for _, dep := range p.outlivedBy() {
		if n, unfinished := s.blockers[dep]; unfinished {
			if s.blockers[dep] = n - 1; n == 1 {
				s.consider(dep)
			}
		}
	}
}

func (s *stopper) finished() bool { return len(s.blockers) == 0 }

// waitFor stops workers and jobs until done is closed or the run is hurried.
func (s *stopper) waitFor(done <-chan struct{}) {
	for {
		s.beginTurns()
		select {
		case r := <-s.reports:
			s.receive(r)
		case <-done:
			return
		case <-s.hurried.Done():
			return
		}
	}
}

func (s *stopper) drain() Step {
	s.phase = PhaseDrain
	s.budget.beginGrace(s.hurried)
	s.advance()
	s.draining.fire(ErrStopping)
	return s.totals
}

func (s *stopper) force() Step {
	s.phase, s.totals = PhaseForce, Step{}
	s.budget.shareForce(s.graph.parts, s.blockers)
	s.advance()
	return Step{Cut: s.totals.Cut, Lost: s.totals.Lost, Drained: s.totals.Drained}
}

func (s *stopper) release() { s.budget.graceOver.fire(nil) }

// advance hands out turns, and in the force phase cuts, until it can do no more.
func (s *stopper) advance() {
	for {
		if s.phase == PhaseForce {
			s.beginCuts()
		}
		// Past the grace period, further turns must not delay a cut that is due.
		if len(s.overdue) == 0 || !s.budget.graceOver.fired() {
			s.beginTurns()
		}
		if s.busy == 0 {
			return
		}
		s.receive(<-s.reports)
	}
}

func (s *stopper) receive(r report) {
	s.busy--
	s.totals.Drained += r.counts.Drained
	s.totals.Cut += r.counts.Cut
	s.totals.Lost += r.counts.Lost
	switch {
	case r.turn == nil && r.done:
		s.consider(r.part)
	case r.turn == nil:
		s.abandoned[r.part] = true
		s.budget.shareForce(s.graph.parts, s.blockers)
		s.finish(r.part)
	case r.done:
		s.finish(r.part)
	default:
		s.overdue = append(s.overdue, r.turn)
	}
}

// awaitStart gives a start that was cancelled the grace period to return.
func (s *stopper) awaitStart(p *part) {
	s.busy++
	limit := s.budget.limitFor(p, false)
	go func() {
		if limit.wait(p.startIsOver) {
			s.reports <- report{part: p, done: true}
			return
		}
		_, abandoned := p.move(stateAbandoned, nil)
		if abandoned {
			p.starting.abandon(!p.optional)
		}
		s.reports <- report{part: p, done: !abandoned}
	}()
}

// beginTurns begins the turns that are due. Admission closes on all of them before any
// is told to drain.
func (s *stopper) beginTurns() {
	batch := s.due
	s.due = nil
	if s.phase != PhasePreStop {
		batch, s.dueServers = append(batch, s.dueServers...), nil
		if len(s.early) == 0 {
			batch, s.dueLast = append(batch, s.dueLast...), nil
		}
	}
	turns := make([]*turn, len(batch))
	patience := admissionLimit
	for i, p := range batch {
		t := p.beginTurn(s.budget.limitFor(p, p.last))
		turns[i], patience = t, min(patience, t.limit.patience())
		s.busy++
		go func() {
			done, counts := t.drain()
			s.reports <- report{p, t, done, counts}
		}()
	}
	if len(turns) > 0 || s.phase != PhasePreStop && !s.draining.fired() {
		go s.tellToDrain(turns, patience, s.phase != PhasePreStop)
	}
}

// admissionLimit is how long one slow StopAdmitting holds back the others.
const admissionLimit = 250 * time.Millisecond

func (s *stopper) tellToDrain(turns []*turn, patience time.Duration, inDrain bool) {
	limit, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, t := range turns {
		closedBefore(t.admissionClosed, limit.Done())
	}
	if inDrain {
		s.draining.fire(ErrStopping)
	}
	for _, t := range turns {
		t.host.beginDraining()
	}
}

// beginCuts lists all the work first, since cutting a backend also ends the requests of
// a gateway that does not say that it depends on it.
func (s *stopper) beginCuts() {
	cuts := make([]*cut, len(s.overdue))
	for i, t := range s.overdue {
		cuts[i] = t.listWork()
	}
	for i, t := range s.overdue {
		s.busy++
		deadline := s.budget.cutBy(t)
		go func() { s.reports <- report{t.part, t, true, t.cut(cuts[i], deadline)} }()
	}
	s.overdue = nil
}
