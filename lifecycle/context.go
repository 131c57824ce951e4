package lifecycle

import (
	"context"
	"errors"
	"fmt"
)

// UntilCut returns a context that has the values of ctx and ends only when the
// part that ctx came from is cut, with the cause [ErrCut], or closed. A worker
// uses it to finish the item in hand after it was told to stop.
//
// If ctx did not come from one of an app's parts, UntilCut returns it as it is.
func UntilCut(ctx context.Context) context.Context {
	if ctx, h := locate(ctx); h != nil {
		return h.untilCut(ctx)
	}
	return ctx
}

// Go starts work that outlives the handler, worker or job that ctx came from.
// That part's drain waits for f, whose context is that of [UntilCut]. An error
// or panic from f is a warning. The name is for reports.
//
// Go returns [ErrStopping], and does not call f, once the part has drained or
// been cut. A handler can therefore count on it until its own context is cut.
func Go(ctx context.Context, name string, f func(context.Context) error) error {
	t := &Task{Method: "follow-up", Path: name}
	ctx, err := beginTask(UntilCut(ctx), t)
	if err == nil {
		go func() {
			defer t.End()
			t.warnOf(spawn(ctx, t, f).wait())
		}()
	}
	return err
}

// Do calls f as a piece of work of the part that ctx came from, and returns its error.
// The drain waits for it, and at the cut names it and cancels its context. It is for
// goroutines that the app cannot see, such as a queue client's callbacks.
//
// Like [Go], it returns [ErrStopping], and does not call f, once the part has drained or
// been cut. Unlike Go, it waits for f, and f's context also ends with ctx.
func Do(ctx context.Context, name string, f func(context.Context) error) error {
	t := &Task{Method: "task", Path: name}
	ctx, err := beginTask(ctx, t)
	if err != nil {
		return err
	}
	defer t.End()
	work := latchUnder(ctx)
	defer work.fire(nil)
	defer context.AfterFunc(t.host.cut, func() { work.fire(ErrCut) })()
	t.Run(func() { err = f(work.Context) })
	return err
}

func beginTask(ctx context.Context, t *Task) (context.Context, error) {
	ctx, h := locate(ctx)
	if h == nil || h.tasks == nil {
		return nil, errors.New("lifecycle: Go and Do need the context of a handler, worker or job")
	}
	if ctx = h.Prepare(ctx, t); !t.Begin() {
		return nil, ErrStopping
	}
	return ctx, nil
}

// warnOf reports a task's error, unless it only echoes the cut.
func (t *Task) warnOf(err error) {
	if err == nil || t.host.causedByCut(err) {
		return
	}
	if t.Path != "" {
		err = fmt.Errorf("%s: %w", printable(t.Path), err)
	}
	t.host.Warn(err)
}

func (h *Host) causedByCut(err error) bool {
	return h.cut.fired() && (errors.Is(err, context.Canceled) || errors.Is(err, ErrCut))
}

// Fail says that the part that ctx came from has died, as a [Server] does when
// it can no longer accept work. If the part is required, the run begins and the
// exit code is 1. Only a part's first failure counts. Fail does nothing if err
// is nil or ctx did not come from a part.
func Fail(ctx context.Context, err error) {
	if h := HostOf(ctx); h != nil && err != nil {
		h.part.die(h.part.app.health.currentPhase(), err)
	}
}
