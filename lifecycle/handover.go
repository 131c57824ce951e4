package lifecycle

import (
	"context"
	"errors"
	"fmt"
)

// ErrReplaced is the cause of a run that began because a successor has taken over. It
// wraps [ErrStopping].
var ErrReplaced = fmt.Errorf("%w: replaced by a successor", ErrStopping)

// HandOver lets another process take this one's place. It is the old process's half of
// an upgrade in place; programs use package upgrade, which calls it.
//
// The function starts the successor, and returns its process id once that is serving.
// Its context ends with ctx and at [App.Stopping], and traceParent is for the successor's
// [App.TakeOver]. An error is reported as a warning, and the app goes on.
//
// Otherwise the run begins, with the cause [ErrReplaced]. It has no pre-stop delay, the
// app stays ready, and nothing is withdrawn. If a stop came first, HandOver returns
// [ErrStopping], and the caller must end the successor.
//
// HandOver is refused while the app is not serving, and during another HandOver.
func (a *App) HandOver(ctx context.Context, start func(ctx context.Context, traceParent string) (pid int, err error)) (err error) {
	r := a.run
	defer func() {
		if err != nil {
			a.journal.fail(Failure{Phase: PhaseUpgrade, Err: err})
		}
	}()
	switch {
	case a.health.stopping.fired():
		return ErrStopping
	case !a.health.hadTraffic():
		return errors.New("refused: the app is still starting")
	case r.upgrading.Swap(true):
		return errors.New("refused: another upgrade is running")
	}
	defer r.upgrading.Store(false)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.health.stopping, func() { cancel(ErrStopping) })()
	step := a.journal.begin(StepBegan{Phase: PhaseUpgrade})
	var pid int
	err = protect(ctx, func(ctx context.Context) (err error) {
		pid, err = start(ctx, r.log.traceParent(step.StepBegan))
		return err
	})
	if err == nil && !a.health.stop(reasonUpgrade, ErrReplaced, Replaced{PID: pid}) {
		err = ErrStopping
	}
	step.end(Step{Err: err})
	return err
}

// TakeOver makes the app the successor of a process that is in [App.HandOver]. Like that,
// it is for package upgrade. Call it before the app starts.
//
// When the app would first be ready, confirm is called, with a context that ends at
// [App.Stopping]. The app is serving and ready only once that has returned nil, and an
// error fails the start.
func (a *App) TakeOver(traceParent string, confirm func(context.Context) error) {
	a.graph.change(func() {
		a.run.predecessor = &predecessor{traceParent, confirm}
		a.health.set(func() { a.health.awaitsPredecessor = true })
	})
}

type predecessor struct {
	traceParent string
	confirm     func(context.Context) error
}

func (r *run) takeOver() {
	h := r.health
	if !closedBefore(h.prepared.Done(), h.stopping.Done()) || h.stopping.fired() {
		return
	}
	if err := protect(h.stopping, r.predecessor.confirm); err == nil {
		h.set(func() { h.awaitsPredecessor = false })
	} else if !h.stopping.fired() {
		f := Failure{Phase: PhaseStartup, Err: fmt.Errorf("taking over: %w", err), Fatal: true}
		r.journal.fail(f)
		h.stop(reasonFailure, f.located())
	}
}
