package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Worker adds a long-running function, such as a queue consumer. Its context
// ends when the run begins or, if other parts depend on it, when those have
// stopped. It should then finish the item in hand, using [UntilCut], and return.
// The drain waits for it.
//
// Once the run has begun, it is a clean stop to return nil, the context's error, or one
// of the usual ways of saying "cancelled" or "closed", such as [net.ErrClosed] or a gRPC
// Canceled status. Any other error, or a panic, is its death: see [Fail] and [Restart].
// A worker that returns nil early has finished: see [Endless].
func (a *App) Worker(name string, run func(context.Context) error, opts ...PartOption) Part {
	p := newPart(a, name, kindWorker, opts)
	p.need(run != nil)
	w := &worker{part: p, work: run, up: newLatch(), ended: make(chan error)}
	w.loop = newLoop(w.supervise)
	p.serve(w)
	a.graph.add(p)
	return p
}

// Ready says that the worker that ctx came from is ready, as a consumer is once it has
// subscribed. It does nothing unless that worker has the option [ReportsReady].
func Ready(ctx context.Context) {
	h := HostOf(ctx)
	if h == nil || !h.part.reportsReady {
		return
	}
	w := h.part.server.(*worker)
	if w.up.fired() {
		w.resume()
	}
	w.up.fire(nil)
}

var errReturned = errors.New("returned before the shutdown began")

type worker struct {
	*loop
	part *part
	work func(context.Context) error
	task Task

	up    latch      // fires when its start may return
	ended chan error // gets the failure of a worker that was never up

	restarts []time.Time // those within the period
	pauses   backoff
}

func (w *worker) Start(ctx context.Context) error {
	host := HostOf(ctx)
	w.task.Method = "worker"
	ctx = host.Prepare(ctx, &w.task)
	w.task.Begin() // Counted before Start returns, so that no drain can miss it.
	if !w.part.reportsReady {
		w.up.fire(nil)
	}
	_ = w.loop.Start(ctx) // It cannot fail.
	select {
	case <-w.up.Done():
	case err := <-w.ended:
		<-w.done
		return err
	case <-ctx.Done():
		w.up.fire(nil)
		host.beginDraining() // It is running, so it is stopped like any other.
	}
	return nil
}

// supervise runs the worker until it has stopped, finished or failed for good.
func (w *worker) supervise(ctx context.Context, host *Host) {
	defer w.task.End()
	p, stopping := w.part, host.part.app.health.stopping
	for {
		began := time.Now()
		err := w.runOnce(spliced{host.draining.Context, ctx})
		due := host.draining.fired() || len(p.dependants) == 0 && !p.last
		if (stopping.fired() || host.draining.fired()) && meansClosed(err, due) {
			return
		}
		if err == nil && !p.endless {
			w.up.fire(nil)
			<-p.startIsOver
			if _, moved := p.move(stateFinished, nil); moved {
				p.app.journal.emit(Finished{Part: p.name})
			}
			return
		}
		if err == nil {
			err = errReturned
		}
		if err = w.restart(host, err, time.Since(began)); err != nil {
			if w.up.fired() {
				<-p.startIsOver // So Start is no longer listening.
			}
			select {
			case <-w.up.Done():
				Fail(ctx, err)
			case w.ended <- err:
			}
			return
		}
		if host.draining.fired() {
			return
		}
	}
}

// runOnce ends the context of a run that may be followed by another, so that what it started goes too.
func (w *worker) runOnce(ctx context.Context) error {
	p := w.part
	if p.restarts == 0 {
		return spawn(ctx, &w.task, w.work).wait()
	}
	run, late := latchUnder(ctx), fmt.Errorf("did not call lifecycle.Ready within %v", p.app.cfg.start)
	defer time.AfterFunc(p.app.cfg.start, func() {
		if p.current().state == stateRestarting {
			run.fire(late)
		}
	}).Stop()
	err := spawn(run.Context, &w.task, w.work).wait()
	if errors.Is(context.Cause(run), late) {
		return late
	}
	if err != nil || p.endless {
		run.fire(err)
	}
	return err
}

// restart waits until the worker may run again, or returns the error that it dies of.
func (w *worker) restart(host *Host, err error, ranFor time.Duration) error {
	p := w.part
	if p.restarts == 0 || isFinal(err) || host.draining.fired() {
		return err
	}
	w.restarts = slices.DeleteFunc(w.restarts, func(at time.Time) bool { return time.Since(at) >= p.restartPeriod })
	if len(w.restarts) == p.restarts {
		return fmt.Errorf("failed again after %d restarts within %v: %w", p.restarts, p.restartPeriod, err)
	}
	if ranFor > 2*longestPause {
		w.pauses = backoff{}
	}
	w.restarts = append(w.restarts, time.Now())
	if w.up.fired() {
		<-p.startIsOver
		p.move(stateRestarting, err)
	} else {
		p.move(stateRetrying, err)
	}
	e := Restarting{Part: p.name, Err: err, Pause: w.pauses.next()}
	if panicked, ok := errors.AsType[*panicError](err); ok {
		e.Stack = panicked.stack
	}
	p.app.health.update(p, func() { p.restarted++ })
	p.app.journal.emit(e)
	if sleep(host.draining, e.Pause) && !p.reportsReady {
		w.resume()
	}
	return nil
}

func (w *worker) resume() {
	if w.part.current().state == stateRestarting {
		w.part.move(stateUp, nil)
	}
}
