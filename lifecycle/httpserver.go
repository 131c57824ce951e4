package lifecycle

import (
	"context"
	"time"

	"github.com/lastcall/lastcall/internal/core"
)

// Task is for package httpserver.
type Task = core.Task

// App is for package httpserver.
func (h *Host) App() *App { return h.part.app }

// Name is for package httpserver.
func (h *Host) Name() string { return h.part.name }

// Draining is for package httpserver.
func (h *Host) Draining() context.Context { return h.draining.Context }

// Deadline is for package httpserver.
func (h *Host) Deadline() time.Time { return (*hostScope)(h).Deadline() }

// Unhurried is for package httpserver.
func (h *Host) Unhurried() bool { return (*hostScope)(h).Unhurried() }

// Warn is for package httpserver.
func (h *Host) Warn(err error) { h.warn(err) }

// CountLost is for package httpserver.
func (h *Host) CountLost(n int, remedy string) { (*hostScope)(h).CountLost(n, remedy) }

// Prepare is for package httpserver.
func (h *Host) Prepare(ctx context.Context, t *Task) context.Context {
	return t.Prepare(ctx, (*hostScope)(h))
}
