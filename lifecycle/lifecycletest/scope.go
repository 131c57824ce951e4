package lifecycletest

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/lifecycle"
)

const scopeName = "test"

// A Scope stands in for an app in the unit test of one handler or worker. Under its context,
// [lifecycle.Go], [lifecycle.Do] and [lifecycle.UntilDrain] work as they do in a server, and
// [lifecycle.Handle.Get] returns the values from [Give]. Nothing is opened or bound.
type Scope struct {
	app    *lifecycle.App
	ctx    context.Context
	values sync.Map
	waited bool
}

// NewScope returns a scope that lasts until the test ends. If the test has not called
// [Scope.Wait] by then, an error from that fails it.
func NewScope(t testing.TB) *Scope {
	t.Helper()
	s := &Scope{app: lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)), lifecycle.GracePeriod(patience))}
	lifecycle.Add(s.app, scopeName, idleServer{s})
	door.To(s.app).WrapContext(func(ctx context.Context) context.Context {
		return door.With(ctx, door.Test{Value: s.values.Load, SkipDelay: true})
	})
	if err := s.app.Start(context.Background()); err != nil {
		t.Fatalf("lifecycletest: %v", err)
	}
	t.Cleanup(func() {
		if seen := s.waited; !seen && s.Wait() != nil {
			t.Errorf("lifecycletest: %v", s.Wait())
		}
	})
	return s
}

// Give makes handle.Get return value under the scope's context. The handle may come from an app
// that is never started, or be a new(lifecycle.Handle[T]). Its Lookup takes no context and is not
// affected; for that, start the app and use [Replace].
func Give[T any](s *Scope, handle *lifecycle.Handle[T], value T) { s.values.Store(handle, &value) }

// Context returns the context to give to the handler, as with httptest.NewRequestWithContext.
// For a worker, pass it through [context.WithCancel], and cancel that to tell the worker to stop.
func (s *Scope) Context() context.Context { return s.ctx }

// Wait drains the scope as a shutdown does. It ends the contexts of [lifecycle.UntilDrain], and
// waits up to 30 s for the work that was started with [lifecycle.Go] or [lifecycle.Do]. It returns
// the errors of that work and any given to [lifecycle.Fail]. No more work can begin afterwards.
func (s *Scope) Wait() error {
	s.waited = true
	var errs []error
	for _, f := range s.app.Shutdown().Failures {
		if f.Part == scopeName {
			errs = append(errs, f.Err)
		}
	}
	return errors.Join(errs...)
}

// An idleServer has no work of its own, so the app drains only the tasks of its context.
type idleServer struct{ scope *Scope }

func (s idleServer) Start(ctx context.Context) error {
	s.scope.ctx = lifecycle.UntilCut(ctx)
	return nil
}
func (idleServer) StopAdmitting(context.Context) error { return nil }
func (idleServer) Drain(context.Context) error         { return nil }
func (idleServer) Cut(context.Context) error           { return nil }
