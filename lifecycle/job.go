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
	"github.com/lastcall/lastcall/internal/warning"
)

// clockCheck is the longest that a job sleeps without looking at the clock, which may have been set.
const clockCheck = time.Minute

// Every adds a job that runs as soon as the app is first ready and then at each interval. So
// each restart runs it, unless it has [Remember] or [SkipFirstRun].
//
// Runs never overlap: one that overruns is followed at once by the next. No run begins after the
// shutdown has; one in progress is waited for with a live context, and cut with the rest. An
// error or panic is a warning, and the app is degraded until a run succeeds. See also
// [RunTimeout], [Jitter], [Thresholds], [WhileHolding] and [App.RunNow].
func (a *App) Every(name string, interval time.Duration, run func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindJob, run != nil, opts)
	if interval <= 0 {
		p.refuse(fmt.Errorf("has the interval %v: want one above zero", interval))
	}
	p.interval = interval
	return a.addJob(p, nil, run)
}

// OnSchedule adds a job like that of [App.Every], which runs at the times that the schedule
// gives, by the wall clock. If the clock is set back by more than five minutes, the schedule
// follows it, and so may repeat a run.
//
// Without [Remember], a run that was missed is not made up. If it fell due while the last was
// still running, that is a warning. If it fell due while the app was not yet ready, was stopping
// or did not hold the job's lease, the app knows nothing of it.
func (a *App) OnSchedule(name string, schedule Schedule, run func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindJob, schedule != nil && run != nil, opts)
	if p.skipFirst {
		p.refuse(errors.New("SkipFirstRun does not apply to a job that has a Schedule"))
	}
	return a.addJob(p, schedule, run)
}

// A job is the [Server] behind [App.Every] and [App.OnSchedule].
type job struct {
	*loop
	part     *part
	run      call.Func
	schedule Schedule          // It is nil for a job that runs at an interval.
	now      func() time.Time  // This reads the clock, which a test can set back.
	requests chan chan<- error // RunNow sends the channel on which it awaits the result of a run.

	// Only the loop's goroutine uses the rest.
	timetable
	results streak
	lastErr error      // The app is degraded for this, which is the failure of the last run.
	overdue *call.Call // This call to the schedule or the store has outlasted its limit.
}

func (a *App) addJob(p *part, schedule Schedule, run call.Func) Part {
	j := &job{part: p, run: run, schedule: schedule, now: time.Now, requests: make(chan chan<- error), results: streak{part: p}}
	j.loop = newLoop(j.live)
	p.serve(j)
	replaceable(p, func(standIn call.Func) { j.run = standIn })
	return a.add(p)
}

// live is a job's whole life: it follows its timetable in each term, until that has no more runs.
func (j *job) live(host *Host) {
	p := j.part
	if !p.health.await(context.Background(), p.health.wasFit) {
		return
	}
	for scope := range host.terms(p.health.stopping) {
		more := j.follow(scope)
		if !p.health.stopping.Fired() {
			j.forgetFailures()
		}
		if !more {
			return
		}
	}
}

// forgetFailures makes a job healthy that will not run for now, since only a run could do so otherwise.
func (j *job) forgetFailures() {
	j.lastErr, j.results = nil, streak{part: j.part}
	j.part.setTrouble(nil)
	if j.part.failures > 0 {
		j.part.SetHealth(nil)
	}
}

// follow runs the job until the shutdown begins or the scope's term ends, and reports whether
// it has more runs.
func (j *job) follow(scope *Host) (more bool) {
	p, over := j.part, latch.Under(scope.life)
	defer over.Fire(nil)
	defer over.Follow(p.health.stopping)()
	// The latch follows the other two on goroutines of its own, and so may lag behind them.
	isOver := func() bool { return over.Fired() || p.health.stopping.Fired() || scope.term.lost() }
	j.beginTerm()
	for !isOver() {
		due, err := j.plan(over)
		switch {
		case isOver():
			return true
		case err != nil:
			p.die(PhaseRun, err)
			return false
		case due.IsZero():
			p.finish()
			return false
		}
		asked, isDue := j.await(over, due)
		switch {
		case asked != nil && isOver():
			asked <- j.whyNotRunning()
		case asked != nil:
			j.runAndTell(scope, time.Time{}, asked)
		case isDue && j.stillOwes(over) && !isOver():
			j.runAndTell(scope, due, nil)
		}
	}
	return true
}

// await waits until a run is due, until RunNow asks for one, until the clock is set back, or until ctx ends.
func (j *job) await(ctx context.Context, due time.Time) (asked chan<- error, isDue bool) {
	p, began, start := j.part, j.now(), due.Add(rand.N(max(j.part.jitter, 1)))
	p.health.update(p, func(c *condition) { c.nextRun = start })
	defer p.health.update(p, func(c *condition) { c.nextRun = time.Time{} })
	j.announceRetry(start)
	for now := began; now.Before(start); now = j.now() {
		if now.Round(0).Before(began.Round(0)) { // Without their monotonic readings, the times follow the wall clock.
			return nil, false
		}
		select {
		case <-time.After(min(start.Sub(now), clockCheck)):
		case asked := <-j.requests:
			return asked, false
		case <-ctx.Done():
			return nil, false
		}
	}
	return nil, true
}

// runAndTell makes one run, and gives its result to every call of RunNow that was waiting as it
// began. Due is zero for a run that was only asked for.
func (j *job) runAndTell(scope *Host, due time.Time, asked chan<- error) {
	waiting := j.takeRequests()
	if asked != nil {
		waiting = append(waiting, asked)
	}
	err := j.runOnce(scope, due)
	for _, result := range waiting {
		result <- err
	}
}

func (j *job) runOnce(scope *Host, due time.Time) error {
	p, task := j.part, &core.Task{Method: "job"}
	ctx, err := beginTask(UntilCut(scope.life), task)
	if err != nil {
		return err
	}
	defer task.End() // The run is recorded first, so that the lease is not released before that.
	began := j.now()
	o := p.callTask(ctx, task, j.run)
	result := o.err
	if result == nil && ctx.Err() != nil { // Many functions return nil when they are told to give up.
		result = context.Cause(ctx)
	}
	p.health.update(p, func(c *condition) { c.lastRun, c.lastRunErr = began, result })
	if !o.hung {
		warnOf(task, warning.New("job failed", o.err))
	}
	if ctx.Err() == nil {
		j.judge(scope, o)
	}
	if err := o.Wait(); o.hung {
		warnOf(task, warning.New("job failed", err))
	}
	j.noteRun(ctx, due, began, result)
	return result
}

// judge turns the outcome of a run into the job's health.
func (j *job) judge(scope *Host, o outcome) {
	p, hasThresholds := j.part, j.part.failures > 0
	j.lastErr = nil
	if o.late || !hasThresholds {
		j.lastErr = o.err
	}
	p.setTrouble(j.lastErr)
	if !hasThresholds {
		return
	}
	j.results.add(o.err)
	// A run that hangs fails again each time that another would have timed out.
	for o.hung && !latch.ClosedWithin(o.Done(), p.timeout) && !p.health.stopping.Fired() && !scope.term.lost() {
		j.results.add(o.err)
	}
}

// consult calls the job's schedule or store. A call that outlasts the limit is reported, and no
// other is made until it has returned.
func (j *job) consult(ctx context.Context, label string, limit time.Duration, f call.Func) error {
	p := j.part
	if j.overdue != nil && !latch.ClosedBefore(j.overdue.Done(), ctx.Done()) {
		return context.Cause(ctx)
	}
	g := p.guard(PhaseRun, limit)
	g.label, g.mark, g.abandons = label, &p.mark, true
	o := g.call(ctx, f)
	if o.hung {
		j.overdue = o.Call
		p.setTrouble(fmt.Errorf("%s: no answer within %v", label, limit))
		if !latch.ClosedBefore(o.Done(), ctx.Done()) {
			return context.Cause(ctx)
		}
		o.err = o.Wait()
		if o.err == nil {
			p.setTrouble(j.lastErr)
		}
	}
	if o.err != nil {
		return fmt.Errorf("%s: %w", label, o.err)
	}
	return nil
}

// persist tries until that succeeds, ctx ends or the error is marked by [Final]. The app is degraded meanwhile.
func (j *job) persist(ctx context.Context, try func() error) error {
	p := j.part
	_, err := call.Retry(ctx, func() (bool, error) { return false, try() }, func(s call.Setback) bool {
		if s.Attempt == 1 && call.Crashed(s.Err) { // Only a warning shows the stack.
			p.health.warn(p.name, warning.New("job's schedule or store panicked", s.Err))
		}
		p.noteSetback(s, true)
		for _, result := range j.takeRequests() {
			result <- s.Err
		}
		return true
	})
	if err == nil {
		p.setTrouble(j.lastErr)
	}
	return err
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
