package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func (r *rig) wantHealth(ready, degraded bool) {
	r.t.Helper()
	synctest.Wait()
	if now := r.Snapshot(); now.Ready != ready || now.Degraded != degraded {
		r.t.Errorf("at %v: ready %v, degraded %v; want %v, %v", time.Since(r.epoch), now.Ready, now.Degraded, ready, degraded)
	}
}

func TestCheckFailsAndRecovers(t *testing.T) {
	for _, optional := range []bool{false, true} {
		for name, fault := range map[string]action{"error": failBoom, "panic": panicBoom, "slow": works(time.Hour)} {
			t.Run(name, func(t *testing.T) {
				bubble(t, func(t *testing.T, r *rig) {
					var down atomic.Bool
					var opts []PartOption
					if optional {
						opts = append(opts, Optional())
					}
					r.Check("ping", func(ctx context.Context) error {
						if down.Load() {
							return fault(ctx)
						}
						return works(100 * time.Millisecond)(ctx)
					}, opts...)
					r.mustStart()
					r.wantHealth(optional, false) // not checked yet
					time.Sleep(100 * time.Millisecond)
					r.wantHealth(true, false)
					down.Store(true)
					time.Sleep(3 * time.Second)
					r.wantHealth(optional, optional)
					down.Store(false)
					time.Sleep(3 * time.Second)
					r.wantHealth(true, false)
					if report := r.Shutdown(); len(report.Failures) > 0 {
						t.Errorf("%v", report)
					}
				})
			})
		}
	}
}

func TestChecksRunInParallelAndProbesRunNone(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		db := r.pool("db", succeed, succeed)
		var runs atomic.Int32
		for _, name := range []string{"a", "b", "c"} {
			r.Check(name, func(ctx context.Context) error { runs.Add(1); return works(900 * time.Millisecond)(ctx) }, After(db))
		}
		r.mustStart()
		time.Sleep(900 * time.Millisecond)
		for range 100 {
			r.wantHealth(true, false)
		}
		if runs.Load() != 3 {
			t.Errorf("%d runs, want 3", runs.Load())
		}
	})
}

func TestHungCheckIsNotOverlappedAndDoesNotHoldTheExit(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Check("ping", func(ctx context.Context) error { r.note("check"); return r.hang(ctx) })
		r.mustStart()
		time.Sleep(time.Minute)
		r.wantNoted("check", "check")
		if err := r.status("ping").Err; !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("status: %v", err)
		}
		report := r.Shutdown()
		r.wantNow(time.Minute + shortestTurn)
		wantExit(t, report, 0)
		wantText(t, wantFailure(t, report, "ping", PhaseDrain, ErrAbandoned), "(*rig).hang")
	})
}

func TestPoolClosesAfterTheCheckInProgress(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Check("ping", takes(700*time.Millisecond), After(r.pool("db", succeed, succeed)))
		r.mustStart()
		synctest.Wait()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("close db", 700*time.Millisecond)
	})
}

func TestPushedHealth(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		db, cache := r.pool("db", succeed, succeed), r.pool("cache", succeed, succeed, Optional())
		r.mustStart()
		cache.SetHealth(errBoom)
		r.wantHealth(true, true)
		db.SetHealth(errBoom)
		r.wantHealth(false, true)
		db.SetHealth(nil)
		cache.SetHealth(nil)
		r.wantHealth(true, false)
		r.Stop(nil)
		db.SetHealth(errBoom)
		db.SetHealth(nil)
		r.wantHealth(false, false) // for good
	}, PreStopDelay(time.Second))
}

func TestManyHungChecksAreEachNamedWithAStack(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		for i := range 50 {
			r.Check(fmt.Sprint(i), r.hang)
		}
		r.mustStart()
		time.Sleep(time.Minute)
		failures := r.Shutdown().Failures
		if all := len(failures); all != 50 || slices.ContainsFunc(failures, func(f Failure) bool { return f.Stack == "" }) {
			t.Errorf("%d are named; want 50, each with a stack", all)
		}
	})
}

// results returns a function whose runs pass and fail as the letters say, and then pass.
func results(letters string) action {
	return func(context.Context) error {
		fails := strings.HasPrefix(letters, "F")
		letters = letters[min(1, len(letters)):]
		if fails {
			return errBoom
		}
		return nil
	}
}

// readiness samples the app in the middle of each of the next n seconds.
func (r *rig) readiness(n int) (letters string) {
	for range n {
		time.Sleep(time.Second / 2)
		letters += map[bool]string{true: "+", false: "-"}[r.Snapshot().Ready]
		time.Sleep(time.Second / 2)
	}
	return letters
}

func TestThresholdsCountResultsInARow(t *testing.T) {
	for name, test := range map[string]struct {
		add  func(*rig, action, PartOption)
		want string
	}{
		"check": {func(r *rig, f action, o PartOption) { r.Check("p", f, o, Timing(time.Second, time.Second)) }, "-++++++----+"},
		"job":   {func(r *rig, f action, o PartOption) { r.Every("p", time.Second, f, o) }, "+++++++----+"},
	} {
		bubble(t, func(t *testing.T, r *rig) {
			test.add(r, results("..FF.FFF.F.."), Thresholds(3, 2))
			r.mustStart()
			if got := r.readiness(12); got != test.want {
				t.Errorf("%s: readiness %s, want %s", name, got, test.want)
			}
		}, CheckTiming(time.Hour, time.Hour))
	}
}

func TestLivenessCheck(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Check("db", failBoom)
		r.Check("loop", r.hang, Liveness(), Thresholds(3, 1))
		r.mustStart()
		time.Sleep(4 * time.Second)
		if !r.Snapshot().Live {
			t.Error("not live after two failures")
		}
		time.Sleep(2 * time.Second)
		if r.Snapshot().Live {
			t.Error("live although the check has hung for three runs' time")
		}
		r.Stop(nil)
		if !r.Snapshot().Live {
			t.Error("not live during the shutdown")
		}
	})
}

func TestJitterSpreadsRunsAndKeepsThePeriod(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var offsets []time.Duration
		r.Every("job", time.Minute, func(context.Context) error {
			offsets = append(offsets, time.Since(r.epoch)-time.Duration(len(offsets))*time.Minute)
			return nil
		}, Jitter(10*time.Second))
		r.mustStart()
		time.Sleep(time.Hour - time.Second)
		r.Shutdown()
		if least, most := slices.Min(offsets), slices.Max(offsets); len(offsets) != 60 || least < 0 || most > 10*time.Second || most-least < 5*time.Second {
			t.Errorf("offsets %v", offsets)
		}
	})
}
