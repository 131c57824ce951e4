// Package core is what an app shares with the library's own servers: the scope of a part, and the
// tasks that run in it. Package lifecycle makes the scopes, and a context carries one to a server.
package core

import (
	"context"
	"errors"
	"net"
	"time"
)

// Package lifecycle exports and documents these errors.
var (
	ErrStopping = errors.New("shutting down")
	ErrCut      = errors.New("cut by shutdown")
)

// A Scope is one part's view of its app. Each attempt to start has a scope of its own.
type Scope interface {
	// App returns the *lifecycle.App that the part is in.
	App() App
	// Name returns the part's name.
	Name() string

	// Draining returns a context that ends when the part has closed admission.
	Draining() context.Context
	// Cut returns a context that ends, with the cause [ErrCut], when the part's time is up. It also
	// ends when the part has closed.
	Cut() context.Context
	// Deadline returns when a server is due to be cut, so that it can fit its own waits inside that.
	// It is zero before StopAdmitting. After an upgrade it moves forward if the hold ends early.
	// A second signal brings the cut forward without moving it.
	Deadline() time.Time
	// Unhurried reports whether the drain may wait, as by holding idle connections: a successor is
	// serving, the hold that comes before the grace period is not over, and no server or worker
	// waits for this part to stop. The answer changes to false during a drain, so ask again.
	Unhurried() bool

	// Warn reports a fault of the part that leaves the exit code alone. It ignores nil.
	Warn(err error)
	// Fail says that the part has died. It ignores nil.
	Fail(err error)
	// CountLost counts requests that the stop lost before any handler saw them, or whose answers may
	// not have arrived. The remedy, such as "a longer GracePeriod", goes into the one warning that
	// the part gets for them. Call it before Drain or Cut returns.
	CountLost(n int, remedy string)

	// SetAddr publishes the address that the server is bound to, and Addr returns that or nil.
	SetAddr(addr net.Addr)
	Addr() net.Addr
	// SetHeld gives a function that lists the tasks that have ended but that the server is not done
	// with, as when a response is still undelivered. It is called once, just before the cut, and must
	// not block. What it lists is named as cut.
	//
	// A server that calls SetHeld vouches that it has no work beyond those and its running tasks. Any
	// other counts as cut if it is still draining at the deadline.
	SetHeld(list func() []*Task)
	// SetUnlisted says that the server runs requests that are not in the part's set of tasks.
	SetUnlisted(requests Unlisted)

	// Enter puts a task that began at the given time, or now if that is zero, in the part's set, and
	// Leave takes it out. They are for [Task], whose methods a server calls.
	Enter(t *Task, began time.Time) bool
	Leave(t *Task)
	// IsTraffic reports whether a request can keep the pre-stop delay going. A probe cannot, and nor
	// can a request to a server that stops last.
	IsTraffic(method, path, userAgent string) bool
}

// An App is a *lifecycle.App, which this package cannot name.
type App interface {
	// Stopping returns a context that ends when the shutdown begins.
	Stopping() context.Context
}

// Unlisted stands for the requests that are recorded only on their connections. That saves each of them
// the cost of the set of tasks, which only a shutdown needs.
type Unlisted interface {
	// Count returns how many there are.
	Count() int
	// Enlist moves them into the set. If the app is stopping, all later ones go there by themselves.
	Enlist()
}

// ScopeKey is the key under which a context holds its [Scope].
type ScopeKey struct{}

// ScopeOf returns the scope of the part that ctx belongs to, or nil.
func ScopeOf(ctx context.Context) Scope {
	scope, _ := ctx.Value(ScopeKey{}).(Scope)
	return scope
}

// Attach returns ctx as a context that belongs to the scope. It does not end at the cut.
func Attach(ctx context.Context, scope Scope) context.Context {
	return context.WithValue(ctx, ScopeKey{}, scope)
}
