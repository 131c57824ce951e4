package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// maxBacklog bounds, beyond what the parts' own steps need, the events that wait
// for an observer that is stuck.
const maxBacklog = 4096

// Observe adds an observer. It hears of each [Event] in order, on a goroutine of
// its own, so it never delays the app, and it may lag: use the times in the
// events. One that falls thousands of events behind misses some.
//
// The last event is the *[Report], which is the moment to flush. The context
// ends with the flush limit. An observer's first error or panic is reported as a
// warning, and it goes on hearing events.
func (a *App) Observe(observe func(context.Context, Event) error) {
	a.beforeLaunch(func() { a.observers = append(a.observers, newObserver(observe)) })
}

type observer struct {
	observe func(context.Context, Event) error
	// hearsFlush marks the log and the reporter, which end after the others so
	// that they can tell how those ended.
	hearsFlush bool

	expired latch
	wake    chan struct{}
	done    chan struct{}

	// Guarded by App.mu.
	queue  []Event
	closed bool
}

func newObserver(observe func(context.Context, Event) error) *observer {
	return &observer{observe: observe, expired: newLatch(context.Background()), wake: make(chan struct{}, 1), done: make(chan struct{})}
}

// emit queues e for every observer. The caller holds a.mu.
func (a *App) emit(e Event) {
	_, final := e.(*Report)
	for _, o := range a.observers {
		if !o.closed && (final || len(o.queue) < maxBacklog+16*len(a.parts)) {
			o.queue = append(o.queue, e)
			o.closed = final && !o.hearsFlush
			o.nudge()
		}
	}
}

func (o *observer) nudge() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *observer) deliver(a *App) {
	defer close(o.done)
	warned := false
	for closed := false; !closed; {
		<-o.wake
		a.mu.Lock()
		events := o.queue
		o.queue, closed = nil, o.closed
		a.mu.Unlock()
		for _, e := range events {
			err := protect(o.expired, func(ctx context.Context) error { return o.observe(ctx, e) })
			if o.expired.fired() {
				return
			}
			if _, final := e.(*Report); err != nil && final {
				a.fail(Failure{Phase: PhaseFlush, Err: err})
			} else if err != nil && !warned {
				warned = true
				a.fail(Failure{Phase: a.currentPhase(), Err: fmt.Errorf("observer: %w", err)})
			}
		}
	}
}

// flush hands out the report, waits for the observers and makes it final.
func (a *App) flush() {
	a.setPhase(PhaseFlush)
	deadline := time.Now().Add(a.cfg.flush)
	a.mu.Lock()
	a.emit(a.newReport())
	a.mu.Unlock()

	// The last twentieth is kept for saying that the rest was not enough.
	a.awaitObservers(false, deadline.Add(-a.cfg.flush/20))
	a.hold(PhaseFlush)
	a.awaitObservers(true, deadline)

	a.mu.Lock()
	defer a.mu.Unlock()
	a.report = a.newReport()
	a.status.finished = true
	a.statusChanged()
}

func (a *App) awaitObservers(hearsFlush bool, deadline time.Time) {
	group := slices.DeleteFunc(slices.Clone(a.observers), func(o *observer) bool { return o.hearsFlush != hearsFlush })
	a.mu.Lock()
	for _, o := range group {
		o.closed = true
		o.nudge()
	}
	a.mu.Unlock()

	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	late := 0
	for _, o := range group {
		select {
		case <-o.done:
		case <-ctx.Done():
			select {
			case <-o.done:
			default:
				late++
			}
		}
	}
	for _, o := range group {
		o.expired.fire(context.DeadlineExceeded)
	}
	if late > 0 && a.cfg.flush > 0 {
		err := fmt.Errorf("%d of the observers did not finish within %v: %w", late, a.cfg.flush, context.DeadlineExceeded)
		a.fail(Failure{Phase: PhaseFlush, Err: err})
	}
}
