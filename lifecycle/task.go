package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/inflight"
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
	t := &Task{Method: "follow-up", Path: name}
	ctx, err := beginTask(UntilCut(ctx), t)
	if err == nil {
		go func() {
			defer t.End()
			t.warnOf(call.Start(ctx, &t.mark, f).Wait())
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
	ctx, _ = locate(ctx)
	t, work := &Task{Method: "task", Path: name}, latch.Under(ctx)
	defer work.Fire(nil)
	ctx, err := beginTask(work.Context, t)
	if err != nil {
		return err
	}
	defer t.End()
	if p := t.host.part; p.traits.serves && p.health.stopping.Fired() && taskOf(t.parent) == nil {
		t.NoteArrival("", true)
	}
	defer work.Follow(t.host.cut)()
	t.Run(func() { err = f(ctx) })
	t.warnIfOrphaned(err)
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
func (t *Task) warnIfOrphaned(err error) {
	p := t.host.part
	if !t.host.returned.Load() || t.host.causedByCut(err) {
		return
	}
	if err == nil && slices.ContainsFunc(p.named, func(other *part) bool { return other.kind == kindResource }) {
		return
	}
	doubt := fmt.Errorf("%s was still running when the worker returned, so a connection that the worker closes was gone before it could acknowledge: "+
		"give that connection to lifecycle.Defer and name it in After", printable(t.Path))
	t.host.Warn(warning.New("work outlived its worker", errors.Join(doubt, err)))
}

func beginTask(ctx context.Context, t *Task) (context.Context, error) {
	ctx, h := locate(ctx)
	if h == nil || h.part.server == nil {
		return nil, errors.New("lifecycle: Go and Do need the context of a handler, worker or job")
	}
	if ctx = h.Prepare(ctx, t); t.Begin() {
		return ctx, nil
	}
	if h.term.lost() {
		return nil, ErrLeaseLost
	}
	return nil, ErrStopping
}

// warnOf reports a task's error, unless it only echoes the cut.
func (t *Task) warnOf(err error) {
	if err == nil || t.host.causedByCut(err) {
		return
	}
	if t.Path != "" {
		err = fmt.Errorf("%s: %w", printable(t.Path), err)
	}
	if t.Method == "follow-up" {
		err = warning.New("follow-up failed", err)
	}
	t.host.Warn(err)
}

func (h *Host) causedByCut(err error) bool {
	return h.cut.Fired() && !call.Crashed(err) && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(h.cut)))
}

// A Task is one request, call or other piece of a server's work. Between Begin and
// End the drain waits for it, and names it if it is cut. It is for adapters, which
// can embed it in a value that they allocate anyway; other code uses [Do] or [Go].
//
// A Task is used once: set its fields, pass it to [Host.Prepare], then call Begin.
type Task struct {
	// Method and Path name the task, as in [Work]. Leave query strings out.
	Method, Path string
	// Route, if not nil, gives the pattern that Path matched. It is asked only if the
	// task is cut, on another goroutine, and must not block.
	Route fmt.Stringer

	parent  context.Context
	host    *Host
	entry   inflight.Entry[Task]
	traceID atomic.Pointer[string]
	arrival atomic.Uint32
	mark    call.Mark
}

// Prepare makes t a task of the part, and returns the context for its work: ctx,
// belonging to the part. It allocates nothing, and so does not make ctx end at the cut:
// that is left to the server's Cut, or to a ctx from [UntilCut]. However ctx is ended
// then, its cause is [ErrCut].
func (h *Host) Prepare(ctx context.Context, t *Task) context.Context {
	t.parent, t.host = ctx, h
	return (*taskContext)(t)
}

// Begin counts the task. It reports false, and the work must not run, once the part
// has drained or been cut, since its pools may be closing. It panics if the task is running.
func (t *Task) Begin() bool {
	if t.entry.Linked() {
		panic("lifecycle: Task.Begin was called again on a task that has not ended")
	}
	term := t.host.term
	if term != nil && !term.enter() {
		return false
	}
	added := t.host.tasks.Add(&t.entry, t)
	if term != nil && !added {
		term.leave()
	}
	return added
}

// End ends a task that Begin accepted. It does nothing to one that Begin refused, or that has ended.
func (t *Task) End() {
	if t.arrival.Load() != notTraffic {
		t.host.part.traffic.note(t)
	}
	// The lease hears first, since its turn to stop may follow as soon as the task is removed.
	if t.host.term != nil && t.entry.Linked() {
		t.host.term.leave()
	}
	t.host.tasks.Remove(&t.entry)
}

// Run calls f, in such a way that the report can give f's stack if the task is
// abandoned. It costs nothing otherwise.
func (t *Task) Run(f func()) { t.mark.Run(f) }

func (t *Task) began() time.Time { return t.host.tasks.Began(&t.entry) }

type taskKey struct{}

// taskOf returns the innermost task that ctx belongs to, or nil.
func taskOf(ctx context.Context) *Task {
	t, _ := ctx.Value(taskKey{}).(*Task)
	return t
}

// SetTraceID gives the task that ctx belongs to a trace id, for the report to show if
// it is cut. Only the first counts. Package autoconfig calls it for each server span.
func SetTraceID(ctx context.Context, id string) {
	if t := taskOf(ctx); t != nil {
		t.traceID.CompareAndSwap(nil, &id)
	}
}

func (t *Task) describe() Work {
	w := Work{Part: t.host.part.name, Method: printable(t.Method), Path: printable(t.Path)}
	if began := t.began(); !began.IsZero() {
		w.Age = time.Since(began)
	}
	if t.Method == "worker" { // Its uptime would say nothing of how long the drain has waited.
		w.Age = min(w.Age, time.Since(t.host.part.condition().since))
	}
	if id := t.traceID.Load(); id != nil {
		w.TraceID = printable(*id)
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

// A taskContext is a Task seen as the context of its work.
type taskContext Task

func (c *taskContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *taskContext) Done() <-chan struct{}       { return c.parent.Done() }
func (c *taskContext) Err() error                  { return c.parent.Err() }

func (c *taskContext) Value(key any) any {
	switch key.(type) {
	case hostKey:
		return c.host
	case taskKey:
		return (*Task)(c)
	}
	// Servers such as grpc-go cancel without a cause. The cut's context answers only
	// the key by which context.Cause looks for one.
	if cut := c.host.cut; cut.Fired() && context.Cause(cut) == ErrCut { //nolint:errorlint // It is never wrapped.
		if v := cut.Value(key); v != nil {
			return v
		}
	}
	return c.parent.Value(key)
}
