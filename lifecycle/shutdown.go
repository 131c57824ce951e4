package lifecycle

import (
	"context"
	"fmt"
	"time"
)

// shutdown is the one run.
func (r *run) shutdown() {
	r.health.stopped() // It waits for whoever began the run, so that the end of readiness is heard first.
	root := r.journal.begin(StepBegan{Phase: PhaseShutdown, Limit: r.plan.total()})
	s := newStopper(r)

	r.preStop(s)
	r.drain(s)
	r.force(s)
	r.closeParts(s.abandoned)

	root.end(Step{})
	r.flush()
}

// preStop keeps serving while balancers catch up. An app that never started has had
// no traffic to move away, and one that was replaced has a successor on its sockets.
func (r *run) preStop(s *stopper) {
	if !r.health.hadTraffic() || r.health.replaced() {
		return
	}
	phase := r.beginPhase(StepBegan{Phase: PhasePreStop, Limit: r.plan.withdraw + r.plan.longestDelay})
	for _, p := range r.graph.parts {
		if a, ok := p.server.(*announcement); ok && p.opened.Load() {
			s.waitFor(a.done)
		}
	}
	began := time.Now()
	for end := began.Add(r.plan.delay); ; {
		delay, cancel := context.WithDeadline(context.Background(), end)
		s.waitFor(delay.Done())
		cancel()
		if end = r.endOfDelay(began); r.hurried.fired() || !end.After(time.Now()) {
			break
		}
	}
	if !r.hurried.fired() {
		r.warnOfLateTraffic(began)
	}
	phase.end(Step{})
}

// endOfDelay returns when the delay should end, by the traffic so far.
func (r *run) endOfDelay(began time.Time) time.Time {
	_, quietSince := r.health.stopped()
	if last, _ := r.traffic.latest(r.graph.parts); last.After(quietSince) {
		quietSince = last
	}
	return began.Add(min(quietSince.Add(r.cfg.quiet).Sub(began), r.plan.longestDelay))
}

func (r *run) warnOfLateTraffic(began time.Time) {
	longest, setting := r.plan.longestDelay, "PreStopDelay or LASTCALL_PRE_STOP_DELAY"
	if r.cfg.quiet > 0 {
		setting = "the maximum of PreStopQuiet or LASTCALL_PRE_STOP_MAX"
	}
	if longest == 0 || time.Since(began) < longest {
		return
	}
	_, movable := r.traffic.latest(r.graph.parts)
	for _, p := range r.graph.parts {
		if at, ok := movable[p]; ok && time.Since(at) <= min(longest/4, time.Second) {
			err := fmt.Errorf("requests were still arriving as the pre-stop delay of %v ended, so it is too short: raise %s", longest, setting)
			r.journal.fail(Failure{Part: p.name, Phase: PhasePreStop, Err: err})
		}
	}
}

// drain gives the parts their turns, until only a cut can bring the stop further.
func (r *run) drain(s *stopper) {
	phase := r.beginPhase(StepBegan{Phase: PhaseDrain, Limit: r.plan.grace})
	phase.end(s.drain())
}

// force cuts the parts that did not drain, and then stops those that they depend on.
func (r *run) force(s *stopper) {
	defer s.release()
	if !s.finished() {
		phase := r.beginPhase(StepBegan{Phase: PhaseForce, Limit: r.plan.force})
		phase.end(s.force())
	}
}
