package lifecycle

import (
	"context"
	"fmt"
	"time"
)

// OnFlush adds a function that runs after the app's last line of log, such as the flush
// of a buffered logger. These functions run side by side, and are left at least a fifth
// of the flush limit. An error is a warning.
func (a *App) OnFlush(f func(context.Context) error) {
	a.graph.change(func() { a.run.flushHooks = append(a.run.flushHooks, f) })
}

// flush hands out the report, waits for the observers and makes it final.
func (r *run) flush() {
	r.health.setPhase(PhaseFlush)
	reason, _ := r.health.stopped()
	lastRequest, _ := r.traffic.latest(r.graph.parts)
	r.journal.amend(func(report *Report) {
		report.Reason, report.Cause, report.LastRequest = reason, context.Cause(r.health.stopping), lastRequest
	})
	r.journal.emit(r.journal.report())

	// Each stage leaves the next a twentieth, for saying that the rest was not enough.
	deadline, margin := time.Now().Add(r.plan.flush), r.plan.flush/20
	logBy := deadline
	if len(r.flushHooks) > 0 {
		logBy = deadline.Add(-5 * margin)
	}
	r.awaitObservers(false, logBy.Add(-margin))
	r.hold(PhaseFlush)
	r.awaitObservers(true, logBy)
	r.runExitHooks(deadline, margin)

	r.report = r.journal.report()
	r.health.set(func() { r.health.ended = true })
}

func (r *run) awaitObservers(hearsFlush bool, deadline time.Time) {
	if late := r.journal.endDelivery(hearsFlush, deadline); late > 0 && r.plan.flush > 0 {
		err := fmt.Errorf("%d of the observers did not finish within %v: %w", late, r.plan.flush, context.DeadlineExceeded)
		r.journal.fail(Failure{Phase: PhaseFlush, Err: err})
	}
}

func (r *run) runExitHooks(deadline time.Time, margin time.Duration) {
	ctx, cancel := context.WithDeadline(context.WithoutCancel(r.base), deadline.Add(-margin))
	defer cancel()
	var calls []*call
	for _, f := range r.flushHooks {
		calls = append(calls, spawn(ctx, new(Task), f))
	}
	for _, c := range calls {
		f := Failure{Phase: PhaseFlush, Err: ErrAbandoned}
		if closedBefore(c.done, ctx.Done()) {
			f.Err = c.err
		}
		if f.Err != nil {
			f.Err = fmt.Errorf("OnFlush: %w", f.Err)
			r.journal.fail(f)
			closedWithin(r.log.reportLate(f).done, time.Until(deadline))
		}
	}
}
