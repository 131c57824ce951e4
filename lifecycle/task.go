package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/redact"
	"github.com/lastcall/lastcall/internal/warning"
)

// Go starts work that outlives the handler, worker or job that ctx came from.
// That part's drain waits for f, whose context is that of [UntilCut]. An error
// or panic from f is a warning. The name is for reports.
//
// Go returns [ErrStopping], and does not call f, once the part has drained or
// been cut. A handler can therefore count on it until its own context is cut.
//
// If ctx belongs to no app, as under httptest, Go still starts f, and logs with [slog.Default]
// that no drain will wait for it.
func Go(ctx context.Context, name string, f func(context.Context) error) error {
	if outsideAnyApp(ctx, name) {
		go func() {
			if err := call.Start(context.WithoutCancel(ctx), nil, f).Wait(); err != nil {
				slog.Warn("follow-up failed", "name", name, "error", redact.Error(err))
			}
		}()
		return nil
	}
	t := &core.Task{Method: "follow-up", Path: name}
	ctx, err := beginTask(UntilCut(ctx), t)
	if err == nil {
		go func() {
			defer t.End()
			warnOf(t, call.Start(ctx, &t.Mark, f).Wait())
		}()
	}
	return err
}

// Do calls f as a piece of work of the part that ctx came from, and returns its error.
// The drain waits for it, and at the cut names it and cancels its context. It is for
// goroutines that the app cannot see, such as a queue client's callbacks. On a [Server],
// a call that is not inside another task is a request, and so traffic for [PreStopQuiet].
//
// Like [Go], it returns [ErrStopping], and does not call f, once the part has drained or
// been cut. Unlike Go, it waits for f, and f's context also ends with ctx.
//
// A worker may return, and run its deferred calls, while f is still running. So a connection
// that f uses should be a part that the worker names in [After], not one that the worker closes.
// A call that may have lost its connection in that way is reported.
//
// If ctx belongs to no app, Do still calls f, and logs as Go does.
func Do(ctx context.Context, name string, f func(context.Context) error) error {
	if outsideAnyApp(ctx, name) {
		return f(ctx)
	}
	// The task wraps the latch, so that the cause is ErrCut even if the server's Cut ends ctx first.
	ctx, h := locate(ctx)
	nested := core.InTask(ctx)
	t, work := &core.Task{Method: "task", Path: name}, latch.Under(ctx)
	defer work.Fire(nil)
	ctx, err := beginTask(work.Context, t)
	if err != nil {
		return err
	}
	defer t.End()
	if h.part.traits.serves && h.part.health.stopping.Fired() && !nested {
		t.NoteArrival("", true)
	}
	defer work.Follow(h.cut)()
	t.Run(func() { err = f(ctx) })
	warnIfOrphaned(t, err)
	return err
}

// outsideAnyApp reports whether ctx belongs to no app, and if so logs what that means for the named work.
func outsideAnyApp(ctx context.Context, name string) bool {
	_, h := locate(ctx)
	if h == nil {
		slog.Warn("no drain will wait for this work, since its context belongs to no app", "name", name)
	}
	return h == nil
}

// warnIfOrphaned reports a call of Do that outlived its worker, whose deferred calls may have closed
// its connection. One that succeeded is trusted if the worker names a resource, which closes later.
func warnIfOrphaned(t *core.Task, err error) {
	h := hostOfTask(t)
	p := h.part
	if !h.returned.Load() || h.causedByCut(err) {
		return
	}
	if err == nil && slices.ContainsFunc(p.named, func(other *part) bool { return other.kind == kindResource }) {
		return
	}
	doubt := fmt.Errorf("%s was still running when the worker returned, so a connection that the worker closes was gone before it could acknowledge: "+
		"give that connection to lifecycle.Defer and name it in After", printable(t.Path))
	h.warn(warning.New("work outlived its worker", errors.Join(doubt, err)))
}

func beginTask(ctx context.Context, t *core.Task) (context.Context, error) {
	ctx, h := locate(ctx)
	if h == nil || h.part.server == nil {
		return nil, errors.New("lifecycle: Go and Do need the context of a handler, worker or job")
	}
	ctx = t.Prepare(ctx, (*hostScope)(h))
	if t.Begin() {
		return ctx, nil
	}
	if h.term.lost() {
		return nil, ErrLeaseLost
	}
	return nil, ErrStopping
}

// warnOf reports a task's error, unless it only echoes the cut.
func warnOf(t *core.Task, err error) {
	if err == nil || hostOfTask(t).causedByCut(err) {
		return
	}
	if t.Path != "" {
		err = fmt.Errorf("%s: %w", printable(t.Path), err)
	}
	if t.Method == "follow-up" {
		err = warning.New("follow-up failed", err)
	}
	hostOfTask(t).warn(err)
}

func (h *Host) causedByCut(err error) bool {
	return h.cut.Fired() && !call.Crashed(err) && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(h.cut)))
}

// hostOfTask returns the host that the task was begun on.
func hostOfTask(t *core.Task) *Host { return (*Host)(t.Scope().(*hostScope)) }

// SetTraceID gives the task that ctx belongs to a trace id, for the report to show if
// it is cut. Only the first counts. Package autoconfig calls it for each server span.
//
// Call it before the handler returns. After that, an HTTP/1 request's context leads to its connection's next request.
func SetTraceID(ctx context.Context, id string) {
	if t := core.TaskOf(ctx); t != nil {
		t.SetTraceID(id)
	}
}

func (h *Host) describe(t *core.Task) Work {
	w := Work{Part: h.part.name, Method: printable(t.Method), Path: printable(t.Path), TraceID: printable(t.TraceID())}
	if began := h.tasks.Began(&t.Entry); !began.IsZero() {
		w.Age = time.Since(began)
	}
	if t.Method == "worker" { // Its uptime would say nothing of how long the drain has waited.
		w.Age = min(w.Age, time.Since(h.part.condition().since))
	}
	return w
}

// maxText bounds a client's text in a report.
const maxText = 256

// printable cuts s short, escapes what is not printable and hides the secrets of any URL, since a
// client may have chosen it.
func printable(s string) string {
	if len(s) > maxText {
		s = redact.Text(s[:maxText]) + "..."
	} else {
		s = redact.Text(s)
	}
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}
