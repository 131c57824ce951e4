package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/door"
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
		if r.wantHealth(true, false); r.status("w").State != "standby" {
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
		if r.wantHealth(true, true); r.status("lease").State != "retrying" || strings.Count(log.String(), "msg=retrying") > 10 {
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
