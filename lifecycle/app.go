package lifecycle

import (
	"context"
	"errors"
	"iter"
	"os"
	"time"
)

var (
	// ErrStopping says that the shutdown run has begun or is too far along for
	// what was asked. It is also the cause of the contexts that [UntilDrain]
	// ends.
	ErrStopping = errors.New("shutting down")

	// ErrCut is the [context.Cause] with which work is cancelled when the grace
	// period is over, and the error reported for it.
	ErrCut = errors.New("cut by shutdown")

	// ErrAbandoned is reported for a handler or step that outlasted its limit.
	// It may still be running.
	ErrAbandoned = errors.New("abandoned at its time limit")
)

// An App is the parts of one process and their one shutdown run. Make it with
// [New], add its parts, then call [App.Main], [App.Run] or [App.Start]. Adding a
// part or an observer after that panics. An App cannot be started again, and
// its methods are safe for concurrent use.
type App struct {
	cfg     config
	graph   *graph
	health  *health
	journal *journal
	run     *run
}

// New returns an app with no parts. A bad setting is reported when it starts.
func New(opts ...Option) *App {
	cfg, faults := newConfig(opts)
	a := &App{cfg: cfg, graph: &graph{refusals: faults}, journal: new(journal)}
	a.health = newHealth(a.journal)
	a.run = newRun(a)
	observeBuiltIn(a)
	return a
}

// Main runs the app like [App.Run], then exits the process with the report's
// exit code. Deferred functions do not run; give them to [App.OnClose].
func (a *App) Main() {
	a.run.handleSignals() // Never detached, so a late signal cannot change the code.
	a.run.launch(context.Background())
	os.Exit(a.run.wait().ExitCode())
}

// Run starts the app, and returns the report once it has stopped. The run
// begins on a signal, the end of ctx, a call to [App.Stop], or the failure of a
// required part.
//
// A second signal skips the pre-stop delay and the grace period. A third exits
// the process at once. Signals within 250 ms count as one. A write to a closed
// standard output or error fails instead of killing the process. Run detaches
// its signal handlers before it returns.
func (a *App) Run(ctx context.Context) *Report {
	defer a.run.handleSignals()()
	defer a.run.stopWith(ctx)()
	a.run.launch(ctx)
	return a.run.wait()
}

// Start starts the app and handles no signals. It returns when every part has
// started, or failed if it is optional; health checks may not have run yet.
// Ending ctx cancels the start, and has no effect once Start has returned.
//
// If the start fails or is stopped, Start returns after what was opened has been
// closed. The error is that of [Report.Err], or [ErrStopping] if nothing failed.
//
// A part that fails later begins the run by itself, so the caller should watch
// [App.Stopping] as well as its own reasons to call [App.Shutdown].
func (a *App) Start(ctx context.Context) error {
	defer a.run.stopWith(ctx)()
	a.run.launch(ctx)
	<-a.run.startOver
	if !a.health.stopping.fired() {
		return nil
	}
	if err := a.run.wait().Err(); err != nil {
		return err
	}
	return ErrStopping
}

// Stop begins the shutdown run, unless it has begun, and does not wait, so a
// handler may call it. The cause, which may be nil, goes into the report and
// does not make the run a failure; for that see [Fail].
func (a *App) Stop(cause error) { a.health.stop(reasonCall, cause) }

// Shutdown begins the run, unless it has begun, and waits for it. Every caller
// gets the same report. It takes no context because it ends within
// [App.MaxShutdown] by itself. A handler that called it would wait for itself
// until it was abandoned: use [App.Stop] there.
func (a *App) Shutdown() *Report {
	a.Stop(nil)
	a.run.launch(context.Background())
	return a.run.wait()
}

// Stopping returns a context that ends when the run begins. From then on the app
// is not ready, unless it was replaced: see [App.HandOver]. Its [context.Cause] is
// the report's Cause.
func (a *App) Stopping() context.Context { return a.health.stopping.Context }

// Draining returns a context that ends when the first servers have closed
// admission. Handlers should use [UntilDrain], which follows their own server.
func (a *App) Draining() context.Context { return a.run.draining.Context }

// MaxShutdown returns the longest time that the run can take: the sum of the
// longest pre-stop delay, the grace period, the force, close and flush limits and,
// once there is an announcement, the limit on withdrawing it.
func (a *App) MaxShutdown() time.Duration {
	plan, _, _ := a.cfg.plan(a.graph.has(kindAnnouncement))
	return plan.total()
}

// Snapshot returns the present state. It runs no checks. To hear of changes, see
// [App.Watch] and [App.Observe].
func (a *App) Snapshot() Snapshot { return a.health.snapshot(a.graph.list()) }

// Watch yields the present snapshot, and then the newest after each change of phase,
// readiness or a part's state, until ctx or the run ends. Changes that come faster
// than the caller takes them collapse into one.
func (a *App) Watch(ctx context.Context) iter.Seq[Snapshot] {
	return func(yield func(Snapshot) bool) {
		for {
			changed := a.health.nextChange()
			if !yield(a.Snapshot()) || changed == nil {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// Warn reports a fault that concerns no one part and leaves the exit code alone.
// It does nothing if err is nil.
func (a *App) Warn(err error) {
	if err != nil {
		a.journal.fail(Failure{Phase: a.health.currentPhase(), Err: err})
	}
}

// Refuse makes the start fail with err before any part has started. It is for
// code that is attached to an app and finds a bad setting. It does nothing if err is
// nil, and panics once the app has started.
func (a *App) Refuse(err error) {
	if err != nil {
		a.graph.change(func() { a.graph.refusals = append(a.graph.refusals, err) })
	}
}

// WrapContext lets code that is attached to an app add values to the context that
// each part starts with. The function is called once, as the app starts.
func (a *App) WrapContext(wrap func(context.Context) context.Context) {
	a.graph.change(func() { a.run.wrappers = append(a.run.wrappers, wrap) })
}
