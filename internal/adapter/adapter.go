// Package adapter is what httpserver and grpcserver have in common above the
// connections: where to listen, and which server, if any, there is to stop.
package adapter

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/conns"
	"github.com/lastcall/lastcall/internal/link"
)

// ErrNoServer is the error for a nil server, or a nil function to make one.
var ErrNoServer = errors.New("there is no server to run: got nil")

// Running is a server that is serving.
type Running interface {
	StopAdmitting(context.Context) error
	Drain(context.Context) error
	Cut(context.Context) error
}

// A Place is where a server is to listen.
type Place struct {
	Address  string
	Listener net.Listener
}

// Listen binds the address, unless there is a listener.
func (p Place) Listen(ctx context.Context) (*conns.Listener, error) {
	if err := ctx.Err(); err != nil {
		return nil, err // The start was cancelled while the server was being made.
	}
	switch {
	case p.Listener != nil:
		return conns.Borrow(p.Listener), nil
	case link.ControlsOf(ctx).FreePorts:
		return conns.Bind(ctx, "127.0.0.1:0")
	}
	return conns.Bind(ctx, p.Address)
}

// An Adapter takes one server of type *S through start and shutdown.
type Adapter[S any] struct {
	Place
	// Make returns the server. It is called at most once.
	Make func(context.Context) (*S, error)
	// Serve starts serving. It is nil if the server is serving already.
	Serve func(context.Context, *link.Part, *S) (Running, error)
	// Adopt takes over a server that is serving, and leaves it as it is.
	Adopt func(*link.Part, *S) Running

	used    atomic.Bool
	part    atomic.Pointer[link.Part]
	running atomic.Pointer[Running]
}

// Start makes the server and serves or adopts it.
func (a *Adapter[S]) Start(ctx context.Context) error {
	if a.used.Swap(true) {
		return errors.New("the server has been started before")
	}
	if a.Serve == nil && (a.Address != "" || a.Listener != nil) {
		return errors.New("an adopted server takes no address or listener")
	}
	return a.obtain(ctx, a.Serve)
}

func (a *Adapter[S]) obtain(ctx context.Context, serve func(context.Context, *link.Part, *S) (Running, error)) error {
	part := link.PartOf(ctx)
	if part == nil {
		return errors.New("the context must come from a lifecycle.App")
	}
	if a.Make == nil {
		return ErrNoServer
	}
	server, err := a.Make(ctx)
	if err != nil {
		return err
	}
	if server == nil {
		return ErrNoServer
	}
	var running Running
	if serve == nil {
		running = a.Adopt(part, server)
	} else if running, err = serve(ctx, part, server); err != nil {
		return err
	}
	a.part.Store(part)
	a.running.Store(&running)
	return nil
}

// Addr returns the address that Start bound, or nil.
func (a *Adapter[S]) Addr() net.Addr {
	if part := a.part.Load(); part != nil {
		return part.Server().Addr
	}
	return nil
}

// StopAdmitting stops the server that Start gave. If Start never ran, a type that
// embeds the adapter has replaced it, and Make is the only way to its server.
func (a *Adapter[S]) StopAdmitting(ctx context.Context) error {
	if !a.used.Swap(true) {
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

// closeListenersTime is how long an adopted server's graceful stop gets to close
// its listeners. Neither net/http nor grpc-go says when it has.
const closeListenersTime = 10 * time.Millisecond

// Adopted runs a server's own two ways of stopping as a [Running].
func Adopted(graceful func(context.Context) error, force func()) Running {
	return &adopted{graceful: graceful, force: force, stopped: make(chan struct{})}
}

type adopted struct {
	graceful func(context.Context) error
	force    func()
	stopped  chan struct{}
	err      error
}

func (a *adopted) StopAdmitting(ctx context.Context) error {
	go func() {
		defer close(a.stopped)
		a.err = a.graceful(ctx)
	}()
	select {
	case <-a.stopped:
	case <-time.After(closeListenersTime):
	}
	return nil
}

func (a *adopted) Drain(ctx context.Context) error {
	if err := Await(ctx, a.stopped); err != nil {
		return err
	}
	return a.err
}

func (a *adopted) Cut(ctx context.Context) error {
	a.force()
	return Await(ctx, a.stopped)
}

// Await waits until done is closed or ctx ends.
func Await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
