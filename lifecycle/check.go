package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
)

// Check adds a health check, as a part of its own. It runs in the background from
// when its dependencies are up until the shutdown begins, so probes cost nothing: see
// [CheckTiming] and [Timing]. Runs never overlap, and one that hangs or panics has
// failed.
//
// The app is not ready until the check has passed, nor while it fails. If it is
// [Optional], its failure only makes the app degraded. See also [Thresholds] and
// [Liveness].
func (a *App) Check(name string, check func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindCheck, check != nil, opts)
	replaceable(p, func(standIn call.Func) { check = standIn })
	p.interval, p.timeout = cmp.Or(p.interval, p.limits.CheckInterval), cmp.Or(p.timeout, p.limits.CheckTimeout)
	p.serve(newLoop(func(host *Host) {
		results, life := &streak{part: p}, latch.Under(host.life)
		defer context.AfterFunc(p.health.stopping, func() { life.Fire(ErrStopping) })()
		for ; !p.health.stopping.Fired(); latch.Sleep(life, p.interval) {
			p.checkOnce(life, check, results)
		}
	}))
	return a.add(p)
}

// checkOnce returns when the check has, unless it is overdue and the app is
// stopping: a hung check must not use up the grace period.
func (p *part) checkOnce(ctx context.Context, check call.Func, results *streak) {
	g := p.guard(PhaseRun, p.timeout)
	g.mark, g.silent = &p.mark, true // The part's health says that it hangs.
	g.cause = fmt.Errorf("no answer within %v: %w", p.timeout, context.DeadlineExceeded)
	o := g.call(ctx, check)
	if o.hung || o.late && o.err == nil {
		o.err = g.cause
	}
	// A run that hangs fails again each time that another would have timed out.
	for results.add(o.err); o.hung; results.add(o.err) {
		select {
		case <-time.After(p.interval + p.timeout):
			continue
		case <-o.Done():
		case <-ctx.Done():
			if !o.Await(ctx, min(shortestTurn, p.limits.Force/2)) {
				p.journal.fail(Failure{Part: p.name, Phase: PhaseDrain, Err: ErrAbandoned, Stack: p.journal.stacks.Of(&p.mark)})
			}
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
	p := s.part
	if p.health.stopping.Fired() { // An error may now be only an echo of the stop.
		if call.Crashed(err) && p.traits.unproven {
			p.health.warn(p.name, warning.New("check panicked", err))
		}
		return
	}
	if err != nil {
		s.failures, s.successes = s.failures+1, 0
	} else {
		s.failures, s.successes = 0, s.successes+1
	}
	if s.failures >= max(p.failures, 1) || s.successes >= max(p.successes, 1) {
		p.SetHealth(err)
	}
}
