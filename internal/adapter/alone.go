package adapter

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/drain"
)

// An App is a *lifecycle.App, whose report has the type R.
type App[R interface{ Err() error }] interface {
	core.App
	Start(context.Context) error
	Stop(cause error)
	Shutdown() R
}

// ServeAlone runs an app until ctx ends or its server dies. The app's only part must be the server that
// the adapter is inside.
func ServeAlone[S comparable, R interface{ Err() error }](ctx context.Context, a *Adapter[S], app App[R]) error {
	a.OnlyAlone = false
	defer door.To(app).GuardSignals()()
	defer a.closeUnservedListener()
	if err := app.Start(ctx); err != nil && !errors.Is(err, core.ErrStopping) {
		return err
	}
	select {
	case <-ctx.Done():
		defer surviveRepeat(context.Cause(ctx))()
		app.Stop(context.Cause(ctx))
	case <-app.Stopping().Done():
	}
	return app.Shutdown().Err()
}

// closeUnservedListener closes a supplied listener that no drain has, as the Serve methods of net/http and
// grpc-go do however they return.
func (a *Adapter[S]) closeUnservedListener() {
	if l := drain.Configure(a.Net).Listener; l != nil && a.running.Load() == nil {
		_ = l.Close() // A start that got as far as serving has closed it already.
	}
}

// surviveRepeat keeps a second SIGTERM, which some platforms send, from killing a program that stopped
// listening after the first. It does nothing unless a context from signal.NotifyContext gave the cause,
// since any other program may rely on that signal to end it.
func surviveRepeat(cause error) (release func()) {
	if !strings.HasSuffix(cause.Error(), " signal received") {
		return func() {}
	}
	ignored := make(chan os.Signal, 1)
	signal.Notify(ignored, syscall.SIGTERM)
	return func() { signal.Stop(ignored) }
}
