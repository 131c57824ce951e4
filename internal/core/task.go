package core

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/inflight"
)

// A Task is one request, call or other piece of a part's work. Between Begin and End the drain waits
// for it, and names it if it is cut. A server can embed it in a value that it allocates anyway.
//
// A Task is used once: set its names, call Prepare, then call Begin.
type Task struct {
	// Method and Path name the task in a report. Leave query strings out.
	Method, Path string
	// Route, if not nil, gives the pattern that Path matched. It is asked only during a shutdown, on
	// another goroutine, and must not block.
	Route fmt.Stringer

	// Entry is the task's place in its part's set.
	Entry inflight.Entry[Task]
	// Mark finds the stack of the function that was given to Run.
	Mark call.Mark

	arrival atomic.Uint32
	traceID atomic.Pointer[string]
	parent  context.Context
	scope   Scope
}

// Prepare makes t a task of the scope, and returns the context for its work: ctx, belonging to the part.
// It allocates nothing, and so does not make ctx end at the cut: that is left to the server's Cut.
// However ctx is ended then, its cause is [ErrCut].
func (t *Task) Prepare(ctx context.Context, scope Scope) context.Context {
	t.parent, t.scope = ctx, scope
	return (*taskContext)(t)
}

// Begin counts the task. It reports false, and the work must not run, once the part has drained or
// been cut, since its pools may be closing.
func (t *Task) Begin() bool { return t.scope.Enter(t, time.Time{}) }

// Enlist takes the place of Prepare and Begin for a request that may be running already, and whose
// context finds it in some other way. A zero time means that it begins now.
func (t *Task) Enlist(scope Scope, began time.Time) bool {
	if t.scope == nil {
		t.scope = scope
	}
	return t.scope.Enter(t, began)
}

// Scope returns what was given to Prepare or Enlist.
func (t *Task) Scope() Scope { return t.scope }

// End ends a task that Begin accepted. It does nothing to one that Begin refused, or that has ended.
func (t *Task) End() { t.scope.Leave(t) }

// Run calls f, in such a way that the report can give f's stack if the task is abandoned.
func (t *Task) Run(f func()) { t.Mark.Run(f) }

// SetTraceID gives the task a trace id, for the report to show if it is cut. Only the first counts.
func (t *Task) SetTraceID(id string) { t.traceID.CompareAndSwap(nil, &id) }

// TraceID returns the task's trace id, or nothing.
func (t *Task) TraceID() string {
	if id := t.traceID.Load(); id != nil {
		return *id
	}
	return ""
}

// An Arrival is what a task says about the traffic that still reaches a stopping app.
type Arrival uint32

// The kinds of arrival.
const (
	NotTraffic     Arrival = iota
	PinnedTraffic          // It comes from a client that no delay would move.
	MovableTraffic         // It comes from a client that a balancer sent.
)

// NoteArrival counts the task as a request that came after the shutdown began, unless it is no traffic.
// A delay that follows traffic then lasts longer. Call it after Begin.
//
// Pinned says that the client will stay on this connection until the drain sends it away, as on
// HTTP/2, so that its requests are no sign of a delay that is too short.
func (t *Task) NoteArrival(userAgent string, pinned bool) {
	if !t.scope.IsTraffic(t.Method, t.Path, userAgent) {
		return
	}
	arrival := MovableTraffic
	if pinned {
		arrival = PinnedTraffic
	}
	t.arrival.Store(uint32(arrival))
}

// Arrival returns what NoteArrival made of the task.
func (t *Task) Arrival() Arrival { return Arrival(t.arrival.Load()) }

// MarkProbe says that the request that ctx belongs to is no traffic.
func MarkProbe(ctx context.Context) {
	// The request may be any of the tasks around ctx, as when a handler is inside Do.
	for t := TaskOf(ctx); t != nil; t = TaskOf(t.parent) {
		t.arrival.Store(uint32(NotTraffic))
		if t.parent == nil {
			return
		}
	}
}

// TaskKey is the key under which a context holds its innermost *[Task]. The context of an HTTP/1
// connection holds the request that it has in hand, which is a nil *Task between requests.
type TaskKey struct{}

// TaskOf returns the innermost task that ctx belongs to, or nil.
func TaskOf(ctx context.Context) *Task {
	t, _ := ctx.Value(TaskKey{}).(*Task)
	return t
}

// InTask reports whether ctx came from a task, even one that has ended.
func InTask(ctx context.Context) bool { return ctx.Value(TaskKey{}) != nil }

// A taskContext is a Task seen as the context of its work.
type taskContext Task

func (c *taskContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *taskContext) Done() <-chan struct{}       { return c.parent.Done() }
func (c *taskContext) Err() error                  { return c.parent.Err() }

func (c *taskContext) Value(key any) any {
	switch key.(type) {
	case ScopeKey:
		return c.scope
	case TaskKey:
		return (*Task)(c)
	}
	// Servers such as grpc-go cancel without a cause. The cut's context answers only
	// the key by which context.Cause looks for one.
	if cut := c.scope.Cut(); cut.Err() != nil && context.Cause(cut) == ErrCut { //nolint:errorlint // It is never wrapped.
		if v := cut.Value(key); v != nil {
			return v
		}
	}
	return c.parent.Value(key)
}
