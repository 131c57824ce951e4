package drain

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/verdict"
	"github.com/lastcall/lastcall/internal/warning"
)

// A running is a service that has a socket, from its start to its end.
type running struct {
	scope   core.Scope
	service Service
	port    *port
	table   *table
	hold    *time.Duration

	beginOnce sync.Once
	deadline  atomic.Pointer[func() time.Time] // It is nil before the drain. After an upgrade its result can move.

	admitted event // Every connection that there will be is in the table.
	emptied  event // Every one of them has left it.
	served   event // Serve has returned.
	stopped  event // GracefulStop has returned, if there is one.

	stopGracefully func()
}

func newRunning(ctx context.Context, service Service, s *socket, c *Config) *running {
	t := newTable(ctx, s.Listener.Addr().Network())
	d := &running{
		scope: t.scope, service: service, table: t, port: newPort(s, t), hold: c.Hold,
		admitted: newEvent(), emptied: newEvent(), served: newEvent(), stopped: newEvent(),
	}
	t.watchesBuffers = service.Silent
	t.scope.SetUnlisted(t)
	d.port.stopsGracefully = service.GracefulStop != nil
	t.sweeper.start = sync.OnceFunc(func() {
		t.spawn(func() { t.sweeper.run(t, d.scope.Cut().Done(), d.sweep) })
	})
	d.stopGracefully = sync.OnceFunc(func() {
		go survive(func() error {
			if service.GracefulStop != nil {
				service.GracefulStop()
			}
			return nil
		}, func(err error) {
			d.scope.Fail(err)
			d.stopped.fire()
		})
	})
	return d
}

// serve runs the service on a goroutine, and returns once it is accepting.
func (d *running) serve(ctx context.Context) error {
	failed := make(chan error, 1)
	go survive(func() error { return d.service.Serve(d.port) }, func(err error) {
		defer d.served.fire()
		if err == nil {
			err = errStoppedOutside
		}
		_ = d.port.Close()
		switch {
		case !d.port.accepting.fired():
			failed <- err
		case d.deadline.Load() != nil:
		case d.table.stopping.Err() != nil && !d.port.failed.Load():
			d.scope.Warn(warning.New("server stopped early", fmt.Errorf("the server was stopped ahead of its drain: %w", err)))
		default:
			d.scope.Fail(err)
		}
	})
	select {
	case <-d.port.accepting.done():
		return nil
	case err := <-failed:
		return err
	case <-ctx.Done():
		if d.port.accepting.within(deafLimit) { // Then it is stopped like any other.
			return nil
		}
		_ = d.port.Close()
		return ctx.Err()
	}
}

// begin begins to close admission and to retire connections.
func (d *running) begin(deadline func() time.Time) {
	d.beginOnce.Do(func() {
		d.setTerms(d.table.now(), deadline)
		d.deadline.Store(&deadline)
		d.table.sweeper.wake()
		d.table.spawn(func() {
			defer d.table.sweeper.wake()
			defer d.admitted.fire()
			d.port.closeAdmission(deadline)
		})
	})
}

// setTerms publishes the terms of the drain as they are now.
func (d *running) setTerms(began time.Duration, deadline func() time.Time) {
	m := verdict.Moment{Draining: true, Began: began, Unhurried: d.scope.Unhurried(), Hold: d.table.pauses.hold(d.table.now())}
	m.Deadline = max(deadline().Sub(d.table.epoch), began)
	if d.hold != nil {
		m.Hold, m.Fixed = *d.hold, true
	}
	d.table.terms.Store(&m)
}

// sweep looks at the connections. It reports whether the drain is over, and whether any has ended.
func (d *running) sweep() (over, ended bool) {
	if deadline := d.deadline.Load(); deadline != nil {
		d.setTerms(d.table.moment().Began, *deadline)
	}
	// A connection may pass from one entry of the table to another, so that must be empty at one moment.
	admitted, added, m := d.admitted.fired(), d.table.everAdded(), d.table.moment()
	ended, tooNew := d.table.sweeper.sweep(d.table, m)
	over = admitted && d.table.isEmpty()
	// GracefulStop would close a connection that is in its handshake, and one that came during this sweep
	// has not been looked at.
	settled := admitted && !tooNew && added == d.table.everAdded()
	outOfTime := m.Draining && m.Now > m.GiveUp()
	if over || settled || outOfTime {
		d.stopGracefully()
	}
	if over {
		d.emptied.fire()
		_ = d.port.Close()
	}
	return over, ended
}

func (d *running) wait(ctx context.Context) error {
	err := await(ctx, d.emptied.done(), d.stopped.done(), d.served.done())
	if err == nil {
		d.warnOfDropped()
	}
	return err
}

func (d *running) held() (tasks []*core.Task) {
	for _, c := range d.table.list() {
		if _, t := c.loss(); t != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

func (d *running) cut(ctx context.Context) error {
	d.begin(time.Now)
	_ = d.port.Close()
	for _, c := range d.table.close() {
		loss, _ := c.loss()
		if loss.Lost {
			d.scope.CountLost(1, longerGrace)
		}
		if loss.Dropped {
			d.table.dropped.Add(1)
		}
		_ = c.closeNow()
	}
	d.warnOfDropped()
	if d.service.Stop != nil {
		d.service.Stop()
	}
	d.stopGracefully() // It waits for the server's handlers.
	return await(ctx, d.stopped.done(), d.served.done())
}

func (d *running) warnOfDropped() {
	if n := d.table.dropped.Swap(0); n > 0 {
		d.scope.Warn(warning.New("connections dropped", fmt.Errorf("connections closed with no complete request on them: %d", n)))
	}
}
