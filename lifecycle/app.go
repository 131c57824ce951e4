package lifecycle

import (
	"context"
	"errors"
	"iter"
	"os"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/settings"
)

var (
	// ErrStopping says that the shutdown has begun, or is too far along for what was asked.
	// It is also the cause of the contexts that [UntilDrain] ends.
	ErrStopping = core.ErrStopping

	// ErrCut is the [context.Cause] with which work is cancelled when the grace
	// period is over, and the error reported for it.
	ErrCut = core.ErrCut

	// ErrAbandoned is reported for a handler or step that outlasted its limit.
	// It may still be running.
	ErrAbandoned = errors.New("abandoned at its time limit")
)

// An App is the parts of one process and their one shutdown. Make it with [New], add its
// parts, then call [App.Main], [App.Run] or [App.Start]. Adding a part or an observer after
// that panics. An App cannot be started again, and its methods are safe for concurrent use.
type App struct {
	config   *config
	graph    *graph
	health   *health
	journal  *journal
	log      *logger
	traffic  *traffic
	handover *handover
	reloader *reloader
	phases   *coordinator
	stopping context.Context // It ends with health's, and is the way to the app's inside.
}

// New returns an app with no parts. A bad setting is reported when it starts.
func New(opts ...Option) *App {
	c, j := newConfig(opts), new(journal)
	g, h := &graph{refusals: c.faults}, newHealth(j)
	a := &App{config: c, graph: g, health: h, journal: j, traffic: &traffic{probes: &c.probes}}
	a.stopping = context.WithValue(h.stopping.Context, door.AppKey{}, door.App(inside{a}))
	a.handover = &handover{turn: make(chan struct{}, 1), decided: latch.New()}
	a.reloader = &reloader{health: h, journal: j, limit: c.Start, turn: make(chan struct{}, 1)}
	a.log = newLogger(c, j, h.stopping)
	a.phases = &coordinator{
		config: c, graph: g, health: h, journal: j, log: a.log, traffic: a.traffic, handover: a.handover,
		draining: latch.New(), done: make(chan struct{}),
	}
	return a
}

// Main makes an app, calls wire to add its parts, and runs it as [App.Main] does. If wire returns
// an error or panics, nothing starts: what it has given to [Defer] is closed, and the process
// exits with an error.
//
// The context ends if a signal comes during wire, which then has the grace period to return.
// Otherwise it never ends, so a client may tie its connection to it.
func Main(wire func(context.Context, *App) error, opts ...Option) {
	a := New(opts...)
	a.handleSignals() // The handlers stay, so that a late signal cannot change the exit code.
	a.wire(wire)
	a.runAndExit()
}

func (a *App) wire(wire func(context.Context, *App) error) {
	ctx, mark := latch.New(), new(call.Mark)
	defer ctx.Follow(a.health.stopping)()
	wiring := call.Start(ctx, mark, func(ctx context.Context) error { return wire(ctx, a) })
	f := Failure{Phase: PhaseStartup, Fatal: true}
	if latch.ClosedBefore(wiring.Done(), ctx.Done()) || a.outwait(wiring) {
		f.Err = wiring.Wait()
	} else {
		f.Err, f.Stack = ErrAbandoned, a.journal.stacks.Of(mark)
	}
	if ctx.Fired() {
		a.phases.spent = time.Since(a.health.now().stoppedAt)
		if !call.Crashed(f.Err) && (errors.Is(f.Err, context.Canceled) || errors.Is(f.Err, context.Cause(ctx))) {
			return
		}
	}
	if f.Err != nil {
		a.phases.failedWiring = &f
	}
}

// outwait gives a function that was told to stop the grace period, and reports whether it has ended.
// That is the grace period of an app with closers, since the function may yet add some.
func (a *App) outwait(wiring *call.Call) bool {
	grace := a.config.resolved.Plan(settings.Needs{Close: true, Flush: true}).Grace
	limit, cancel := context.WithTimeout(a.health.hurried, grace)
	defer cancel()
	return wiring.Await(limit, 0)
}

// Main runs the app like [App.Run], then exits the process with the report's exit code. Deferred
// calls do not run, so give them to [Defer]. If the log may have dropped the reason for a failure,
// Main also writes that to the standard error.
func (a *App) Main() {
	a.handleSignals() // The handlers stay, so that a late signal cannot change the exit code.
	a.runAndExit()
}

func (a *App) runAndExit() {
	a.reloadOnSIGHUP()
	a.phases.launch(context.Background())
	report := a.phases.wait()
	a.log.explainFailure(report)
	os.Exit(report.ExitCode())
}

// Run starts the app, and returns the report once it has stopped. The shutdown begins on a
// signal, the end of ctx, a call to [App.Stop], or the failure of a required part.
//
// A second signal skips the pre-stop delay and the grace period. A third exits
// the process at once; see [IgnoreRepeatedSIGTERM]. Signals within 250 ms count as one.
// A write to a closed standard output or error fails instead of killing the process, and SIGHUP
// does not kill it either. Run detaches its signal handlers before it returns.
func (a *App) Run(ctx context.Context) *Report {
	defer a.handleSignals()()
	defer a.reloadOnSIGHUP()()
	defer a.stopWith(ctx)()
	a.phases.launch(ctx)
	return a.phases.wait()
}

// Start starts the app and handles no signals. It returns when every part has
// started, or failed if it is optional; health checks may not have run yet.
// Ending ctx cancels the start, and has no effect once Start has returned.
//
// If the start fails or is stopped, Start returns after what was opened has been
// closed. The error is that of [Report.Err], or [ErrStopping] if nothing failed.
//
// A part that fails later begins the shutdown by itself, so the caller should watch
// [App.Stopping] as well as its own reasons to call [App.Shutdown].
//
// Start gives an App the method set of controller-runtime's Runnable, but not its meaning: a
// manager that is given an App starts it and never drains it. Make the manager a worker instead.
func (a *App) Start(ctx context.Context) error {
	defer a.stopWith(ctx)()
	a.phases.launch(ctx)
	a.health.await(context.Background(), a.health.running)
	if a.health.running.Fired() {
		return nil
	}
	if err := a.phases.wait().Err(); err != nil {
		return err
	}
	return ErrStopping
}

// stopWith makes the end of ctx stop the app, until the returned function is called.
func (a *App) stopWith(ctx context.Context) (release func() bool) {
	stop := func() { a.health.stop(reasonContext, context.Cause(ctx)) }
	if ctx.Err() != nil {
		stop() // AfterFunc alone would let the first parts start.
	}
	return context.AfterFunc(ctx, stop)
}

// Stop begins the shutdown, unless it has begun, and does not wait, so a handler may call it.
// The cause, which may be nil, goes into the report and does not make the shutdown a failure;
// for that see [Fail]. After an upgrade, Stop ends the hold on idle connections.
func (a *App) Stop(cause error) { a.health.stop(reasonCall, cause) }

// Shutdown begins the shutdown, unless it has begun, and waits for it. Every caller gets
// the same report. It takes no context because it ends within [App.MaxShutdown] by itself.
// A handler that called it would wait for itself until it was abandoned: use [App.Stop] there.
func (a *App) Shutdown() *Report {
	if !a.health.stopping.Fired() {
		a.Stop(nil)
	}
	a.phases.launch(context.Background())
	return a.phases.wait()
}

// Stopping returns a context that ends when the shutdown begins. From then on the app is not
// ready, unless an upgrade has replaced it. Its [context.Cause] is the report's Cause.
func (a *App) Stopping() context.Context { return a.stopping }

// Draining returns a context that ends when the first servers have closed
// admission. Handlers should use [UntilDrain], which follows their own server.
func (a *App) Draining() context.Context { return a.phases.draining.Context }

// MaxShutdown returns the longest time that the shutdown can take: the sum of the longest
// pre-stop delay, the grace period, the force, close and flush limits and, once there is an
// announcement, the limit on withdrawing it. After an upgrade in place, that time counts from
// the end of the hold on idle connections.
func (a *App) MaxShutdown() time.Duration { return a.phases.makePlan().Total() }

// Snapshot returns the present state. It runs no checks. To hear of changes, see
// [App.Watch] and [App.Observe].
func (a *App) Snapshot() Snapshot { return a.health.snapshot() }

// Watch yields the present snapshot, and then the newest after each change of phase,
// readiness or a part's state, until ctx or the shutdown ends. Changes that come faster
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

// Observe adds an observer. It hears of each [Event] in order, on a goroutine of its own, so
// it never delays the app, and it may lag: use the times in the events. One that falls
// thousands of events behind misses some, though never a fatal [Failure], and that is reported.
//
// In the text of an event's error, URLs have lost their user and query. [errors.Is] and
// [errors.As] still reach the original.
//
// The last event is the *[Report], which is the moment to flush. The context
// ends with the flush limit. An observer's first error or panic is reported as a
// warning, and it goes on hearing events.
func (a *App) Observe(observe func(context.Context, Event) error) {
	a.graph.change(func() { a.journal.addObserver(observe, false) })
}

// OnFlush adds a function that runs after the app's last line of log, such as the flush
// of a buffered logger. These functions run side by side, and are left at least a fifth
// of the flush limit. An error is a warning.
func (a *App) OnFlush(f func(context.Context) error) {
	a.graph.change(func() { a.phases.flushHooks = append(a.phases.flushHooks, f) })
}

// Warn reports a fault that concerns no one part and leaves the exit code alone.
// It does nothing if err is nil.
func (a *App) Warn(err error) { a.health.warn("", err) }
