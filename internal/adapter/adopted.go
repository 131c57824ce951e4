package adapter

import (
	"context"
	"time"
)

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
	if err := await(ctx, a.stopped); err != nil {
		return err
	}
	return a.err
}

func (a *adopted) Cut(ctx context.Context) error {
	a.force()
	return await(ctx, a.stopped)
}

// await waits until done is closed or ctx ends.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
