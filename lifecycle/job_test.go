package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestRunTimeout(t *testing.T) {
	for name, stuck := range map[string]action{"honours it": works(time.Hour), "ignores it": takes(50 * time.Second)} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.Every("job", time.Minute, r.runs(stuck, succeed), RunTimeout(time.Second))
				r.mustStart()
				time.Sleep(2 * time.Second)
				if r.wantHealth(true, true); r.status("job").Healthy {
					t.Errorf("%+v", r.status("job"))
				}
				time.Sleep(time.Minute)
				r.wantHealth(true, false)
				if stack := wantFailure(t, r.Shutdown(), "job", PhaseRun, context.DeadlineExceeded); (stack != "") != (name == "ignores it") {
					t.Errorf("the stack is %q", stack)
				}
			})
		})
	}
}

func TestHungJobReachesItsThreshold(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Every("job", time.Minute, takes(10*time.Second), RunTimeout(time.Second), Thresholds(3, 1))
		r.mustStart()
		if got := r.readiness(5); got != "+++--" {
			t.Errorf("readiness %s", got)
		}
	})
}

func TestSkipFirstRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Every("job", time.Minute, r.runs(succeed, succeed), SkipFirstRun())
		r.mustStart()
		time.Sleep(150 * time.Second)
		r.wantAt("run 1", time.Minute)
		r.wantAt("run 2", 2*time.Minute)
	})
}

func TestScheduleSkipsWhatItMissedAndFinishes(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		hourlyUntilFive := scheduleFunc(func(after time.Time) time.Time {
			if next := after.Truncate(time.Hour).Add(time.Hour); next.Sub(r.epoch) <= 5*time.Hour {
				return next
			}
			return time.Time{}
		})
		r.OnSchedule("job", hourlyUntilFive, r.runs(succeed, takes(90*time.Minute), succeed, succeed))
		time.Sleep(10 * time.Minute)
		r.mustStart()
		time.Sleep(24 * time.Hour)
		for run, hour := range []time.Duration{1, 2, 4, 5} {
			r.wantAt(fmt.Sprint("run ", run+1), hour*time.Hour) //nolint:durationcheck // It is a count.
		}
		state := r.status("job").State
		if report := r.Shutdown(); state != "finished" || len(report.Failures) != 1 {
			t.Errorf("%s:\n%v", state, report)
		}
		wantText(t, r.Shutdown().String(), "missed the run that was due at")
	})
}

func TestScheduleThatStandsStillIsAFailure(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.OnSchedule("job", scheduleFunc(func(after time.Time) time.Time { return after }), panicBoom)
		_ = r.Start(t.Context()) // It may fail before or after Start returns.
		<-r.Stopping().Done()
		wantText(t, fmt.Sprint(r.Shutdown().Err()), "is not after")
	})
}

func TestFailingJobDegradesTheAppAndLeavesItReady(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Every("job", time.Minute, results(strings.Repeat("F", 20)))
		r.mustStart()
		time.Sleep(19*time.Minute + time.Second)
		r.wantHealth(true, true)
		r.wantRuns(19*time.Minute, errBoom, 20*time.Minute)
		time.Sleep(time.Minute)
		r.wantHealth(true, false)
		r.wantRuns(20*time.Minute, nil, 21*time.Minute)
		wantExit(t, r.Shutdown(), 0)
	})
}

// wantRuns checks what the snapshot says of the part named "job".
func (r *rig) wantRuns(last time.Duration, result error, next time.Duration) {
	r.t.Helper()
	s := r.status("job")
	if s.LastRun.Sub(r.epoch) != last || !errors.Is(s.LastRunErr, result) || s.NextRun.Sub(r.epoch) != next {
		r.t.Errorf("last run %v (%v), next %v; want %v (%v), %v", s.LastRun.Sub(r.epoch), s.LastRunErr, s.NextRun.Sub(r.epoch), last, result, next)
	}
}
