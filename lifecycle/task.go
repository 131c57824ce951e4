package lifecycle

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
)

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

	parent     context.Context
	host       *Host
	traceID    atomic.Pointer[string]
	began      time.Duration // since the set's epoch
	prev, next *Task
	arrival    atomic.Uint32
	shard      uint8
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
// has drained or been cut, since its pools may be closing.
func (t *Task) Begin() bool { return t.host.tasks.add(t) }

// End ends a task that Begin accepted.
func (t *Task) End() {
	if t.arrival.Load() != notTraffic {
		t.host.part.app.run.traffic.note(t)
	}
	t.host.tasks.remove(t)
}

// Run calls f, in such a way that the report can give f's stack if the task is
// abandoned. It costs nothing otherwise.
//
//go:noinline
func (t *Task) Run(f func()) {
	f()
	runtime.KeepAlive(t) // A dump then shows t's address in this frame.
}

type taskKey struct{}

// SetTraceID gives the task that ctx belongs to a trace id, for the report to show if
// it is cut. Only the first counts. Package autoconfig calls it for each server span.
func SetTraceID(ctx context.Context, id string) {
	if t, ok := ctx.Value(taskKey{}).(*Task); ok {
		t.traceID.CompareAndSwap(nil, &id)
	}
}

func (t *Task) describe() Work {
	w := Work{Part: t.host.part.name, Method: printable(t.Method), Path: printable(t.Path), Age: t.host.tasks.age(t)}
	if id := t.traceID.Load(); id != nil {
		w.TraceID = printable(*id)
	}
	return w
}

// maxText bounds a client's text in a report.
const maxText = 256

// printable cuts s short and escapes what is not printable, since a client chose it.
func printable(s string) string {
	if len(s) > maxText {
		s = s[:maxText] + "..."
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
	if cut := c.host.cut; cut.fired() && context.Cause(cut) == ErrCut { //nolint:errorlint // It is never wrapped.
		if v := cut.Value(key); v != nil {
			return v
		}
	}
	return c.parent.Value(key)
}
