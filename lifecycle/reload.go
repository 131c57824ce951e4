package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/latch"
)

// OnReload adds a function for [App.Reload] to call. Once there is one, [App.Main] and
// [App.Run] reload on SIGHUP; until then they serve on. [App.Start] handles
// no signals, so a program that uses it must catch SIGHUP and call Reload itself.
//
// The function should change nothing unless it succeeds. Its context has the start limit, and
// the drain waits for it as for a job. If it ignores that limit it is reported, and reloads
// fail at once until it has returned.
func (a *App) OnReload(name string, reload func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindReload, reload != nil, opts)
	p.serve(newLoop(func(*Host) {}))
	hook := &reloadHook{p, reload}
	replaceable(p, func(standIn call.Func) { hook.reload = standIn })
	a.graph.change(func() { a.reloader.hooks = append(a.reloader.hooks, hook) })
	return a.add(p)
}

// Reload calls the functions given to [App.OnReload], in the order added, and returns the
// first error. That is also reported as a warning; the functions after it are not called,
// and the app goes on as it was.
//
// Reloads run one at a time, so Reload first waits for any other, and for the start. None
// begins after the shutdown has: the error is then [ErrStopping]. Ending ctx ends the wait, but
// not a function that has been called.
func (a *App) Reload(ctx context.Context) error {
	r := a.reloader
	if !r.takeTurn(ctx) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return ErrStopping
	}
	reloading := call.Start(ctx, nil, func(context.Context) error {
		defer func() { <-r.turn }()
		return r.reload()
	})
	select {
	case <-reloading.Done():
		return reloading.Wait()
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-a.phases.done:
		return ErrStopping
	}
}

// A reloader runs the reload hooks, one reload at a time.
type reloader struct {
	health  *health
	journal *journal
	limit   time.Duration
	hooks   []*reloadHook // They are fixed once the app has started.

	turn    chan struct{} // It holds a token during a reload, and whoever put that there may use the rest.
	overdue *call.Call    // This is the last hook that ignored its limit.
}

type reloadHook struct {
	part   *part
	reload call.Func
}

func (r *reloader) takeTurn(ctx context.Context) bool {
	if !r.health.await(ctx, r.health.running) {
		return false
	}
	select {
	case r.turn <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-r.health.stopping.Done():
	}
	return false
}

func (r *reloader) reload() (err error) {
	if r.health.stopping.Fired() {
		return ErrStopping
	}
	step := r.journal.begin(StepBegan{Phase: PhaseReload, Limit: r.limit})
	defer func() { step.end(Step{Err: err}) }()
	if r.overdue != nil && !latch.IsClosed(r.overdue.Done()) {
		err := errors.New("refused: a hook from an earlier reload is still running")
		r.journal.fail(Failure{Phase: PhaseReload, Err: err})
		return err
	}
	for _, hook := range r.hooks {
		if hook.part.opened.Load() {
			if err := r.call(hook); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reloader) call(hook *reloadHook) error {
	p, task := hook.part, &core.Task{Method: "reload"}
	ctx, err := beginTask(UntilCut(p.host.Load().life), task)
	if err != nil || r.health.stopping.Fired() {
		task.End()
		return ErrStopping
	}
	g := p.guard(PhaseReload, r.limit)
	g.mark, g.cause = &task.Mark, fmt.Errorf("did not reload within %v: %w", r.limit, context.DeadlineExceeded)
	o := g.call(ctx, hook.reload)
	if o.hung {
		r.overdue = call.Start(ctx, nil, func(context.Context) error {
			defer task.End() // The drain waits for the hook, and names it if it is cut.
			warnOf(task, o.Wait())
			return nil
		})
	} else {
		defer task.End()
	}
	if o.err == nil || errors.Is(o.err, ErrStopping) {
		return o.err
	}
	f := g.failure(o.err, "")
	if !o.hung {
		r.journal.fail(f)
	}
	return f.located()
}
