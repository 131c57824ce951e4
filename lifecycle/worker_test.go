package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkerFinishesTheItemInHand(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		db := r.pool("db", succeed, succeed)
		r.Worker("consumer", func(ctx context.Context) error {
			<-ctx.Done()
			r.note("told")
			db.Get(UntilCut(ctx))
			return errors.Join(works(8*time.Second)(UntilCut(ctx)), ctx.Err())
		}, After(db))
		r.mustStart()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("told", 0) // at Stopping, not after the delay
		r.wantAt("close db", 8*time.Second)
	}, PreStopDelay(5*time.Second))
}

func TestWorkerOutlivesItsDependants(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		outbox := r.Worker("outbox", func(ctx context.Context) error { <-ctx.Done(); r.note("told"); return context.Cause(ctx) })
		r.server(&fakeServer{name: "api", drain: works(2 * time.Second)}, After(outbox))
		r.mustStart()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("told", 3*time.Second)
	}, PreStopDelay(time.Second))
}

func TestWorkerIsCutAtTheDeadline(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("consumer", func(ctx context.Context) error {
			item, cancel := context.WithTimeout(UntilCut(ctx), time.Hour)
			defer cancel()
			<-item.Done()
			r.note(context.Cause(item).Error())
			return item.Err()
		})
		r.mustStart()
		report := r.Shutdown()
		r.wantAt(ErrCut.Error(), 10*time.Second)
		wantExit(t, report, 1)
		if len(report.Failures) != 1 || len(report.CutWork) != 1 || report.CutWork[0].Method != "worker" {
			t.Errorf("%v", report)
		}
	})
}

func TestWorkerDeath(t *testing.T) {
	for name, test := range map[string]struct {
		run   action
		opts  []PartOption
		stops bool
	}{
		"error":    {failBoom, nil, true},
		"panic":    {panicBoom, nil, true},
		"optional": {failBoom, []PartOption{Optional()}, false},
		"finished": {succeed, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.Worker("w", func(ctx context.Context) error { time.Sleep(time.Second); return test.run(ctx) }, test.opts...)
				r.mustStart()
				time.Sleep(time.Minute)
				stopped := r.Stopping().Err() != nil
				if report := r.Shutdown(); stopped != test.stops || errors.Is(report.Err(), errBoom) != test.stops {
					t.Errorf("stopped %v:\n%v", stopped, report)
				}
			})
		})
	}
}

func TestJobSchedule(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		db := r.pool("db", succeed, succeed)
		r.Check("ping", takes(500*time.Millisecond), After(db))
		runs := []action{failBoom, panicBoom, works(25 * time.Second), succeed, works(4 * time.Second)}
		n := 0
		r.Every("sweep", 10*time.Second, func(ctx context.Context) error {
			n++
			r.note(fmt.Sprint("run ", n))
			return runs[n-1](ctx)
		}, After(db))
		r.mustStart()
		time.Sleep(51 * time.Second)
		report := r.Shutdown()

		for i, ms := range []int{500, 10_500, 20_500, 45_500, 50_500} {
			r.wantAt(fmt.Sprint("run ", i+1), time.Duration(ms)*time.Millisecond)
		}
		r.wantNoted("run 6") // It fell due during the delay.
		wantExit(t, report, 0)
		if len(report.Failures) != 2 {
			t.Errorf("want two warnings:\n%v", report)
		}
	}, PreStopDelay(20*time.Second))
}

func TestJobInProgressIsCutWithTheRest(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Every("sweep", time.Second, works(time.Hour))
		r.mustStart()
		synctest.Wait()
		report := r.Shutdown()
		r.wantNow(10 * time.Second)
		wantExit(t, report, 1)
		if len(report.CutWork) != 1 || report.CutWork[0].Method != "job" {
			t.Errorf("%v", report)
		}
	})
}

func TestFailingJobDoesNotGrowTheReport(t *testing.T) {
	heard := 0
	bubble(t, func(t *testing.T, r *rig) {
		r.Every("sweep", time.Second, func(context.Context) error { time.Sleep(time.Millisecond); return errBoom })
		r.mustStart()
		time.Sleep(299*time.Second + time.Second/2)
		if report := r.Shutdown(); len(report.Failures) != maxRunWarnings || heard != 300 {
			t.Errorf("%d in the report, %d heard", len(report.Failures), heard)
		}
	}, Reporter(func(Failure) { heard++ }))
}

func TestFollowUpWork(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var poolCtx context.Context
		db := r.pool("db", func(ctx context.Context) error { poolCtx = ctx; return nil }, succeed)
		api := &fakeServer{name: "api"}
		r.server(api, After(db))
		r.mustStart()

		request, finish := context.WithCancel(api.ctx)
		err := Go(request, "email", func(ctx context.Context) error {
			return errors.Join(works(2*time.Second)(ctx), Go(ctx, "receipt", func(ctx context.Context) error {
				return errors.Join(works(time.Second)(ctx), errBoom)
			}))
		})
		finish()
		if err != nil {
			t.Fatal(err)
		}
		report := r.Shutdown()
		r.wantAt("close db", 3*time.Second)
		wantExit(t, report, 0)
		wantFailure(t, report, "api", PhaseDrain, errBoom)
		wantText(t, report.String(), "receipt: boom")

		if err := Go(api.ctx, "too late", panicBoom); !errors.Is(err, ErrStopping) {
			t.Errorf("Go after the drain: %v", err)
		}
		if Go(poolCtx, "no drain", succeed) == nil {
			t.Error("Go accepted a context that no drain waits for")
		}
	})
}

func TestContextsOutsideAnApp(t *testing.T) {
	if ctx := t.Context(); UntilDrain(ctx) != ctx || UntilCut(ctx) != ctx {
		t.Error("a context that belongs to no part was changed")
	}
}

func TestFollowUpOfAFailedStartEndsBeforeItsPoolCloses(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", start: func(ctx context.Context) error {
			return errors.Join(errBoom, Go(ctx, "warm up", func(ctx context.Context) error {
				<-ctx.Done()
				return takes(300 * time.Millisecond)(ctx)
			}))
		}}, After(r.pool("db", succeed, succeed)))
		_ = r.Start(t.Context())
		r.wantAt("close db", 300*time.Millisecond)
	})
}
