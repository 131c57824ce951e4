package lifecycle

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestOnce(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		open, run action
		opts      []PartOption
		server    []PartOption // It is nil if there is no server.
		took      time.Duration
		says      string
	}{
		"succeeds":               {open: succeed, run: works(s), took: s, says: "stopped cleanly in 0s (migrate has finished)"},
		"fails":                  {open: succeed, run: failBoom, says: "error: run migrate: boom"},
		"is interrupted":         {open: succeed, run: works(time.Hour), took: 30 * s, says: "error: run migrate: interrupted"},
		"asks to hear of a stop": {open: succeed, run: func(ctx context.Context) error { return works(time.Hour)(UntilDrain(ctx)) }, took: 20 * s, says: "error: run migrate"},
		"needs a second more":    {open: succeed, run: works(21 * s), took: 21 * s, says: "stopped cleanly"},
		"is abandoned":           {open: succeed, run: takes(time.Hour), took: 31 * s, says: "abandoned: migrate: once"},
		"never runs":             {open: works(time.Hour), run: succeed, took: 20 * s, says: "error: run migrate: the app stopped before"},
		"times out":              {open: succeed, run: works(time.Hour), opts: []PartOption{RunTimeout(s)}, took: s, says: "did not finish within 1s"},
		"beside an admin port":   {open: succeed, run: works(s), server: []PartOption{StopLast()}, took: s, says: "stopped cleanly"},
		"beside a server":        {open: succeed, run: works(s), server: []PartOption{}, took: 6 * s, says: "stopped cleanly"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.Once("migrate", test.run, append(test.opts, After(r.pool("db", test.open, succeed)))...)
				r.Check("never passes", failBoom)
				if test.server != nil {
					r.server(&fakeServer{name: "api"}, test.server...)
				}
				time.AfterFunc(20*s, func() { r.Stop(nil) })
				if err := r.Start(t.Context()); err != nil && errors.Is(err, ErrStopping) && name == "succeeds" {
					t.Errorf("Start: %v", err)
				}
				<-r.Stopping().Done()
				wantText(t, r.Shutdown().String(), test.says)
				r.wantNow(test.took)
			}, PreStopDelay(5*s))
		})
	}
}

func TestAppStopsWhenEveryOnceHasReturned(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Once("quick", succeed)
		r.Once("locked", works(time.Second), WhileHolding(r.lease(&fakeLease{acquire: works(time.Minute)})))
		r.mustStart()
		<-r.Stopping().Done()
		if report := r.Shutdown(); report.Reason != "done" || len(report.Failures) > 0 {
			t.Errorf("%v", report)
		}
		r.wantAt("release", time.Minute+time.Second)
	})
}

func TestMigrationInOpenOutlastsAStop(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("migrate", func(ctx context.Context) error {
			err := works(3 * time.Second)(UntilCut(ctx))
			if err == nil {
				r.note("migrated")
			}
			return err
		}, succeed, After(r.pool("db", succeed, succeed)))
		time.AfterFunc(2*time.Second, func() { r.Stop(nil) })
		if err := r.Start(t.Context()); !errors.Is(err, ErrStopping) {
			t.Errorf("Start: %v", err)
		}
		r.wantAt("migrated", 3*time.Second)
		r.wantAt("close db", 3*time.Second)
	})
}

func TestMigrationInOpenIsCutAtTheGracePeriod(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("migrate", func(ctx context.Context) error {
			defer r.note("ended")
			return works(time.Hour)(UntilCut(ctx))
		}, succeed)
		time.AfterFunc(time.Second, func() { r.Stop(nil) })
		if err := r.Start(t.Context()); !errors.Is(err, ErrAbandoned) {
			t.Errorf("Start: %v", err)
		}
		time.Sleep(time.Second)
		r.wantAt("ended", 5*time.Second)
	}, GracePeriod(4*time.Second))
}

func TestOnceUnderALeaseDoesNotWaitForACheckThatNeedsIt(t *testing.T) {
	for _, opt := range []PartOption{{}, ReadyWhileLeading()} {
		bubble(t, func(t *testing.T, r *rig) {
			r.Once("migrate", r.runs(works(time.Second)), WhileHolding(r.lease(new(fakeLease), opt)))
			r.Check("schema", failBoom)
			r.mustStart()
			time.Sleep(time.Minute)
			if report := r.Shutdown(); report.Reason != "done" || report.ExitCode() != 0 {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestOnceThatLosesItsLeaseHasFailedWhateverItReturns(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		giveUp := func(ctx context.Context) error { <-ctx.Done(); return nil }
		r.Once("migrate", giveUp, WhileHolding(r.lease(&fakeLease{keep: works(time.Second)})))
		r.mustStart()
		time.Sleep(time.Minute)
		wantExit(t, r.Shutdown(), 1)
		wantFailure(t, r.Shutdown(), "migrate", PhaseRun, ErrLeaseLost)
	})
}
