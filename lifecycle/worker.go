package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/known"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
)

const (
	// goodRun is how long a run must have been healthy for the next pause to be short again.
	goodRun = 5 * time.Second
	// After a failure, a part that does not say when it is ready must stay up for a while to be
	// healthy again. That is short under Restart, whose count of restarts also bounds the flapping.
	shortProbation, probation = 500 * time.Millisecond, 3 * time.Second
	// A restart that fails within slowFailure is taken to show how long a failure takes.
	slowFailure = 15 * time.Second
)

var errReturned = errors.New("returned before the shutdown began")

// Worker adds a long-running function, such as a queue consumer. Handlers and jobs may be feeding it, so
// its context ends once they have finished, or for the last quarter of the grace period if they have
// not. It should then finish its work, using [UntilCut], and return. The drain waits for it.
// Under [StopFirst] or [WhileHolding], the context ends when the shutdown begins, and the other workers
// wait for this one too. In either case it first waits for the parts that name it in [After] or [StopBefore].
//
// Once its context has ended, it is a clean stop to return nil, the context's error, or one of
// the usual ways of saying "cancelled" or "closed": [net.ErrClosed], a gRPC Canceled status, or
// the error of a subprocess that exec.CommandContext killed. Such an error is logged if it says
// more than the context's own. Any other error, or a panic, is the worker's death: see [Fail],
// [Restart] and [RestartForever]. A worker that returns nil early has finished: see [Endless].
//
// A worker that may have been fed, and is waiting to be restarted when it is told to stop, is run
// once more with a context that has ended.
func (a *App) Worker(name string, run func(context.Context) error, opts ...PartOption) Part {
	return a.add(a.newWorker(name, run, opts))
}

func (a *App) newWorker(name string, run call.Func, opts []PartOption) *part {
	p := a.newPart(name, kindWorker, run != nil, opts)
	w := &worker{part: p, work: run, up: latch.New(), neverUp: make(chan error)}
	w.loop = newLoop(w.live)
	p.serve(w)
	replaceable(p, func(standIn call.Func) { w.work = standIn })
	return p
}

// waitsForServers reports whether the part is a worker that stops after the servers have drained.
func (p *part) waitsForServers() bool {
	return p.traits.name == KindWorker && !p.stopsAtOnce() && !p.last
}

// stopsAtOnce reports whether the part is a worker that is told to stop when the shutdown begins.
func (p *part) stopsAtOnce() bool {
	return p.kind == kindWorker && !p.last && (p.first || p.lease != nil)
}

// feeds reports whether the part may give work to the workers that wait for the servers.
func (p *part) feeds() bool { return p.takesTraffic() || p.traits.feeds || p.stopsAtOnce() }

// Ready says that the worker that ctx came from is ready, as a consumer is once it has
// subscribed. A worker with [ReportsReady] is not up until then. Any worker that has been
// restarted is healthy again from then.
func Ready(ctx context.Context) {
	if h := HostOf(ctx); h != nil {
		h.ready.Fire(nil)
	}
}

// A worker is the [Server] behind [App.Worker].
type worker struct {
	*loop
	part *part
	work call.Func

	up      latch.Latch // It fires when Start may return.
	neverUp chan error  // It carries the failure of a worker that was never up.

	// Only the loop's goroutine uses these.
	restartedAt []time.Time   // These are the restarts within the period.
	failing     bool          // The last run failed, so the next must prove itself.
	failsAfter  time.Duration // The last restart failed after this long.
}

func (w *worker) Start(ctx context.Context) error {
	if !w.part.reportsReady || w.part.lease != nil { // A standby is up without running.
		w.up.Fire(nil)
	}
	_ = w.loop.Start(ctx) // It cannot fail.
	select {
	case <-w.up.Done():
	case err := <-w.neverUp:
		<-w.done
		return err
	case <-ctx.Done():
		// The worker is running, so it counts as up, and is stopped like any other.
		w.up.Fire(nil)
		if !w.part.health.stopping.Fired() {
			HostOf(ctx).beginDraining(0) // It has missed the start limit, and no shutdown may come for long.
		}
	}
	return nil
}

// live is a worker's whole life: it runs until it has stopped, finished or failed for good.
func (w *worker) live(host *Host) {
	var err error
	for scope := range host.terms(host.draining) {
		err = w.keepRunning(scope)
		if err != nil || !scope.term.lost() || w.part.condition().finished {
			break
		}
		w.failing = false
		w.part.setTrouble(nil) // A standby is healthy.
	}
	if err == nil {
		return
	}
	if !w.up.Fired() {
		select {
		case w.neverUp <- err:
			return
		case <-w.up.Done():
		}
	}
	<-w.part.startIsOver // The start would otherwise race with the death.
	w.part.die(w.part.health.now().phase, err)
}

// keepRunning restarts the worker as its options allow, and returns the error that it dies of.
func (w *worker) keepRunning(scope *Host) error {
	p, exhausted := w.part, false
	interrupted, err := call.Retry(scope.draining, func() (bool, error) { return w.runOnce(scope) }, func(s call.Setback) bool {
		// A worker that watches App.Stopping would use up its restarts before it was told to stop.
		uncounted := p.forever || p.restarts > 0 && w.followsShutdown(s.Err)
		if !uncounted {
			w.restartedAt = slices.DeleteFunc(w.restartedAt, func(at time.Time) bool { return time.Since(at) >= p.restartPeriod })
			if len(w.restartedAt) == p.restarts {
				exhausted = p.restarts > 0
				return false
			}
			w.restartedAt = append(w.restartedAt, time.Now())
		}
		p.noteSetback(s, p.forever)
		return true
	})
	switch {
	case exhausted:
		return fmt.Errorf("failed again after %d restarts within %v: %w", p.restarts, p.restartPeriod, err)
	case interrupted && !scope.term.lost() && w.isFed():
		_, err = w.runOnce(scope) // It gets its chance to send what is left.
	case interrupted && p.waitsForServers() && w.hasServers() && w.up.Fired() && p.health.now().hadTraffic():
		// It may be a consumer that nothing feeds and whose broker is away, so an error is no death.
		_, err = w.runOnce(scope)
		p.health.warn(p.name, warning.New("last run failed", err))
		return nil
	case interrupted:
		return nil
	}
	return err
}

// isFed reports whether another part names the worker in [StopBefore], and so may have left it work.
func (w *worker) isFed() bool {
	return slices.ContainsFunc(w.part.namedBy, func(other *part) bool { return other.edges[w.part]&^edgeStart == edgeStop && other.opened.Load() })
}

func (w *worker) hasServers() bool { return w.part.app.phases.plan.Needs.Delay }

// runOnce calls the worker's function in a scope of its own. It returns an error only if the
// run has failed, and progress if it was a good one until then.
func (w *worker) runOnce(scope *Host) (progress bool, err error) {
	p, run, task := w.part, scope.inner(scope.draining), &core.Task{Method: "worker"}
	ctx, err := beginTask(run.life, task)
	if err != nil {
		return false, nil // The part has been cut, or the lease is lost.
	}
	defer task.End()
	began, running := time.Now(), call.Start(ctx, &task.Mark, w.work)
	healthySince, late := w.awaitHealth(run, running)

	err = running.Wait()
	run.returned.Store(true)
	switch {
	case late != nil && !call.Crashed(err):
		err = late
	case w.stoppedCleanly(scope, err):
		return false, nil
	case err == nil && p.endless:
		err = errReturned
	case err == nil:
		w.up.Fire(nil)
		p.finish()
		return false, nil
	}
	run.spend(err) // What the run has started ends with it.
	if ran := time.Since(began); w.failing && ran < slowFailure {
		w.failsAfter = ran
	} else {
		w.failsAfter = 0
	}
	w.failing = true
	return !healthySince.IsZero() && time.Since(healthySince) >= goodRun, err
}

// awaitHealth makes the worker healthy once the run has proved itself, and returns when that
// was. It returns the zero time if the run ends first, or an error if it is not ready in time.
func (w *worker) awaitHealth(run *Host, running *call.Call) (since time.Time, late error) {
	p := w.part
	var limit <-chan time.Time
	switch {
	case !w.failing && w.up.Fired():
		return time.Now(), nil
	case p.reportsReady && (w.up.Fired() || p.startsInBackground()): // Otherwise the limit on the whole start applies.
		limit = time.After(p.limits.Start)
	case !p.reportsReady && p.forever:
		limit = time.After(max(probation, 2*w.failsAfter))
	case !p.reportsReady:
		limit = time.After(max(shortProbation, 2*w.failsAfter))
	}
	select {
	case <-run.ready.Done():
	case <-running.Done():
		if run.ready.Fired() {
			w.up.Fire(nil)
		}
		return time.Time{}, nil
	case <-limit:
		if p.reportsReady && run.life.Fired() {
			return time.Time{}, nil // It has been told to stop, so it need not be ready.
		} else if p.reportsReady {
			late = fmt.Errorf("did not call lifecycle.Ready within %v", p.limits.Start)
			run.spend(late)
			p.setTrouble(late)
			return time.Time{}, late
		}
	}
	p.setTrouble(nil)
	w.up.Fire(nil)
	return time.Now(), nil
}

// stoppedCleanly reports whether the run ended because it was asked to. An error that says
// more than that is logged, since it may tell of work that was left undone.
func (w *worker) stoppedCleanly(scope *Host, err error) bool {
	p, stopping, lost := w.part, w.part.health.stopping.Fired(), scope.term.lost()
	// A worker that waits for nothing is told to stop a moment after the shutdown begins.
	waits := len(p.namedBy) > 0 || p.last || p.waitsForServers() && w.hasServers()
	told := lost || scope.draining.Fired() || stopping && !waits
	switch {
	case call.Crashed(err):
		return false
	case err == nil:
		return told || stopping
	case !told && (p.forever || p.restarts > 0 || !w.followsShutdown(err)):
		return false
	case slices.Contains([]error{context.Canceled, ErrStopping, ErrCut, ErrLeaseLost}, err):
		return true
	case !lost && !known.Closed(err, ErrStopping, ErrCut):
		return false
	}
	p.journal.remark(p.name, err)
	return true
}

// followsShutdown reports whether err is that of a worker that watches [App.Stopping] or the signal by itself.
func (w *worker) followsShutdown(err error) bool {
	return w.part.health.stopping.Fired() && (errors.Is(err, context.Canceled) || errors.Is(err, ErrStopping))
}
