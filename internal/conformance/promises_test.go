package conformance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

func idle(context.Context, string) error { return nil }

func TestReadyMeansARequestIsAnswered(t *testing.T) {
	each(t, func(t *testing.T, p protocol) {
		s := newScene(t, p, idle)
		s.must(s.newCaller(s.dial)(t.Context(), request{up: 10, down: 10}))
		s.wantClean()
	})
}

func TestPreStopServesOldAndNewConnections(t *testing.T) {
	each(t, func(t *testing.T, p protocol) {
		s := newScene(t, p, func(ctx context.Context, _ string) error { return lifecycle.UntilDrain(ctx).Err() })
		old := s.newCaller(s.dial)
		s.must(old(t.Context(), request{}))
		s.HoldAt(lifecycle.PhasePreStop)
		for _, call := range []caller{old, old, old, s.newCaller(s.dial)} {
			s.must(call(t.Context(), request{}))
		}
		s.wantClean()
	})
}

func TestWorkInFlightFinishesAndAdmissionCloses(t *testing.T) {
	each(t, func(t *testing.T, p protocol) {
		finish := make(chan struct{})
		s := newScene(t, p, func(ctx context.Context, _ string) error { <-finish; return ctx.Err() })
		result := s.begin(t.Context(), request{down: 10})
		s.app.Stop(nil)
		<-s.app.Draining().Done()
		time.Sleep(600 * time.Millisecond) // Longer than any quiet time.
		if c, err := s.dial(t.Context()); err == nil {
			_ = c.Close()
			t.Error("the port is open during the drain")
		}
		close(finish)
		s.must(<-result)
		report := s.wantClean()
		if !slices.ContainsFunc(report.Steps, func(s lifecycle.Step) bool { return s.Name == "drain server" && s.Drained == 1 }) {
			t.Errorf("want one request drained:\n%v", report)
		}
	})
}

func TestLongLivedWorkEndsAtTheDrain(t *testing.T) {
	each(t, func(t *testing.T, p protocol) {
		var ended atomic.Bool
		s := newScene(t, p, func(ctx context.Context, _ string) error {
			<-lifecycle.UntilDrain(ctx).Done()
			ended.Store(true)
			return ctx.Err()
		}, lifecycle.PreStopDelay(50*time.Millisecond))
		result := s.begin(t.Context(), request{})
		s.HoldAt(lifecycle.PhasePreStop)
		if ended.Load() {
			t.Error("it ended at the signal")
		}
		s.wantClean()
		s.must(<-result)
	})
}

func TestWorkPastTheDeadlineIsCutAndNamed(t *testing.T) {
	each(t, func(t *testing.T, p protocol) {
		cause := make(chan error, 1)
		s := newScene(t, p, func(ctx context.Context, _ string) error {
			<-ctx.Done()
			cause <- context.Cause(ctx)
			time.Sleep(50 * time.Millisecond) // Cleaning up, with the pool.
			return ctx.Err()
		}, lifecycle.GracePeriod(100*time.Millisecond), lifecycle.Timeout(lifecycle.PhaseForce, ample))
		result := s.begin(t.Context(), request{id: "hunter2"})
		report := s.Stop()

		if err := <-cause; !errors.Is(err, lifecycle.ErrCut) || <-result == nil || s.lateUses.Load() > 0 {
			t.Errorf("cause %v, uses after close %d", err, s.lateUses.Load())
		}
		if report.ExitCode() != 1 || len(report.CutWork) != 1 || strings.Contains(fmt.Sprintf("%+v", *report), "hunter2") {
			t.Fatalf("%v", report)
		}
		if cut := report.CutWork[0]; cut.Part != "server" || cut.Path != p.path() || cut.Age < 100*time.Millisecond || cut.Abandoned {
			t.Errorf("%+v", cut)
		}
	})
}

func stuckHere(until <-chan struct{}) { <-until }

func TestHandlerWhoseClientHasGone(t *testing.T) {
	hangUp := func(s *scene) {
		ctx, cancel := context.WithCancel(s.t.Context())
		result := s.begin(ctx, request{})
		cancel()
		if <-result == nil {
			s.t.Error("a cancelled request succeeded")
		}
	}
	t.Run("is waited for", func(t *testing.T) {
		each(t, func(t *testing.T, p protocol) {
			s := newScene(t, p, func(context.Context, string) error { time.Sleep(800 * time.Millisecond); return nil })
			hangUp(s)
			s.wantClean()
			if s.app.Snapshot().Parts[1].InFlight > 0 {
				t.Error("the shutdown ended under the handler")
			}
		})
	})
	t.Run("is abandoned with its stack", func(t *testing.T) {
		each(t, func(t *testing.T, p protocol) {
			s := newScene(t, p, func(context.Context, string) error { stuckHere(t.Context().Done()); return nil },
				lifecycle.GracePeriod(50*time.Millisecond), lifecycle.Timeout(lifecycle.PhaseForce, 50*time.Millisecond))
			hangUp(s)
			report := s.Stop()
			if !errors.Is(report.Err(), lifecycle.ErrAbandoned) || len(report.CutWork) != 1 || !s.poolClosed.Load() {
				t.Fatalf("%v", report)
			}
			if cut := report.CutWork[0]; !cut.Abandoned || !strings.Contains(cut.Stack, "stuckHere") {
				t.Errorf("%+v", cut)
			}
		})
	})
}

func TestFollowUpWorkIsWaitedFor(t *testing.T) {
	each(t, func(t *testing.T, p protocol) {
		var finished atomic.Bool
		s := newScene(t, p, func(ctx context.Context, _ string) error {
			return lifecycle.Go(ctx, "email", func(ctx context.Context) error {
				time.Sleep(600 * time.Millisecond)
				finished.Store(ctx.Err() == nil)
				return nil
			})
		})
		s.must(s.newCaller(s.dial)(t.Context(), request{}))
		s.wantClean()
		if !finished.Load() {
			t.Error("the follow-up did not finish with a live context")
		}
	})
}

func TestStopsUnderLoadLoseNothing(t *testing.T) {
	for _, p := range protocols() {
		if p.security == "mTLS" || p.method != "" && p.method != "UnaryCall" {
			continue
		}
		t.Run(p.String(), func(t *testing.T) {
			for range 3 {
				stopUnderLoad(t, p)
			}
		})
	}
}

func stopUnderLoad(t *testing.T, p protocol) {
	const clients, mostRequests, stopAfter = 8, 5000, 100
	var mu sync.Mutex
	began, answered := make(map[string]int), make(map[string]bool)
	busy := make(chan struct{})
	s := newScene(t, p, func(_ context.Context, id string) error {
		mu.Lock()
		began[id]++
		if len(began) == stopAfter {
			close(busy)
		}
		mu.Unlock()
		time.Sleep(time.Duration(len(id)%3) * time.Millisecond)
		return nil
	})
	// A client whose SYN was dropped would take a second to be refused.
	stopped, markStopped := context.WithCancel(t.Context())
	dial := func(context.Context) (net.Conn, error) { return s.dial(stopped) }
	var wg sync.WaitGroup
	for client := range clients {
		call := s.newCaller(dial)
		wg.Go(func() {
			for n := range mostRequests {
				id := fmt.Sprint(client, "-", n)
				if err := call(t.Context(), request{id: id, up: 100, down: 100}); err != nil {
					if !strings.Contains(err.Error(), errDial.Error()) {
						t.Errorf("request %s was neither answered nor refused: %v", id, err)
					}
					return
				}
				mu.Lock()
				answered[id] = true
				mu.Unlock()
			}
		})
	}
	<-busy
	s.wantClean()
	markStopped()
	wg.Wait()
	for id, runs := range began {
		if runs != 1 || !answered[id] {
			t.Errorf("request %s ran %d times; answered: %v", id, runs, answered[id])
		}
	}
}
