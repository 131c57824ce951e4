package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/known"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
)

// shutdown takes the app through the phases of its one shutdown.
func (c *coordinator) shutdown() {
	plan, hold := c.plan, time.Duration(0)
	// Taking health's lock also waits for whoever began the shutdown, so that observers hear
	// of the end of readiness first.
	if c.health.now().replaced() {
		hold = plan.Grace / 10 * 9
	}
	root := c.journal.begin(StepBegan{Phase: PhaseShutdown, Limit: hold + plan.Total()})
	plan.Grace = max(plan.Grace-c.spent-c.awaitTakeOver(plan.Grace/2), 0)
	s := newStopper(c.graph.parts, c.health, c.draining, newBudget(plan, hold, c.health))

	if unused := c.preStop(s); plan.GraceGrows {
		s.budget.plan.Grace += unused
	}
	c.drain(s)
	c.force(s)
	c.checkFinished()
	c.close(s.abandoned, s.budget.spare())

	root.end(Step{})
	c.flush()
}

// preStop keeps serving while balancers catch up, and returns how much of the longest delay it
// has left unused. An app that never started has had no traffic to move away, and one that was
// replaced has a successor on its sockets.
func (c *coordinator) preStop(s *stopper) (unused time.Duration) {
	if now := c.health.now(); !now.hadTraffic() || now.replaced() {
		return 0
	}
	defer c.beginPhase(StepBegan{Phase: PhasePreStop, Limit: c.plan.PreStop()})(Step{})
	for _, a := range c.graph.announcements {
		if a.part.opened.Load() {
			s.waitFor(a.done)
		}
	}
	if c.hasNoBalancer() {
		return 0
	}
	began := time.Now()
	for end := began.Add(c.plan.Delay); ; {
		delay, cancel := context.WithDeadline(context.Background(), end)
		s.waitFor(delay.Done())
		cancel()
		if c.health.hurried.Fired() {
			return 0
		}
		end = c.endOfDelay(began)
		if !end.After(time.Now()) {
			c.warnOfLateTraffic(began)
			return max(c.plan.LongestDelay-time.Since(began), 0)
		}
	}
}

// hasNoBalancer is true of a program that runs once and has at most an admin port. It is also
// true of a test that runs in a pod, unless that asks for a delay or stops the app by a real signal.
func (c *coordinator) hasNoBalancer() bool {
	if c.graph.has(kindOnce) && !c.plan.Needs.Delay {
		return true
	}
	if !c.plan.DefaultDelay || !testing.Testing() || c.health.now().reason == reasonSignal {
		return false
	}
	return !known.FromSignal(context.Cause(c.health.stopping))
}

// endOfDelay returns when the delay should end, by the traffic so far.
func (c *coordinator) endOfDelay(began time.Time) time.Time {
	quietSince := c.health.now().stoppedAt
	if last, _ := c.traffic.latest(c.graph.parts); last.After(quietSince) {
		quietSince = last
	}
	return began.Add(min(quietSince.Add(c.plan.Quiet).Sub(began), c.plan.LongestDelay))
}

func (c *coordinator) warnOfLateTraffic(began time.Time) {
	longest, setting := c.plan.LongestDelay, "PreStopDelay or LASTCALL_PRE_STOP_DELAY"
	if c.plan.DefaultDelay && c.plan.Quiet > 0 {
		setting = "LASTCALL_PRE_STOP_MAX, and the platform's limit with it"
	} else if c.plan.Quiet > 0 {
		setting = "the maximum of PreStopQuiet or LASTCALL_PRE_STOP_MAX"
	}
	if longest == 0 || time.Since(began) < longest {
		return
	}
	_, movable := c.traffic.latest(c.graph.parts)
	for _, p := range c.graph.parts {
		if at, ok := movable[p]; ok && time.Since(at) <= min(longest/4, time.Second) {
			err := fmt.Errorf("requests were still arriving as the pre-stop delay of %v ended, so it is too short: raise %s", longest, setting)
			c.health.warn(p.name, warning.New("pre-stop delay too short", err))
		}
	}
}

// drain gives the parts their turns, until every remaining part has failed, has timed out,
// or waits for one that has.
func (c *coordinator) drain(s *stopper) {
	end := c.beginPhase(StepBegan{Phase: PhaseDrain, Limit: s.budget.hold + s.budget.plan.Grace})
	end(s.drain())
}

// force cuts the parts that did not drain, and then stops those that they depend on.
func (c *coordinator) force(s *stopper) {
	defer s.budget.release()
	if !s.finished() {
		end := c.beginPhase(StepBegan{Phase: PhaseForce, Limit: c.plan.Force})
		end(s.force())
	}
}

// checkFinished keeps a task that never ran, or never returned, from passing for a success.
func (c *coordinator) checkFinished() {
	for _, p := range c.graph.parts {
		if p.traits.mustFinish && !p.condition().finished {
			p.die(PhaseRun, errors.New("the app stopped before this had finished"))
		}
	}
}

// flush hands out the report, waits for the observers, and makes the report final.
func (c *coordinator) flush() {
	c.health.setPhase(PhaseFlush)
	if dropped := c.journal.dropped(); dropped > 0 {
		c.health.warn("", warning.New("events dropped", fmt.Errorf("the log or an observer fell far behind, and missed %d events", dropped)))
	}
	now := c.health.now()
	lastRequest, _ := c.traffic.latest(c.graph.parts)
	c.journal.amend(func(r *Report) {
		r.Reason, r.Cause, r.LastRequest = now.reason, context.Cause(c.health.stopping), lastRequest
		r.neverStarted = !now.started
	})
	c.journal.emit(c.journal.report())

	// Each stage leaves the next a twentieth of the limit, for saying that the rest was not enough.
	deadline, margin := time.Now().Add(c.plan.Flush), c.plan.Flush/20
	logBy := deadline
	if len(c.flushHooks) > 0 {
		logBy = deadline.Add(-6 * margin)
	}
	c.awaitObservers(false, logBy.Add(-margin))
	c.hold(PhaseFlush)
	c.awaitObservers(true, logBy)
	c.runFlushHooks(deadline, margin)

	c.report = c.journal.report()
	c.health.set(func(s *appState) { s.ended = true })
}

func (c *coordinator) awaitObservers(builtIn bool, deadline time.Time) {
	if late := c.journal.endDelivery(builtIn, deadline); late > 0 && c.plan.Flush > 0 {
		c.health.warn("", fmt.Errorf("%d of the observers did not finish within %v: %w", late, c.plan.Flush, context.DeadlineExceeded))
	}
}

func (c *coordinator) runFlushHooks(deadline time.Time, margin time.Duration) {
	g := guard{journal: c.journal, phase: PhaseFlush, label: "OnFlush", limit: time.Until(deadline) - margin, abandons: true}
	var hooks sync.WaitGroup
	for _, hook := range c.flushHooks {
		hooks.Go(func() {
			if err := g.run(c.base, hook); err != nil {
				latch.ClosedWithin(c.log.reportLate(g.failure(err, "")).Done(), time.Until(deadline))
			}
		})
	}
	hooks.Wait()
}
