package lifecycle

import "context"

// A loop is the [Server] behind a worker, job, check, announcement or reload hook: one
// goroutine that ends by watching the part's contexts.
type loop struct {
	run  func(context.Context, *Host)
	done chan struct{}
}

func newLoop(run func(context.Context, *Host)) *loop { return &loop{run, make(chan struct{})} }

func (l *loop) Start(ctx context.Context) error {
	go func() {
		defer close(l.done)
		l.run(ctx, HostOf(ctx))
	}()
	return nil
}

func (l *loop) StopAdmitting(context.Context) error { return nil }

func (l *loop) Drain(ctx context.Context) error {
	if !closedBefore(l.done, ctx.Done()) {
		return ctx.Err()
	}
	return nil
}

func (l *loop) Cut(ctx context.Context) error { return l.Drain(ctx) }

// awaitReadiness reports whether the app was ready before it was stopping.
func (h *health) awaitReadiness() bool {
	return closedBefore(h.wasReady.Done(), h.stopping.Done()) && !h.stopping.fired()
}
