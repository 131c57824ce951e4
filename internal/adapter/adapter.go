// Package adapter is what httpserver and grpcserver have in common above the drain: finding
// out which server, if any, there is to stop.
package adapter

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/drain"
)

// Running is a server that is serving.
type Running interface {
	StopAdmitting(context.Context) error
	Drain(context.Context) error
	Cut(context.Context) error
}

// An Adapter takes one server of type S through start and shutdown.
type Adapter[S comparable] struct {
	// Net says where and how to listen.
	Net []drain.Option
	// OnlyAlone says that an option was given which only [ServeAlone] can use.
	OnlyAlone bool
	// Make returns the server. It is called once for each start.
	Make func(context.Context) (S, error)
	// Serve starts serving. It is nil if the server is serving already.
	Serve func(context.Context, S) (Running, error)
	// Adopt takes over a server that is serving, and leaves it as it is.
	Adopt func(context.Context, S) Running

	started atomic.Bool
	scope   atomic.Pointer[core.Scope]
	running atomic.Pointer[Running]
}

// Start makes the server and serves or adopts it. Only an app that retries may call it again.
func (a *Adapter[S]) Start(ctx context.Context) error {
	scope := core.ScopeOf(ctx)
	if a.started.Swap(true) && !a.isRetry(scope) {
		return call.Final(errors.New("the server has been started before"))
	}
	if scope != nil {
		a.scope.Store(&scope)
	}
	if a.OnlyAlone {
		return call.Final(errors.New("the option Lifecycle is only for Serve: give those options to lifecycle.New"))
	}
	if a.Serve == nil && len(a.Net) > 0 {
		return call.Final(errors.New("an adopted server takes no address or listener"))
	}
	return a.obtain(ctx, a.Serve)
}

// isRetry reports whether scope is a later attempt of the part whose start has failed.
func (a *Adapter[S]) isRetry(scope core.Scope) bool {
	previous := a.scope.Load()
	if scope == nil || previous == nil || a.running.Load() != nil {
		return false
	}
	return (*previous).App() == scope.App() && (*previous).Name() == scope.Name()
}

func (a *Adapter[S]) obtain(ctx context.Context, serve func(context.Context, S) (Running, error)) (err error) {
	if core.ScopeOf(ctx) == nil {
		return errors.New("the context must come from a lifecycle.App")
	}
	var server, none S
	if a.Make != nil {
		server, err = a.Make(ctx)
		if err != nil {
			return err
		}
	}
	if server == none {
		return call.Final(errors.New("there is no server to run: got nil"))
	}
	var running Running
	if serve == nil {
		running = a.Adopt(ctx, server)
	} else {
		running, err = serve(ctx, server)
	}
	if err == nil {
		a.running.Store(&running)
	}
	return err
}

// Addr returns the address that Start bound, or nil.
func (a *Adapter[S]) Addr() net.Addr {
	if scope := a.scope.Load(); scope != nil {
		return (*scope).Addr()
	}
	return nil
}

// StopAdmitting stops the server that Start gave. If Start never ran, a type that
// embeds the adapter has replaced it, and Make is the only way to its server.
func (a *Adapter[S]) StopAdmitting(ctx context.Context) error {
	if !a.started.Swap(true) {
		if err := a.obtain(ctx, nil); err != nil {
			return err
		}
	}
	return a.ifRunning(ctx, Running.StopAdmitting)
}

// Drain drains the server, if there is one.
func (a *Adapter[S]) Drain(ctx context.Context) error { return a.ifRunning(ctx, Running.Drain) }

// Cut cuts the server, if there is one.
func (a *Adapter[S]) Cut(ctx context.Context) error { return a.ifRunning(ctx, Running.Cut) }

func (a *Adapter[S]) ifRunning(ctx context.Context, method func(Running, context.Context) error) error {
	if running := a.running.Load(); running != nil {
		return method(*running, ctx)
	}
	return nil
}
