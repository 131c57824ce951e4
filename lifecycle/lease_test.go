package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/latch"
)

// A fakeLease notes each call, and then does what its field says. By default it is won at once
// and never lost.
type fakeLease struct {
	rig                    *rig
	acquire, keep, release action
}

func (r *rig) lease(l *fakeLease, opts ...PartOption) Part {
	l.rig = r
	return r.Lease("lease", l, opts...)
}

func (l *fakeLease) do(ctx context.Context, verb string, f, fallback action) error {
	l.rig.note(verb)
	if f == nil {
		f = fallback
	}
	return f(ctx)
}

func (l *fakeLease) Acquire(ctx context.Context) error {
	return l.do(ctx, "acquire", l.acquire, succeed)
}
func (l *fakeLease) Keep(ctx context.Context) error {
	return l.do(ctx, "keep", l.keep, works(1000*time.Hour))
}
func (l *fakeLease) Release(ctx context.Context) error {
	return l.do(ctx, "release", l.release, succeed)
}

// inTurn does each action in turn, and the last from then on.
func inTurn(actions ...action) action {
	return func(ctx context.Context) error {
		next := actions[0]
		if len(actions) > 1 {
			actions = actions[1:]
		}
		return next(ctx)
	}
}

func TestStandbyIsHealthyAndLeadsOnceItWins(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		changes := heard[LeaseChanged](r)
		lease := r.lease(&fakeLease{acquire: works(time.Hour)}, After(r.pool("db", succeed, succeed)))
		r.Worker("w", r.flushes("w", 300*time.Millisecond), WhileHolding(lease), ReportsReady())
		r.Every("job", 10*time.Hour, func(ctx context.Context) error {
			r.note("job")
			return Go(ctx, "follow-up", takes(3*time.Second))
		}, WhileHolding(lease))
		r.mustStart()
		want := func(state string, leading bool) {
			t.Helper()
			r.wantHealth(true, false)
			for _, name := range []string{"lease", "w", "job"} {
				if s := r.status(name); s.State != state || s.Leading != leading || !s.Healthy {
					t.Errorf("%+v", s)
				}
			}
		}
		time.Sleep(time.Hour - time.Second)
		want("standby", false)
		time.Sleep(2 * time.Second)
		want("up", true)
		report := r.Shutdown()
		r.wantAt("job", time.Hour)
		r.wantAt("flushed w", time.Hour+1300*time.Millisecond)
		r.wantAt("release", time.Hour+3*time.Second) // It waits for the follow-up, but not for the delay.
		r.wantAt("close db", time.Hour+11*time.Second)
		if len(report.Failures) > 0 || fmt.Sprint(*changes) != "[{lease true <nil>} {lease false <nil>}]" {
			t.Errorf("%v\n%v", *changes, report)
		}
	}, PreStopDelay(10*time.Second))
}

func TestLostLeaseEndsAllTheWorkAtOnceAndIsWonAgain(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		lost := func(ctx context.Context) error { _ = works(time.Minute)(ctx); return errBoom }
		lease := r.lease(&fakeLease{keep: inTurn(lost, works(time.Hour))})
		noteEnd := func(name string) action {
			return func(ctx context.Context) error {
				<-ctx.Done()
				r.note(fmt.Sprint(name, ": ", context.Cause(ctx)))
				time.Sleep(time.Second)
				return ctx.Err()
			}
		}
		r.Worker("w", r.runs(func(ctx context.Context) error {
			err := errors.Join(Go(ctx, "follow-up", noteEnd("follow-up")), noteEnd("item")(UntilCut(ctx)))
			r.note(fmt.Sprint("late: ", Go(ctx, "late", panicBoom)))
			Fail(ctx, errBoom)
			return err
		}), WhileHolding(lease))
		r.Every("job", time.Hour, inTurn(noteEnd("job"), succeed), WhileHolding(lease))
		r.mustStart()
		time.Sleep(time.Minute + time.Second/2)
		r.wantHealth(true, false)
		if r.status("w").State != "standby" {
			t.Errorf("%+v", r.status("w"))
		}
		time.Sleep(time.Minute)
		for _, name := range []string{"item", "follow-up", "job"} {
			r.wantAt(name+": lease lost", time.Minute)
		}
		r.wantAt("release", time.Minute+time.Second)
		r.wantNoted("late", "late: lease lost")
		r.wantNoted("run", "run 1", "run 2")
		if report := r.Shutdown(); len(report.Failures) > 0 {
			t.Errorf("%v", report)
		}
	})
}

func TestStoppingStandbyNeverLeads(t *testing.T) {
	for name, acquire := range map[string]action{"waits": works(time.Hour), "wins as it stops": takes(2 * time.Second)} {
		bubble(t, func(t *testing.T, r *rig) {
			w := r.Worker("w", r.runs(), WhileHolding(r.lease(&fakeLease{acquire: acquire})))
			r.server(&fakeServer{name: "api"}, StopBefore(w)) // So the worker is not told to stop until the delay is over.
			r.mustStart()
			time.Sleep(time.Second)
			wantExit(t, r.Shutdown(), 0)
			r.wantNoted("run")
			if released := len(r.noted("release")) == 1; released == (name == "waits") {
				t.Errorf("%s: %q", name, r.noted(""))
			}
		}, PreStopDelay(5*time.Second))
	}
}

func TestLeaseIsKeptUnderWorkThatWasAbandoned(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("w", r.hang, WhileHolding(r.lease(new(fakeLease))))
		r.mustStart()
		synctest.Wait()
		wantText(t, r.Shutdown().String(), "not released", "abandoned: w")
		r.wantNoted("release")
	})
}

func TestLeaseIsGivenUpWhenItsWorkHasDied(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("w", failBoom, WhileHolding(r.lease(new(fakeLease))), Optional())
		r.mustStart()
		time.Sleep(time.Hour)
		r.wantNoted("", "acquire", "keep", "release")
	})
}

func TestUnreachableLeaseOnlyDegrades(t *testing.T) {
	log := new(transcript)
	bubble(t, func(t *testing.T, r *rig) {
		r.lease(&fakeLease{acquire: func(ctx context.Context) error {
			if err := r.failsUntil(time.Hour)(ctx); err != nil {
				return err
			}
			return works(100 * time.Hour)(ctx)
		}})
		r.mustStart()
		time.Sleep(time.Hour - time.Second)
		r.wantHealth(true, true)
		if r.status("lease").State != "retrying" || strings.Count(log.String(), "msg=retrying") > 10 {
			t.Errorf("%+v\n%v", r.status("lease"), log)
		}
		time.Sleep(time.Minute)
		r.wantHealth(true, false)
	}, log.option())
}

func TestSuccessorBidsOnlyOnceItHasTakenOver(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.lease(new(fakeLease))
		door.To(r).TakeOver("", works(time.Second))
		r.mustStart()
		time.Sleep(time.Minute)
		r.wantAt("acquire", time.Second)
	})
}

func TestStandbyIsLoggedAtFirstAndAfterALoss(t *testing.T) {
	log := new(transcript)
	bubble(t, func(t *testing.T, r *rig) {
		r.lease(&fakeLease{acquire: inTurn(succeed, works(time.Hour)), keep: works(time.Second)})
		r.mustStart()
		time.Sleep(time.Minute)
		if n := strings.Count(log.String(), "level=INFO msg=standby part=lease"); n != 2 {
			t.Errorf("%d lines say so:\n%v", n, log)
		}
	}, log.option())
}

func TestWorkThatOutlastsALossStopsTheApp(t *testing.T) {
	for name, add := range map[string]func(*rig, PartOption){
		"worker": func(r *rig, held PartOption) { r.Worker("p", r.hang, held, Optional()) },
		"job":    func(r *rig, held PartOption) { r.Every("p", day, r.hang, held) },
		"once":   func(r *rig, held PartOption) { r.Once("p", r.hang, held) },
		"follow-up": func(r *rig, held PartOption) {
			r.Every("p", day, func(ctx context.Context) error { return Go(ctx, "f", r.hang) }, held)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				add(r, WhileHolding(r.lease(&fakeLease{keep: works(time.Minute)})))
				r.mustStart()
				latch.Sleep(r.Stopping(), time.Hour)
				r.wantNow(time.Minute + 4*time.Second)
				report := r.Shutdown()
				wantExit(t, report, 1)
				wantText(t, wantFailure(t, report, "p", PhaseRun, ErrLeaseLost), "(*rig).hang")
			}, GracePeriod(4*time.Second))
		})
	}
}

func TestStandbyIsHealthyWhateverItsJobDidAsLeader(t *testing.T) {
	for name, test := range map[string]struct {
		run   action
		opt   PartOption
		ready bool
	}{
		"failed":                {failBoom, PartOption{}, true},
		"reached its threshold": {failBoom, Thresholds(2, 1), false},
		"timed out":             {works(time.Hour), RunTimeout(time.Second), true},
		"lost its store":        {succeed, Remember(&fakeStore{read: failBoom}), true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				lease := r.lease(&fakeLease{acquire: inTurn(succeed, works(day)), keep: works(time.Minute)})
				r.Every("job", 7*time.Second, test.run, test.opt, WhileHolding(lease))
				r.mustStart()
				time.Sleep(30 * time.Second)
				r.wantHealth(test.ready, test.ready)
				time.Sleep(time.Minute)
				r.wantHealth(true, false)
				if s := r.status("job"); s.State != StateStandby || !s.NextRun.IsZero() {
					t.Errorf("%+v", s)
				}
			})
		})
	}
}

func TestReleaseNeverOverlapsKeep(t *testing.T) {
	for lingers, released := range map[time.Duration]bool{150 * time.Millisecond: true, 1900 * time.Millisecond: true, time.Minute: false} {
		bubble(t, func(t *testing.T, r *rig) {
			r.lease(&fakeLease{keep: func(ctx context.Context) error {
				<-ctx.Done()
				return takes(lingers)(ctx)
			}})
			r.mustStart()
			synctest.Wait()
			report := r.Shutdown()
			if released {
				r.wantAt("release", lingers)
			} else {
				wantText(t, wantFailure(t, report, "lease", report.Failures[0].Phase, ErrAbandoned), "time.Sleep")
				r.wantNoted("release")
			}
			if report.ExitCode() != 0 || (len(report.Failures) == 0) != released {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestReleaseHasItsTimeAfterALongRun(t *testing.T) {
	for run, code := range map[time.Duration]int{4900 * time.Millisecond: 0, time.Hour: 1} {
		bubble(t, func(t *testing.T, r *rig) {
			r.pool("db", succeed, succeed) // The lease does not say that it uses this.
			lease := r.lease(&fakeLease{release: func(ctx context.Context) error {
				err := works(1800 * time.Millisecond)(ctx)
				r.note(fmt.Sprint("closed the lease: ", err))
				return err
			}})
			r.Every("job", day, works(run), WhileHolding(lease))
			r.mustStart()
			synctest.Wait()
			report := r.Shutdown()
			r.wantNoted("close", "closed the lease: <nil>", "close db")
			if report.ExitCode() != code || len(report.Failures) != code {
				t.Errorf("%v", report)
			}
		}, GracePeriod(5*time.Second))
	}
}

func TestReadinessFollowsLeadership(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := make(sharedLease, 1)
		start := func() (*rig, Part) {
			r := &rig{t: t, App: New(Logger(slog.New(slog.DiscardHandler))), epoch: time.Now(), times: make(map[string]time.Duration)}
			r.Lease("lease", shared, ReadyWhileLeading())
			r.Announce("entry", r.runs(succeed), succeed)
			disk := r.pool("disk", succeed, succeed)
			r.mustStart()
			synctest.Wait()
			return r, disk
		}
		first, firstDisk := start()
		second, _ := start()
		first.wantHealth(true, false)
		second.wantHealth(false, false)
		second.wantNoted("run") // A passive replica is not announced.
		if !second.Snapshot().Live {
			t.Error("the passive replica is not live")
		}

		firstDisk.SetHealth(errBoom)
		second.wantHealth(true, false)
		second.wantNoted("run", "run 1")
		second.Shutdown()
		time.Sleep(time.Minute)
		if len(shared) > 0 {
			t.Error("a replica that is unhealthy has taken the lease")
		}
		firstDisk.SetHealth(nil)
		first.wantHealth(true, false)
		wantExit(t, first.Shutdown(), 0)
	})
}

func TestActiveReplicaIsNotReadyOnceItHasLost(t *testing.T) {
	log := new(transcript)
	bubble(t, func(t *testing.T, r *rig) {
		r.lease(&fakeLease{acquire: works(2 * time.Second), keep: works(2 * time.Second)}, ReadyWhileLeading())
		door.To(r).TakeOver("", succeed) // A successor must take over before it can be ready.
		r.mustStart()
		if got := r.readiness(7); got != "--++--+" {
			t.Errorf("readiness %s", got)
		}
		r.Shutdown()
		wantText(t, log.String(), `msg="not ready" part=lease cause="on standby"`)
	}, log.option())
}
