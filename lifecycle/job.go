package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/latch"
)

// clockCheck is the longest that a job sleeps without looking at the clock, which may have been set.
const clockCheck = time.Minute

// Every adds a job that runs as soon as the app is first ready and then at each
// interval. Runs never overlap: one that overruns is followed at once by the
// next. No run begins after the shutdown has; one in progress is waited for with
// a live context, and cut with the rest. An error or panic is a warning, and the
// schedule goes on. See also [RunTimeout], [SkipFirstRun], [Jitter], [Thresholds] and [WhileHolding].
func (a *App) Every(name string, interval time.Duration, run func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindJob, run != nil, opts)
	if interval <= 0 {
		p.refuse(fmt.Errorf("has the interval %v: want one above zero", interval))
	}
	return a.addJob(p, run, func(last time.Time) (time.Time, error) {
		switch {
		case !last.IsZero():
			return last.Add(max(interval, time.Since(last).Truncate(interval))), nil // Runs that were missed count as one.
		case p.skipFirst:
			return time.Now().Add(interval), nil
		}
		return time.Now(), nil
	})
}

// A Schedule gives the times at which a job runs. Cron libraries provide these.
type Schedule interface {
	// Next returns the first time that is later than after, or the zero time if there is
	// none. It must not block.
	Next(after time.Time) time.Time
}

// OnSchedule adds a job like that of [App.Every], which runs at the times that the schedule
// gives, by the wall clock.
//
// A run that was missed is not made up. If it fell due while the last was still running,
// that is a warning. If it fell due while the app was not yet ready, was stopping or did not
// hold the job's lease, the app knows nothing of it. So write each run to do all that is due.
func (a *App) OnSchedule(name string, schedule Schedule, run func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindJob, schedule != nil && run != nil, opts)
	if p.skipFirst {
		p.refuse(errors.New("SkipFirstRun does not apply to a job that has a Schedule"))
	}
	next := func(after time.Time) (time.Time, error) {
		g := guard{journal: p.journal, part: p.name, phase: PhaseRun, label: "Schedule"}
		due, err := ask(g, func() time.Time { return schedule.Next(after) })
		if err == nil && !due.IsZero() && !due.After(after) {
			err = fmt.Errorf("its schedule gave %v, which is not after %v", due, after)
		}
		return due, err
	}
	return a.addJob(p, run, func(last time.Time) (time.Time, error) {
		now := time.Now().Round(0) // Without its monotonic reading, the time follows the wall clock.
		if last.IsZero() {
			return next(now)
		}
		due, err := next(last)
		if err != nil || due.IsZero() || !due.Before(now) {
			return due, err
		}
		p.health.warn(p.name, fmt.Errorf("missed the run that was due at %s, since the one before it had not ended", due.Format(time.RFC3339)))
		return next(now)
	})
}

// A job is what the [Server] behind [App.Every] and [App.OnSchedule] runs.
type job struct {
	part *part
	run  call.Func
	// next returns when the run after the one due at last is due, or the zero time if there is
	// none. For the first run, last is zero.
	next    func(last time.Time) (time.Time, error)
	results streak
}

func (a *App) addJob(p *part, run call.Func, next func(time.Time) (time.Time, error)) Part {
	j := &job{part: p, run: run, next: next, results: streak{part: p}}
	p.serve(newLoop(j.live))
	replaceable(p, func(standIn call.Func) { j.run = standIn })
	return a.add(p)
}

func (j *job) live(host *Host) {
	h := j.part.health
	if !h.await(context.Background(), h.wasReady) {
		return
	}
	for scope := range host.terms(h.stopping) {
		if !j.followSchedule(scope) {
			return
		}
	}
}

// followSchedule runs the job until the shutdown begins or the scope's term ends, and reports
// whether the schedule has more runs.
func (j *job) followSchedule(scope *Host) (more bool) {
	p, over := j.part, latch.Under(scope.life)
	defer over.Fire(nil)
	defer over.Follow(p.health.stopping)()
	goesOn := func() bool { return !over.Fired() && !p.health.stopping.Fired() && !scope.term.lost() }
	for due := (time.Time{}); goesOn(); {
		var err error
		if due, err = j.next(due); err != nil {
			p.die(p.health.now().phase, err)
			return false
		} else if due.IsZero() {
			p.finish()
			return false
		}
		start := due.Add(rand.N(max(p.jitter, 1)))
		p.health.update(p, func(c *condition) { c.nextRun = start })
		for time.Until(start) > 0 && goesOn() {
			latch.Sleep(over, min(time.Until(start), clockCheck))
		}
		p.health.update(p, func(c *condition) { c.nextRun = time.Time{} })
		if goesOn() {
			j.runOnce(scope)
		}
	}
	return true
}

func (j *job) runOnce(scope *Host) {
	p, task := j.part, &core.Task{Method: "job"}
	ctx, err := beginTask(UntilCut(scope.life), task)
	if err != nil {
		return
	}
	defer task.End()
	began := time.Now()
	o := p.callTask(ctx, task, j.run)
	p.health.update(p, func(c *condition) { c.lastRun, c.lastRunErr = began, o.err })
	if !o.hung {
		warnOf(task, o.err)
	}
	if p.failures > 0 && !o.late {
		p.setTrouble(nil)
	} else {
		p.setTrouble(o.err)
	}
	if p.failures > 0 && !scope.term.lost() {
		j.results.add(o.err)
		// A run that hangs fails again each time that another would have timed out.
		for o.hung && !latch.ClosedWithin(o.Done(), p.timeout) && !p.health.stopping.Fired() {
			j.results.add(o.err)
		}
	}
	if err := o.Wait(); o.hung {
		warnOf(task, err)
	}
}

// callTask calls f as the task, within the part's [RunTimeout] if it has one.
func (p *part) callTask(ctx context.Context, task *core.Task, f call.Func) outcome {
	if p.timeout == 0 {
		running := call.Start(ctx, &task.Mark, f)
		return outcome{Call: running, err: running.Wait()}
	}
	g := p.guard(PhaseRun, p.timeout)
	g.mark, g.cause = &task.Mark, fmt.Errorf("did not finish within %v: %w", p.timeout, context.DeadlineExceeded)
	o := g.call(ctx, f)
	if o.late && o.err == nil {
		o.err = g.cause
	}
	return o
}
