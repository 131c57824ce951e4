package lifecycle

import (
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
)

// admissionLimit is how long one slow StopAdmitting holds back the other servers.
const admissionLimit = 250 * time.Millisecond

// A stopper gives the parts their turns to stop. A part has finished when it has returned or been
// abandoned, in every phase alike. Only the coordinator's goroutine uses it.
type stopper struct {
	stopOrder
	parts    []*part
	health   *health
	draining latch.Latch // It fires when the first servers have closed admission.
	budget   *budget
	phase    Phase

	abandoned map[*part]bool // The starts of these parts never returned.

	reports chan report
	busy    int     // So many goroutines have yet to report.
	overdue []*turn // Only a cut can end these turns.
	totals  Step
}

// A report says that a goroutine of the stopper's has done all that it can for a part.
type report struct {
	part   *part
	turn   *turn // It is nil if the goroutine waited for the part's start.
	done   bool
	counts Step
}

func newStopper(parts []*part, h *health, draining latch.Latch, b *budget) *stopper {
	s := &stopper{
		parts: parts, health: h, draining: draining, budget: b, phase: PhasePreStop, reports: make(chan report, len(parts)),
		abandoned: make(map[*part]bool),
	}
	s.begin(parts, s.consider)
	return s
}

// consider queues a part that no dependant holds back.
func (s *stopper) consider(p *part) {
	switch {
	case p.condition().state == stateStarting:
		s.awaitStart(p)
	case p.server == nil || !p.opened.Load():
		s.finish(p)
	default:
		s.queue(p, s.health.now().replaced())
	}
}

// waitFor stops the parts that need not wait for the drain, until done is closed or a second signal comes.
func (s *stopper) waitFor(done <-chan struct{}) {
	for {
		s.beginTurns()
		select {
		case r := <-s.reports:
			s.receive(r)
		case <-done:
			return
		case <-s.health.hurried.Done():
			return
		}
	}
}

func (s *stopper) drain() Step {
	s.phase = PhaseDrain
	s.budget.beginGrace()
	s.advance()
	s.draining.Fire(ErrStopping)
	return s.totals
}

func (s *stopper) force() Step {
	s.phase, s.totals = PhaseForce, Step{}
	s.budget.shareForce(s.parts, s.blockers)
	s.advance()
	return s.totals
}

// advance hands out turns, and in the force phase cuts, until it can do no more.
func (s *stopper) advance() {
	workersDue := s.budget.workersDue.Done()
	for {
		if s.phase == PhaseForce {
			s.beginCuts()
		}
		// Past the grace period, further turns must not delay a cut that is due.
		if len(s.overdue) == 0 || !s.budget.graceOver.Fired() {
			s.beginTurns()
		}
		if s.busy == 0 {
			return
		}
		select {
		case r := <-s.reports:
			s.receive(r)
		case <-workersDue:
			workersDue = nil
			s.warnOfUnfedWork()
		}
	}
}

// warnOfUnfedWork names the workers that are about to stop while requests are still running.
func (s *stopper) warnOfUnfedWork() {
	running := 0
	for p := range s.feeders {
		n, _ := p.host.Load().tasks.Counts()
		running += n
	}
	for _, p := range s.dueWorkers {
		if running > 0 && !p.condition().finished {
			err := fmt.Errorf("told to stop before the servers had drained, since the grace period is ending: it will miss any work from requests and jobs (%d still running)", running)
			s.health.warn(p.name, warning.New("worker stopped before the servers", err))
		}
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
		s.budget.shareForce(s.parts, s.blockers)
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
	if !p.last {
		s.early[p] = true // A resource counts only now, since until now it may have waited for a StopLast part.
	}
	limit := s.budget.limitFor(p, false)
	go func() {
		s.reports <- report{part: p, done: limit.wait(p.startIsOver) || !p.abandonStart()}
	}()
}

// beginTurns begins the turns that are due. Admission closes on all of them before any
// is told to drain.
func (s *stopper) beginTurns() {
	batch := s.next(s.phase != PhasePreStop, s.budget.workersDue.Fired())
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
	if len(turns) > 0 || s.phase != PhasePreStop && !s.draining.Fired() {
		go s.tellToDrain(turns, patience, s.phase != PhasePreStop)
	}
}

func (s *stopper) tellToDrain(turns []*turn, patience time.Duration, inDrain bool) {
	deadline := time.Now().Add(patience)
	for _, t := range turns {
		latch.ClosedWithin(t.admissionClosed, time.Until(deadline))
	}
	if inDrain {
		s.draining.Fire(ErrStopping)
	}
	for _, t := range turns {
		t.host.beginDraining(t.streamPace())
	}
}

// beginCuts lists all the work before it cuts any. Cutting a backend also ends the requests
// of a gateway that has not declared that it depends on that backend.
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
