package lifecycle

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/link"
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
	cfg      config
	controls link.Controls

	ready, stopping, draining, hurried latch

	settled   chan *part    // parts whose start has returned
	startOver chan struct{} // closed when startup has ended, well or not
	done      chan struct{} // closed when report is final

	mu        sync.Mutex
	launched  bool // parts, observers and refusals no longer change
	parts     []*part
	observers []*observer
	refusals  []error
	status    status
	record    record
	report    *Report
}

// A latch is a context that is ended on purpose.
type latch struct {
	context.Context
	fire context.CancelCauseFunc
}

func newLatch(parent context.Context) latch {
	ctx, cancel := context.WithCancelCause(parent)
	return latch{ctx, cancel}
}

func (l latch) fired() bool { return l.Err() != nil }

// New returns an app with no parts. A bad setting is reported when it starts.
func New(opts ...Option) *App {
	a := &App{startOver: make(chan struct{}), done: make(chan struct{})}
	a.cfg, a.refusals = newConfig(opts)
	a.controls.Refuse = func(err error) {
		a.beforeLaunch(func() { a.refusals = append(a.refusals, err) })
	}
	a.controls.NextChange = a.nextChange
	a.ready = newLatch(context.Background())
	a.stopping = newLatch(context.WithValue(context.Background(), link.ControlsKey, &a.controls))
	a.draining = newLatch(context.Background())
	a.hurried = newLatch(context.Background())
	a.status.phase = PhaseStartup
	a.observeBuiltIn()
	return a
}

// Main runs the app like [App.Run], then exits the process with the report's
// exit code. Deferred functions do not run; give them to [App.OnClose].
func (a *App) Main() {
	a.handleSignals() // Never detached, so a late signal cannot change the code.
	a.launch(context.Background())
	<-a.done
	os.Exit(a.report.ExitCode())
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
	defer a.handleSignals()()
	defer a.stopWith(ctx)()
	a.launch(ctx)
	<-a.done
	return a.report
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
	defer a.stopWith(ctx)()
	a.launch(ctx)
	<-a.startOver
	if !a.stopping.fired() {
		return nil
	}
	<-a.done
	if err := a.report.Err(); err != nil {
		return err
	}
	return ErrStopping
}

// Stop begins the shutdown run, unless it has begun, and does not wait, so a
// handler may call it. The cause, which may be nil, goes into the report and
// does not make the run a failure; for that see [Fail].
func (a *App) Stop(cause error) { a.stop(reasonCall, cause) }

// Shutdown begins the run, unless it has begun, and waits for it. Every caller
// gets the same report. It takes no context because it ends within
// [App.MaxShutdown] by itself. A handler that called it would wait for itself
// until it was abandoned: use [App.Stop] there.
func (a *App) Shutdown() *Report {
	a.Stop(nil)
	a.launch(context.Background())
	<-a.done
	return a.report
}

// Stopping returns a context that ends when the run begins. From then on the app
// is not ready. Its [context.Cause] is the report's Cause.
func (a *App) Stopping() context.Context { return a.stopping.Context }

// Draining returns a context that ends when the first servers have closed
// admission. Handlers should use [UntilDrain], which follows their own server.
func (a *App) Draining() context.Context { return a.draining.Context }

// MaxShutdown returns the longest time that the run can take: the sum of the
// pre-stop delay, the grace period and the force, close and flush limits.
func (a *App) MaxShutdown() time.Duration { return a.cfg.maxShutdown() }

// Why a run began.
const (
	reasonSignal  = "signal"
	reasonContext = "context"
	reasonCall    = "call"
	reasonFailure = "failure"
)

func (a *App) stop(reason string, cause error) {
	if cause == nil {
		cause = ErrStopping
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.stopping.fired() {
		a.record.reason = reason
		a.stopping.fire(cause)
		a.statusChanged()
	}
}

// stopWith ties the app to ctx until the returned function is called.
func (a *App) stopWith(ctx context.Context) (release func() bool) {
	stop := func() { a.stop(reasonContext, context.Cause(ctx)) }
	if ctx.Err() != nil {
		stop() // AfterFunc alone would let the first steps begin.
	}
	return context.AfterFunc(ctx, stop)
}

// launch starts the one goroutine that takes the app through its life.
func (a *App) launch(ctx context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.launched {
		return
	}
	a.launched = true
	a.settled = make(chan *part, len(a.parts))
	for _, o := range a.observers {
		go o.deliver(a)
	}
	go func() {
		defer close(a.done)
		a.startup(context.WithoutCancel(ctx))
		close(a.startOver)
		<-a.stopping.Done()
		a.shutdown()
	}()
}

func (a *App) beforeLaunch(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.launched {
		panic("lifecycle: the app has started, so nothing can be added to it")
	}
	change()
}

// hold keeps a phase open for as long as a test asks.
func (a *App) hold(phase Phase) {
	if a.controls.Hold == nil {
		return
	}
	if release := a.controls.Hold(string(phase)); release != nil {
		<-release
	}
}
