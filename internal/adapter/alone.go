package adapter

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/known"
	"github.com/lastcall/lastcall/internal/latch"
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
	ctx, release := surviveRepeat(ctx)
	defer release()
	if err := app.Start(ctx); err != nil && !errors.Is(err, core.ErrStopping) {
		return err
	}
	select {
	case <-ctx.Done():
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
// since any other program may rely on that signal to end it. The context that it returns ends after ctx,
// once that is seen to, which may be before the start has returned.
func surviveRepeat(ctx context.Context) (_ context.Context, release func()) {
	if ctx.Err() != nil {
		return ctx, func() {} // Nothing will be served.
	}
	guarded, ignored := latch.Under(context.WithoutCancel(ctx)), make(chan os.Signal, 1)
	callOff := context.AfterFunc(ctx, func() {
		cause := context.Cause(ctx)
		if known.FromSignal(cause) {
			signal.Notify(ignored, syscall.SIGTERM)
		}
		guarded.Fire(cause)
	})
	return guarded, func() {
		if callOff() {
			guarded.Fire(nil)
		}
		<-guarded.Done()
		signal.Stop(ignored)
	}
}
