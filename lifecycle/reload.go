package lifecycle

import (
	"context"
	"errors"
	"fmt"
)

// OnReload adds a function for [App.Reload] to call. Once there is one, [App.Main] and
// [App.Run] reload on SIGHUP; until then they leave that signal alone.
//
// The function should change nothing unless it succeeds. Its context has the start
// limit, and the drain waits for it as for a job.
func (a *App) OnReload(name string, reload func(context.Context) error, opts ...PartOption) Part {
	p := newPart(a, name, kindReload, opts)
	p.need(reload != nil)
	p.serve(&reloadHook{newLoop(func(context.Context, *Host) {}), reload})
	a.graph.add(p)
	return p
}

type reloadHook struct {
	*loop
	reload func(context.Context) error
}

// Reload calls the functions given to [App.OnReload], in the order added, and returns the
// first error. That is also reported as a warning; the functions after it are not called,
// and the app goes on as it was.
//
// Reloads run one at a time, so Reload first waits for any other, and for the start. None
// begins after the run has: the error is then [ErrStopping]. Ending ctx ends the wait, but
// not a function that has been called.
func (a *App) Reload(ctx context.Context) error {
	r := a.run
	wait, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.health.stopping, func() { cancel(ErrStopping) })()
	if !closedBefore(r.startOver, wait.Done()) {
		return context.Cause(wait)
	}
	select {
	case r.reloading <- struct{}{}:
	case <-wait.Done():
		return context.Cause(wait)
	}
	result := make(chan error, 1)
	go func() {
		defer func() { <-r.reloading }()
		result <- r.reload()
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-r.done:
		return ErrStopping
	}
}

func (r *run) reload() (err error) {
	if r.health.stopping.fired() {
		return ErrStopping
	}
	step := r.journal.begin(StepBegan{Phase: PhaseReload, Limit: r.cfg.start})
	defer func() { step.end(Step{Err: err}) }()
	for _, p := range r.graph.parts {
		if hook, ok := p.server.(*reloadHook); ok && p.opened.Load() {
			if err := p.callReload(hook.reload); errors.Is(err, ErrStopping) {
				return err
			} else if err != nil {
				f := Failure{Part: p.name, Phase: PhaseReload, Err: err}
				r.journal.fail(f)
				return f.located()
			}
		}
	}
	return nil
}

func (p *part) callReload(reload func(context.Context) error) error {
	t := &Task{Method: "reload"}
	ctx, err := beginTask(UntilCut(p.host.Load().life), t)
	if err != nil {
		return err
	}
	defer t.End()
	if p.app.health.stopping.fired() {
		return ErrStopping
	}
	limit := p.app.cfg.start
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("did not reload within %v: %w", limit, context.DeadlineExceeded))
	defer cancel()
	return spawn(ctx, t, reload).wait()
}
