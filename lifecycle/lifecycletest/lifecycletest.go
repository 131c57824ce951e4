// Package lifecycletest helps to test a service that uses package lifecycle.
//
// [NewScope] gives one handler or worker the context that it expects, with no app. [Start] and
// [New] run a whole [lifecycle.App], in which [Replace] can stand in for a part such as the
// database. [CheckServer] checks a [lifecycle.Server] of your own.
//
// An app under test handles no signals. The servers of httpserver, grpcserver and netserver bind
// free loopback ports whatever addresses they were given, so many apps can run side by side. A
// server that binds its own socket keeps its address.
package lifecycletest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/lifecycle"
)

// patience bounds each wait, beyond the app's own longest shutdown.
const patience = 30 * time.Second

// A Harness is an app under test. Its methods end the test if they fail, so call
// them from the test's goroutine.
type Harness struct {
	t       testing.TB
	app     *lifecycle.App
	launch  func()
	started chan struct{} // App.Start has returned
	err     error         // from App.Start

	mu      sync.Mutex
	holds   map[lifecycle.Phase]*pause
	test    door.Test
	begun   bool // The app has read test.
	stopped bool // The test has seen the report.
}

type pause struct {
	reached, released chan struct{}
	release           func()
}

// New prepares app, which must not have started. When the test ends the app is
// stopped, and a failed shutdown fails the test unless it has called [Harness.Stop].
func New(t testing.TB, app *lifecycle.App) *Harness {
	h := &Harness{t: t, app: app, started: make(chan struct{}), holds: make(map[lifecycle.Phase]*pause)}
	h.launch = sync.OnceFunc(func() {
		go func() {
			defer close(h.started)
			h.err = app.Start(context.Background())
		}()
	})
	h.test = door.Test{Hold: h.onPhaseEnd, StandIns: make(map[string]any)}
	door.To(app).WrapContext(func(ctx context.Context) context.Context {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.begun = true
		return door.With(sockets.WithFreePorts(ctx), h.test)
	})
	t.Cleanup(func() {
		seen := h.stopped
		if report := h.Stop(); !seen && report.Err() != nil {
			t.Errorf("lifecycletest: the app did not stop cleanly:\n%v", report)
		}
	})
	return h
}

// Start is [New] followed by [Harness.AwaitReady].
func Start(t testing.TB, app *lifecycle.App) *Harness {
	t.Helper()
	h := New(t, app)
	h.AwaitReady()
	return h
}

// Replace puts a stand-in in the place of the named part, and leaves the rest of the wiring as it
// is. Call it after [New], before the app starts. The start fails if the stand-in does not fit:
//
//   - For a part from [lifecycle.Open], it is the value. The part's open and close are not called.
//   - For a server, it is another of the same type. For a lease, it is a [lifecycle.Lease].
//   - For any other part, it is a func(context.Context) error to call in place of the part's own.
func Replace[T any](h *Harness, name string, standIn T) {
	h.t.Helper()
	h.ask(func(test *door.Test) { test.StandIns[name] = standIn })
}

// SkipDelay leaves out the app's pre-stop delay, which no balancer needs in a test. Call it after
// [New], before the app starts. [Harness.HoldAt] can still hold the app in that phase.
func (h *Harness) SkipDelay() {
	h.t.Helper()
	h.ask(func(test *door.Test) { test.SkipDelay = true })
}

func (h *Harness) ask(change func(*door.Test)) {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.begun {
		h.t.Fatalf("lifecycletest: the app has started, so it is too late to change it: use New, then this, then AwaitReady")
	}
	change(&h.test)
}

// AwaitReady starts the app, if need be, and waits until it is ready and every
// optional part has started or failed. An app with [lifecycle.App.Once] may have stopped by then.
func (h *Harness) AwaitReady() {
	h.t.Helper()
	h.launch()
	h.releaseAll(func(p lifecycle.Phase) bool { return p == lifecycle.PhaseStartup })
	<-h.started
	if h.err != nil {
		h.stopped = true
		h.t.Fatalf("lifecycletest: the app did not start: %v", h.err)
	}
	ctx, cancel := context.WithTimeout(h.app.Stopping(), patience)
	defer cancel()
	for now := range h.app.Watch(ctx) {
		if now.Ready {
			return
		}
	}
	runsOnce := slices.ContainsFunc(h.app.Snapshot().Parts, func(p lifecycle.PartStatus) bool { return p.Kind == lifecycle.KindOnce })
	if runsOnce && h.app.Stopping().Err() != nil {
		return
	}
	h.t.Fatalf("lifecycletest: the app is not ready: %+v", h.app.Snapshot())
}

// Addr returns the address that the named server is bound to.
func (h *Harness) Addr(name string) string {
	h.t.Helper()
	for _, p := range h.app.Snapshot().Parts {
		if p.Name == name && p.Addr != nil {
			return p.Addr.String()
		}
	}
	h.t.Fatalf("lifecycletest: no server named %q is bound", name)
	return ""
}

// HoldAt takes the app to the end of a phase, starting or stopping it as needed,
// and keeps it there until the next call to HoldAt, AwaitReady or Stop:
//
//   - PhaseStartup: the parts have started, but the app is not ready.
//   - PhasePreStop: the app is not ready, but serves everything.
//   - PhaseDrain: the servers have drained or run out of time; nothing is cut.
//   - PhaseForce: what was left has been cut, and the pools are still open.
//   - PhaseClose: the closers have run.
//   - PhaseFlush: the observers have finished.
//
// The test fails if the shutdown ends without that phase.
func (h *Harness) HoldAt(phase lifecycle.Phase) {
	h.t.Helper()
	if phase == lifecycle.PhaseRun || phase == lifecycle.PhaseShutdown {
		h.t.Fatalf("lifecycletest: cannot hold at %q", phase)
	}
	wanted := &pause{reached: make(chan struct{}), released: make(chan struct{})}
	wanted.release = sync.OnceFunc(func() { close(wanted.released) })
	h.mu.Lock()
	if earlier := h.holds[phase]; earlier != nil {
		wanted = earlier
	}
	h.holds[phase] = wanted
	h.mu.Unlock()
	h.releaseAll(func(p lifecycle.Phase) bool { return p != phase })

	h.launch()
	if phase != lifecycle.PhaseStartup {
		for now := range h.app.Watch(h.app.Stopping()) {
			if now.Phase != lifecycle.PhaseStartup {
				break
			}
		}
		h.app.Stop(nil)
	}
	ctx, cancel := context.WithTimeout(context.Background(), h.app.MaxShutdown()+patience)
	defer cancel()
	go func() {
		defer cancel()
		for range h.app.Watch(ctx) { // This lasts until the shutdown ends.
		}
	}()
	select {
	case <-wanted.reached:
	case <-ctx.Done():
		h.t.Fatalf("lifecycletest: the app never reached the end of %q", phase)
	}
}

// Stop lets go of any hold, shuts the app down and returns its report.
func (h *Harness) Stop() *lifecycle.Report {
	h.stopped = true
	h.app.Stop(nil)
	h.releaseAll(func(lifecycle.Phase) bool { return true })
	h.launch()
	<-h.started
	return h.app.Shutdown()
}

func (h *Harness) releaseAll(match func(lifecycle.Phase) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for phase, held := range h.holds {
		if match(phase) {
			held.release()
			delete(h.holds, phase)
		}
	}
}

func (h *Harness) onPhaseEnd(phase string) <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.holds[lifecycle.Phase(phase)]
	if held == nil {
		return nil
	}
	close(held.reached)
	return held.released
}
