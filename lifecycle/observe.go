package lifecycle

import (
	"context"
	"fmt"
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
	a.graph.change(func() { a.journal.addObserver(observe, false) })
}

type observer struct {
	observe func(context.Context, Event) error
	// hearsFlush marks the log and the reporter, which end after the others so
	// that they can tell how those ended.
	hearsFlush bool

	expired latch
	wake    chan struct{}
	done    chan struct{}

	// Guarded by journal.mu.
	queue  []Event
	closed bool
}

func (j *journal) addObserver(observe func(context.Context, Event) error, hearsFlush bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.observers = append(j.observers, &observer{
		observe: observe, hearsFlush: hearsFlush, expired: newLatch(), wake: make(chan struct{}, 1), done: make(chan struct{}),
	})
}

func (o *observer) enqueue(e Event, backlog int) {
	if _, final := e.(*Report); !o.closed && (final || len(o.queue) < backlog) {
		o.queue = append(o.queue, e)
		o.closed = final && !o.hearsFlush
		o.nudge()
	}
}

func (o *observer) nudge() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// startDelivery gives each observer its goroutine.
func (j *journal) startDelivery(parts int, warn func(error)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.backlog = 16 * parts
	for _, o := range j.observers {
		go j.deliver(o, warn)
	}
}

func (j *journal) deliver(o *observer, warn func(error)) {
	defer close(o.done)
	warned := false
	for closed := false; !closed; {
		<-o.wake
		j.mu.Lock()
		events := o.queue
		o.queue, closed = nil, o.closed
		j.mu.Unlock()
		for _, e := range events {
			err := protect(o.expired, func(ctx context.Context) error { return o.observe(ctx, e) })
			if o.expired.fired() {
				return
			}
			if _, final := e.(*Report); err != nil && final {
				j.fail(Failure{Phase: PhaseFlush, Err: err})
			} else if err != nil && !warned {
				warned = true
				warn(fmt.Errorf("observer: %w", err))
			}
		}
	}
}

// endDelivery waits for one group of observers, and returns how many missed the deadline.
func (j *journal) endDelivery(hearsFlush bool, deadline time.Time) (late int) {
	var group []*observer
	j.mu.Lock()
	for _, o := range j.observers {
		if o.hearsFlush == hearsFlush {
			group, o.closed = append(group, o), true
			o.nudge()
		}
	}
	j.mu.Unlock()

	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	for _, o := range group {
		if !closedBefore(o.done, ctx.Done()) {
			late++
		}
	}
	for _, o := range group {
		o.expired.fire(context.DeadlineExceeded)
	}
	return late
}
