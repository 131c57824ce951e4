package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata" // One test needs a zone with daylight saving.
)

func TestRunTimeout(t *testing.T) {
	for name, stuck := range map[string]action{"honours it": works(time.Hour), "ignores it": takes(50 * time.Second)} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.Every("job", time.Minute, r.runs(stuck, succeed), RunTimeout(time.Second))
				r.mustStart()
				time.Sleep(2 * time.Second)
				r.wantHealth(true, true)
				if r.status("job").Healthy {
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

// hourly runs on the hour.
var hourly = scheduleFunc(func(after time.Time) time.Time { return after.Truncate(time.Hour).Add(time.Hour) })

func TestRestartsCannotStarveSkipFirstRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, func(app *App, run action, opts ...PartOption) {
			app.Every("job", day, run, append(opts, SkipFirstRun())...)
		})
		time.Sleep(time.Hour)
		for range 5 {
			app := f.start()
			time.Sleep(10 * time.Hour)
			app.Shutdown()
		}
		f.wantRuns(day, 2*day)
	})
}

func TestFaultyScheduleIsAWarningAndIsAskedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		fault    func(after time.Time) time.Time // The schedule does this for the first half hour.
		degrades bool
		says     string
	}{
		"stands still": {func(after time.Time) time.Time { return after }, true, "is not after"},
		"goes back":    {func(after time.Time) time.Time { return after.Add(-time.Hour) }, true, "is not after"},
		"panics":       {func(time.Time) time.Time { panic(errBoom) }, true, "Schedule: panic: boom"},
		"is slow":      {func(after time.Time) time.Time { time.Sleep(time.Second); return hourly(after) }, false, "Schedule: abandoned"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.OnSchedule("job", scheduleFunc(func(after time.Time) time.Time {
					if time.Since(r.epoch) < 30*time.Minute {
						return test.fault(after)
					}
					return hourly(after)
				}), r.runs(succeed))
				r.mustStart()
				time.Sleep(time.Minute)
				r.wantHealth(true, test.degrades)
				time.Sleep(time.Hour)
				r.wantHealth(true, false)
				r.wantAt("run 1", time.Hour)
				report := r.Shutdown()
				if report.ExitCode() != 0 || len(report.Failures) != 1 {
					t.Errorf("want one warning:\n%v", report)
				}
				wantText(t, report.String(), test.says)
			})
		})
	}
}

// On the day that the clocks go forward, time.Date takes 02:30 to be 01:30. This schedule then
// gives its argument, or an earlier time, until it is 03:00.
func TestHandWrittenScheduleSurvivesDaylightSaving(t *testing.T) {
	york, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	nightly := scheduleFunc(func(after time.Time) time.Time {
		after = after.In(york)
		year, month, date := after.Date()
		if after.Hour()*60+after.Minute() >= 150 {
			date++
		}
		return time.Date(year, month, date, 2, 30, 0, 0, york)
	})
	for _, opt := range []PartOption{{}, Remember(new(fakeStore))} {
		bubble(t, func(t *testing.T, r *rig) {
			time.Sleep(time.Until(time.Date(2000, time.April, 1, 12, 0, 0, 0, york)))
			r.OnSchedule("job", nightly, func(context.Context) error {
				r.note(time.Now().In(york).Format("ran Jan 2 15:04"))
				return nil
			}, opt)
			r.mustStart()
			time.Sleep(2 * day)
			r.wantHealth(true, false)
			r.wantNoted("ran", "ran Apr 2 01:30", "ran Apr 3 02:30")
			wantExit(t, r.Shutdown(), 0)
		})
	}
}

func TestJobFollowsAClockThatIsSetBack(t *testing.T) {
	for name, add := range map[string]func(*rig, action) Part{
		"schedule":            func(r *rig, f action) Part { return r.OnSchedule("job", hourly, f) },
		"remembered schedule": func(r *rig, f action) Part { return r.OnSchedule("job", hourly, f, Remember(new(fakeStore))) },
		"interval":            func(r *rig, f action) Part { return r.Every("job", time.Hour, f, SkipFirstRun()) },
		"remembered interval": func(r *rig, f action) Part {
			return r.Every("job", time.Hour, f, SkipFirstRun(), Remember(new(fakeStore)))
		},
	} {
		// A small step must not repeat the run that came just before it.
		for step, second := range map[time.Duration]time.Duration{day + 30*time.Minute: 90 * time.Minute, 2 * time.Minute: 122 * time.Minute} {
			t.Run(fmt.Sprint(name, " ", step), func(t *testing.T) {
				bubble(t, func(t *testing.T, r *rig) {
					jobOf(add(r, r.runs(succeed, succeed, succeed))).now = func() time.Time {
						if time.Since(r.epoch) > time.Hour+time.Second {
							return time.Now().Add(-step)
						}
						return time.Now()
					}
					r.mustStart()
					time.Sleep(second + 61*time.Minute)
					r.wantAt("run 1", time.Hour)
					r.wantAt("run 2", second)
					r.wantAt("run 3", second+time.Hour)
				})
			})
		}
	}
}

func TestJobThatHasNoMoreRunsIsHealthy(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.OnSchedule("job", scheduleFunc(func(after time.Time) time.Time {
			if after.Equal(r.epoch) {
				return hourly(after)
			}
			return time.Time{}
		}), failBoom, Thresholds(1, 1))
		r.mustStart()
		time.Sleep(2 * time.Hour)
		r.wantHealth(true, false)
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
