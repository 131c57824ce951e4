package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/core"
)

// flushes returns a worker that needs d once it has been told to stop.
func (r *rig) flushes(name string, d time.Duration) action {
	return func(ctx context.Context) error {
		<-ctx.Done()
		r.note("told " + name)
		err := works(d)(UntilCut(ctx))
		if err == nil {
			r.note("flushed " + name)
		}
		return err
	}
}

func TestOrderHoldsAfterACut(t *testing.T) {
	for name, test := range map[string]struct {
		cleanUp, told time.Duration
	}{"handler returns": {100 * time.Millisecond, 100 * time.Millisecond}, "handler is abandoned": {time.Hour, 500 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				api := &fakeServer{name: "api"}
				r.server(api, After(r.Worker("outbox", r.flushes("outbox", 300*time.Millisecond))))
				r.mustStart()
				_ = Go(api.ctx, "slow", func(ctx context.Context) error { <-ctx.Done(); time.Sleep(test.cleanUp); return nil })
				report := r.Shutdown()
				r.wantAt("told outbox", 10*time.Second+test.told)
				r.wantAt("flushed outbox", 10*time.Second+test.told+300*time.Millisecond)
				if len(report.CutWork) != 1 || report.CutWork[0].Part != "api" {
					t.Errorf("%v", report)
				}
			})
		})
	}
}

func TestOrderHoldsAfterAFailedDrain(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: failBoom, cut: takes(200 * time.Millisecond)}, After(r.Worker("outbox", r.flushes("outbox", 5*time.Second))))
		r.mustStart()
		r.Shutdown()
		r.wantAt("told outbox", 200*time.Millisecond)
		r.wantAt("flushed outbox", 5200*time.Millisecond) // It has the grace period that was left.
	})
}

func TestEachPartThatStopsLastHasItsOwnTime(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		logs := r.Worker("logs", r.flushes("logs", 80*time.Millisecond), StopLast())
		metrics := r.Worker("metrics", r.flushes("metrics", 80*time.Millisecond), StopLast(), After(logs))
		r.server(&fakeServer{name: "admin", drain: works(time.Hour)}, StopLast(), After(metrics))
		r.mustStart()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("flushed metrics", 180*time.Millisecond)
		r.wantAt("flushed logs", 260*time.Millisecond)
	})
}

func TestPartThatStopsLastTakesLittleOfTheForceLimit(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: r.hang})
		r.server(&fakeServer{name: "admin"}, StopLast())
		r.mustStart()
		r.Shutdown()
		r.wantAt("stop admin", 10900*time.Millisecond)
	})
}

func TestDependencyOfADependencyCanBeRead(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		db := r.pool("db", succeed, succeed)
		r.pool("api", func(ctx context.Context) error { r.note("read " + db.Get(ctx)); return nil }, succeed, After(r.pool("repo", succeed, succeed, After(db))))
		r.mustStart()
		r.wantNoted("read", "read db")
	})
}

func TestDoIsWaitedForCutAndNamed(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api, After(r.pool("db", succeed, succeed)))
		r.mustStart()
		go func() {
			_ = Do(api.ctx, "callback", func(ctx context.Context) error {
				SetTraceID(ctx, "abc")
				<-ctx.Done()
				r.note(context.Cause(ctx).Error())
				return takes(time.Millisecond)(ctx)
			})
		}()
		time.Sleep(time.Second)
		report := r.Shutdown()
		r.wantAt(ErrCut.Error(), 11*time.Second)
		r.wantAt("close db", 11*time.Second+time.Millisecond)
		if len(report.CutWork) != 1 || report.CutWork[0] != (Work{Part: "api", Method: "task", Path: "callback", Age: 11 * time.Second, TraceID: "abc"}) {
			t.Errorf("%+v", report.CutWork)
		}
		if err := Do(api.ctx, "late", panicBoom); !errors.Is(err, ErrStopping) {
			t.Errorf("Do after the cut: %v", err)
		}
	})
}

func TestLossesAreCountedAndWarnedOfOnce(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		loses := func(n int) action {
			return func(ctx context.Context) error { core.ScopeOf(ctx).CountLost(n, "patience"); return nil }
		}
		r.server(&fakeServer{name: "api", stop: loses(2), drain: loses(3)})
		r.mustStart()
		report := r.Shutdown()
		wantExit(t, report, 0)
		if report.Lost != 5 || len(report.Failures) != 1 || strings.Count(report.String(), ", 5 lost") != 2 {
			t.Errorf("%v", report)
		}
		wantText(t, report.String(), "drain api: requests lost (try patience): 5")
	})
}

func TestHeldFunctionThatBlocksCannotHoldTheRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: works(time.Hour), start: func(ctx context.Context) error {
			core.ScopeOf(ctx).SetHeld(func() []*core.Task { <-r.over; return nil })
			return nil
		}})
		r.mustStart()
		wantExit(t, r.Shutdown(), 1)
		r.wantNow(10*time.Second + askLimit)
	})
}

func TestSlowPhasesSayWhatTheyWaitFor(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		waits, api := heard[Waiting](r), &fakeServer{name: "api"}
		r.server(api, After(r.pool("db", takes(7*time.Second), takes(3*time.Second))))
		r.mustStart()
		_ = Go(api.ctx, "oldest", takes(4*time.Second))
		time.Sleep(time.Second)
		_ = Go(api.ctx, "newer", takes(3*time.Second))
		r.Shutdown()
		var got []string
		for _, w := range *waits {
			got = append(got, fmt.Sprint(w.Phase, ":", w.For.Part, " ", w.For.Method, " ", w.For.Path, " ", w.For.Age))
		}
		if want := "[startup:db start  2s startup:db start  6s drain:api follow-up oldest 3s close:db close  2s]"; fmt.Sprint(got) != want {
			t.Errorf("got  %v\nwant %v", got, want)
		}
	})
}

func TestLabelIsBoundedAndPrintable(t *testing.T) {
	method, path := printable("G\x1bT"), printable(strings.Repeat("a", 1<<20))
	if method != `G\x1bT` || path != strings.Repeat("a", maxText)+"..." {
		t.Errorf("got %q and %d bytes", method, len(path))
	}
}

func TestCauseInDoIsTheCutWhoeverEndsItsContext(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		request, hangUp := context.WithCancelCause(api.ctx)
		go func() {
			_ = Do(request, "request", func(ctx context.Context) error {
				<-HostOf(ctx).Cut().Done()
				r.note(fmt.Sprint("cause: ", context.Cause(ctx)))
				return nil
			})
		}()
		time.AfterFunc(time.Second, func() { hangUp(errBoom) })
		time.Sleep(time.Millisecond)
		r.Shutdown()
		r.wantNoted("cause", "cause: "+ErrCut.Error())
	})
}

// Each link of the chain could otherwise spend its shortest turn while the cut waited.
func TestACutThatIsDueGoesBeforeFurtherTurns(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "stuck", drain: works(time.Hour)})
		var after PartOption
		for i := range 10 {
			after = After(r.server(&fakeServer{name: fmt.Sprint("link ", i), drain: takes(15 * time.Millisecond)}, after))
		}
		r.mustStart()
		r.Shutdown()
		r.wantAt("cut stuck", 30*time.Millisecond)
	}, GracePeriod(0))
}
