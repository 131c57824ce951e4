package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/work"
)

// Worker adds a long-running function, such as a queue consumer. Its context
// ends when the run begins or, if other parts depend on it, when those have
// drained. It should then finish the item in hand, using [UntilCut], and return;
// nil and the context's error are both a clean stop. The drain waits for it.
//
// Any other error, or a panic, is its death: see [Fail]. A worker that returns
// nil early has simply finished.
func (a *App) Worker(name string, run func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindWorker, opts)
	p.need(run != nil)
	p.serve(newLoop(func(ctx context.Context) func() {
		// Counted before Start returns, so that no drain can miss it.
		it := &work.Item{Method: "worker"}
		p.link.Work.Begin(it)
		return func() {
			defer p.link.Work.End(it)
			err := protectItem(spliced{p.draining.Context, ctx}, it, run)
			toldTo := p.draining.fired() && (errors.Is(err, context.Canceled) || errors.Is(err, ErrStopping))
			if !toldTo && !p.causedByCut(err) {
				Fail(ctx, err)
			}
		}
	}))
	a.add(p)
	return p
}

// Every adds a job that runs as soon as the app is first ready and then at each
// interval. Runs never overlap: one that overruns is followed at once by the
// next. No run begins after the shutdown has; one in progress is waited for with
// a live context, and cut with the rest. An error or panic is a warning, and the
// schedule goes on.
func (a *App) Every(name string, interval time.Duration, job func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindJob, opts)
	p.need(job != nil)
	if interval <= 0 {
		p.faults = append(p.faults, fmt.Errorf("has the interval %v: want one above zero", interval))
	}
	p.serve(newLoop(func(ctx context.Context) func() {
		return func() { p.schedule(ctx, interval, job) }
	}))
	a.add(p)
	return p
}

func (p *part) schedule(ctx context.Context, interval time.Duration, job func(context.Context) error) {
	stopping := p.app.stopping
	select {
	case <-p.app.ready.Done():
	case <-stopping.Done():
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for !stopping.fired() {
		it := &work.Item{Method: "job"}
		if !p.link.Work.Begin(it) {
			return
		}
		p.warnOf(it, protectItem(p.untilCut(ctx), it, job))
		p.link.Work.End(it)
		select {
		case <-ticker.C:
		case <-stopping.Done():
		}
	}
}

// warnOf reports a task's error, unless it only echoes the cut.
func (p *part) warnOf(it *work.Item, err error) {
	if err == nil || p.causedByCut(err) {
		return
	}
	if _, name := it.Label(); name != "" {
		err = fmt.Errorf("%s: %w", name, err)
	}
	p.app.fail(Failure{Part: p.name, Phase: p.app.currentPhase(), Err: err})
}

// A loop is the [Server] behind a worker, job or check: one goroutine that ends
// by watching the part's contexts.
type loop struct {
	prepare func(context.Context) (run func())
	done    chan struct{}
}

func newLoop(prepare func(context.Context) (run func())) *loop {
	return &loop{prepare, make(chan struct{})}
}

func (l *loop) Start(ctx context.Context) error {
	run := l.prepare(ctx)
	go func() {
		defer close(l.done)
		run()
	}()
	return nil
}

func (l *loop) StopAdmitting(context.Context) error { return nil }

func (l *loop) Drain(ctx context.Context) error {
	select {
	case <-l.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *loop) Cut(ctx context.Context) error { return l.Drain(ctx) }
