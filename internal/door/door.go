// Package door is how the library's other packages reach the inside of an app, without adding
// names to the API of package lifecycle and without importing it.
package door

import (
	"context"
	"log/slog"
	"time"
)

// An App is what the library's own packages may do to an app, beyond what a program may.
// Refuse, WrapContext, LogTo, Correlate and TakeOver panic once the app has started.
type App interface {
	// Refuse makes the start fail with err before any part has started. It does nothing if err is nil.
	Refuse(err error)
	// WrapContext adds values to the context that each part starts with. The function is
	// called once, as the app starts.
	WrapContext(wrap func(context.Context) context.Context)
	// LogTo sends the app's own lines of log to h as well as to its logger.
	LogTo(h slog.Handler)
	// Correlate gives the function that names the trace of a start, shutdown or upgrade as a
	// W3C traceparent, or returns nothing if there is none. That function may be called on any
	// goroutine, before or after the observers have heard of the step.
	Correlate(traceParent func(Root) string)
	// HandOver is the old process's half of an upgrade in place. It is refused while the app is not
	// serving, and during another HandOver. Call it in a task, so that the drain waits for it.
	//
	// The function starts the successor, and returns its process id once that is serving. An error is
	// reported as a warning, and the app goes on. Otherwise the shutdown begins, with the cause ErrReplaced.
	// If a stop came first, HandOver returns ErrStopping, and the caller must end the successor.
	HandOver(start func(traceParent string) (pid int, err error)) error
	// TakeOver makes the app the successor of a process that is in HandOver.
	//
	// When the app would first be ready, and each required announcement has been tried, confirm is
	// called with a context that ends at Stopping. The app is serving and ready only once that has
	// returned nil, and an error fails the start. If it returns nil just after a stop, the app stops as
	// one that has served. Until then the announcements are the old process's to withdraw.
	TakeOver(traceParent string, confirm func(context.Context) error)
	// Reannounce makes the app's announcements again. Call it once the app has started.
	Reannounce()
	// GuardSignals keeps the signals that would kill the process by accident from doing so,
	// until release is called. It is for a caller that has its own way to stop the app.
	GuardSignals() (release func())
}

// A Root is a step that begins a trace.
type Root struct {
	Name, Phase string
	Start       time.Time
	Link        string // This is the traceparent of the upgrade that started this process.
}

// AppKey is the key under which the context from an app's Stopping method holds its [App].
type AppKey struct{}

// To returns the inside of a *lifecycle.App.
func To(app interface{ Stopping() context.Context }) App {
	return app.Stopping().Value(AppKey{}).(App)
}

// OwnLine is the key that is set in the context with which an app writes its own lines of log.
type OwnLine struct{}
