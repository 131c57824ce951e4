package lifecycle

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/hold"
)

// The run takes an app through its phases, top to bottom, on one goroutine.
type run struct {
	*App
	log     *logger
	traffic traffic

	// These are set while the graph can still change.
	wrappers    []func(context.Context) context.Context
	flushHooks  []func(context.Context) error
	predecessor *predecessor

	// These are set at the launch.
	base context.Context // the parts' contexts derive from it
	plan plan

	draining, hurried latch
	reloading         chan struct{} // holds a token during a reload
	upgrading         atomic.Bool

	startOver chan struct{} // closed when startup has ended, well or not
	done      chan struct{} // closed when report is final
	report    *Report
}

func newRun(a *App) *run {
	return &run{
		App: a, log: &logger{app: a}, draining: newLatch(), hurried: newLatch(),
		reloading: make(chan struct{}, 1), startOver: make(chan struct{}), done: make(chan struct{}),
	}
}

// launch starts the run's goroutine, unless that has been done.
func (r *run) launch(ctx context.Context) {
	if !r.graph.freeze() {
		return
	}
	r.journal.startDelivery(len(r.graph.parts), r.Warn)
	go func() {
		defer close(r.done)
		starter := r.startup(ctx)
		close(r.startOver)
		starter.followUntil(func() bool { return false }) // Optional parts may still be retrying.
		r.shutdown()
	}()
}

func (r *run) wait() *Report {
	<-r.done
	return r.report
}

// stopWith ties the app to ctx until the returned function is called.
func (r *run) stopWith(ctx context.Context) (release func() bool) {
	stop := func() { r.health.stop(reasonContext, context.Cause(ctx)) }
	if ctx.Err() != nil {
		stop() // AfterFunc alone would let the first steps begin.
	}
	return context.AfterFunc(ctx, stop)
}

// A phase is a step that concerns the whole app.
type phase struct {
	*step
	run           *run
	stopReporting func()
}

func (r *run) beginPhase(e StepBegan) phase {
	r.health.setPhase(e.Phase)
	return phase{r.journal.begin(e), r, r.reportProgress(e.Phase)}
}

func (p phase) end(totals Step) {
	p.stopReporting()
	if p.Phase != PhaseStartup { // That is held before the app turns ready.
		p.run.hold(p.Phase)
	}
	p.step.end(totals)
}

// hold keeps a phase open for as long as a test asks.
func (r *run) hold(phase Phase) { hold.At(r.base, string(phase)) }

const (
	firstProgress = 2 * time.Second
	maxProgress   = 8 // parts that are named each time
)

// reportProgress says what a slow start, drain or close is waiting for, at growing
// intervals, until the returned function is called.
func (r *run) reportProgress(phase Phase) (stop func()) {
	if phase == PhasePreStop {
		return func() {}
	}
	over, stopped := newLatch(), make(chan struct{})
	go func() {
		defer close(stopped)
		for pause := firstProgress; sleep(over, pause); pause *= 2 {
			awaited := r.Snapshot().Awaited
			for _, work := range awaited[:min(len(awaited), maxProgress)] {
				r.journal.emit(Waiting{Phase: phase, For: work})
			}
		}
	}()
	return func() {
		over.fire(nil)
		<-stopped
	}
}
