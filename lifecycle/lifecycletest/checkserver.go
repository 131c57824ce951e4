package lifecycletest

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// A Subject is a kind of server for [CheckServer] to check.
type Subject struct {
	// New returns a server that has not been started. For each request it must call handle with the
	// request's context, and answer when that has returned.
	New func(handle func(context.Context)) lifecycle.Server
	// Call sends one request to the newest server, and returns nil if it was answered. It must return
	// when ctx ends, and not send a request twice. The address is nil unless the server published one.
	Call func(ctx context.Context, addr net.Addr) error
}

// CheckServer is for the author of a [lifecycle.Server]. It runs the subject through several stops, and
// fails the test for each promise that does not hold:
//
//   - A request is answered as soon as the app is ready, and during the pre-stop delay.
//   - A request's context belongs to the server's part.
//   - A request in flight finishes with a live context, and none begins once the server has drained.
//   - At the deadline a request is cancelled with [lifecycle.ErrCut], named, and waited for.
//   - Under load, each request whose handler ran is answered.
//
// It does not check what happens to requests that never reach a handler.
func CheckServer(t testing.TB, s Subject) {
	t.Helper()
	for _, check := range []func(testing.TB, Subject){checkServing, checkDrain, checkCut, checkLoad} {
		check(t, s)
	}
}

// A trial is an app with the subject and a pool that its handlers use.
type trial struct {
	*Harness
	call           func() error
	entered        chan struct{}
	usedAfterClose atomic.Bool
}

func newTrial(t testing.TB, s Subject, grace time.Duration, handle func(context.Context)) *trial {
	t.Helper()
	tr := &trial{entered: make(chan struct{}, 1)}
	var closed atomic.Bool
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)), lifecycle.GracePeriod(grace), lifecycle.Timeout(lifecycle.PhaseForce, 5*time.Second))
	pool := app.OnClose("pool", func(context.Context) error { closed.Store(true); return nil })
	lifecycle.Add(app, "subject", s.New(func(ctx context.Context) {
		select {
		case tr.entered <- struct{}{}:
		default:
		}
		handle(ctx)
		if closed.Load() {
			tr.usedAfterClose.Store(true)
		}
	}), lifecycle.After(pool))
	tr.Harness = Start(t, app)
	addr := app.Snapshot().Parts[1].Addr
	tr.call = func() error {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return s.Call(ctx, addr)
	}
	return tr
}

// begin returns once a request is in its handler.
func (tr *trial) begin() <-chan error {
	tr.t.Helper()
	result := make(chan error, 1)
	go func() { result <- tr.call() }()
	select {
	case <-tr.entered:
	case err := <-result:
		tr.t.Fatalf("CheckServer: a request did not reach its handler: %v", err)
	}
	return result
}

func (tr *trial) expect(holds bool, promise string) {
	tr.t.Helper()
	if !holds {
		tr.t.Errorf("CheckServer: %s\n%v", promise, tr.Stop())
	}
}

func checkServing(t testing.TB, s Subject) {
	t.Helper()
	var foreign atomic.Bool
	tr := newTrial(t, s, patience, func(ctx context.Context) { foreign.Store(lifecycle.HostOf(ctx) == nil) })
	atOnce := tr.call()
	tr.HoldAt(lifecycle.PhasePreStop)
	duringDelay, report := tr.call(), tr.Stop()
	tr.expect(atOnce == nil, "a request must be answered once Start has returned")
	tr.expect(duringDelay == nil, "a request must be answered during the pre-stop delay")
	tr.expect(!foreign.Load(), "a request's context must belong to the part: see Host.Attach")
	tr.expect(report.Err() == nil, "a server with no work must stop cleanly")
}

func checkDrain(t testing.TB, s Subject) {
	t.Helper()
	var cancelled, drained, late atomic.Bool
	finish := make(chan struct{})
	tr := newTrial(t, s, patience, func(ctx context.Context) {
		late.Store(drained.Load())
		<-finish
		cancelled.Store(ctx.Err() != nil)
	})
	result := tr.begin()
	// The pause is long enough for a drain that does not wait to show it.
	context.AfterFunc(tr.app.Draining(), func() { time.AfterFunc(500*time.Millisecond, func() { close(finish) }) })
	report := tr.Stop()
	answered := <-result == nil
	<-finish
	tr.expect(answered && report.Err() == nil, "a request in flight must be answered")
	tr.expect(!cancelled.Load(), "a request's context must stay live during the drain")
	tr.expect(!tr.usedAfterClose.Load(), "the drain must wait for the handlers, since their pools close next")
	drained.Store(true)
	tr.expect(tr.call() != nil && !late.Load(), "no request may be served after the drain")
}

func checkCut(t testing.TB, s Subject) {
	t.Helper()
	cause := make(chan error, 1)
	over, end := context.WithCancel(context.Background())
	tr := newTrial(t, s, 100*time.Millisecond, func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-over.Done():
		}
		time.Sleep(100 * time.Millisecond) // It cleans up, with the pool.
		select {
		case cause <- context.Cause(ctx):
		default:
		}
	})
	result := tr.begin()
	report := tr.Stop()
	waitedFor := len(cause) > 0
	end()
	tr.expect(errors.Is(<-cause, lifecycle.ErrCut), "at the deadline a request's context must end, with the cause ErrCut")
	tr.expect(waitedFor, "a handler that was cut must be waited for")
	tr.expect(len(report.CutWork) == 1 && report.ExitCode() == 1, "a request that was cut must be named: see Do")
	tr.expect(<-result != nil, "a request that was cut must not look answered")
}

func checkLoad(t testing.TB, s Subject) {
	t.Helper()
	const clients, mostRequests, stopAfter = 8, 1000, 100
	var handled, answered atomic.Int64
	busy := make(chan struct{})
	tr := newTrial(t, s, patience, func(context.Context) {
		if handled.Add(1) == stopAfter {
			close(busy)
		}
		time.Sleep(time.Millisecond)
	})
	var load sync.WaitGroup
	for range clients {
		load.Go(func() {
			for n := 0; n < mostRequests && tr.call() == nil; n++ {
				answered.Add(1)
			}
		})
	}
	select {
	case <-busy:
	case <-time.After(patience):
	}
	report := tr.Stop()
	load.Wait()
	tr.expect(report.Err() == nil && !tr.usedAfterClose.Load() && handled.Load() == answered.Load() && handled.Load() >= stopAfter,
		"under load, each request whose handler ran must be answered")
}
