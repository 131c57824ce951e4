package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Check adds a health check, as a part of its own. It runs in the background from
// when its dependencies are up until the run begins, so probes cost nothing: see
// [CheckTiming] and [Timing]. Runs never overlap, and one that hangs or panics has
// failed.
//
// The app is not ready until the check has passed, nor while it fails. If it is
// [Optional], its failure only makes the app degraded. See also [Thresholds] and
// [Liveness].
func (a *App) Check(name string, check func(context.Context) error, opts ...PartOption) Part {
	p := newPart(a, name, kindCheck, opts)
	p.need(check != nil)
	p.pushed = errUnchecked
	p.serve(newLoop(func(ctx context.Context, host *Host) {
		results := &streak{part: p}
		for stopping := a.health.stopping; !stopping.fired(); sleep(stopping, p.checkInterval()) {
			p.checkOnce(ctx, host, check, results)
		}
	}))
	a.graph.add(p)
	return p
}

func (p *part) checkInterval() time.Duration { return cmp.Or(p.interval, p.app.cfg.checkInterval) }

// checkOnce returns when the check has, unless it is overdue and the app is
// stopping: a hung check must not use up the grace period.
func (p *part) checkOnce(ctx context.Context, host *Host, check func(context.Context) error, results *streak) {
	stopping, timeout := p.app.health.stopping, cmp.Or(p.timeout, p.app.cfg.checkTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(stopping, cancel)()
	marker := new(Task)
	c := spawn(ctx, marker, check)

	// A run that hangs fails again each time that another would have timed out.
	for limit := timeout; ; limit = p.checkInterval() + timeout {
		interrupt := host.cut.Done()
		if limit > timeout {
			interrupt = stopping.Done()
		}
		select {
		case <-c.done:
			if limit == timeout {
				results.add(c.err)
			}
			return
		case <-time.After(limit):
			results.add(fmt.Errorf("no answer within %v: %w", timeout, context.DeadlineExceeded))
			continue
		case <-interrupt:
		}
		if !closedWithin(c.done, min(shortestTurn, p.app.cfg.force/2)) {
			p.app.journal.fail(Failure{Part: p.name, Phase: PhaseDrain, Err: ErrAbandoned, Stack: p.app.journal.stacks.of(marker)})
		}
		return
	}
}

// A streak turns the results of a check or job into its part's health.
type streak struct {
	part                *part
	failures, successes int
}

func (s *streak) add(err error) {
	if s.part.app.health.stopping.fired() {
		return // The result may only be an echo of the stop.
	}
	if err != nil {
		s.failures, s.successes = s.failures+1, 0
	} else {
		s.failures, s.successes = 0, s.successes+1
	}
	if s.failures >= max(s.part.failures, 1) || s.successes >= max(s.part.successes, 1) {
		s.part.SetHealth(err)
	}
}
