package lifecycle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/door"
)

func TestReloadsRunOneAtATimeAndNeverAfterStopping(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		db := r.pool("db", takes(time.Second), succeed)
		r.OnReload("config", func(ctx context.Context) error {
			r.note(fmt.Sprint("reload ", db.Get(ctx), " ", time.Since(r.epoch)))
			return works(2 * time.Second)(ctx)
		}, After(db))
		errs := make([]error, 3)
		var callers sync.WaitGroup
		for i := range errs {
			callers.Go(func() { errs[i] = r.Reload(t.Context()) })
		}
		r.mustStart()
		time.Sleep(3 * time.Second)
		wantExit(t, r.Shutdown(), 0)
		callers.Wait()
		r.wantNoted("reload", "reload db 1s", "reload db 3s")
		r.wantAt("close db", 5*time.Second)
		if !slices.Contains(errs, nil) || !slices.Contains(errs, ErrStopping) || !errors.Is(r.Reload(t.Context()), ErrStopping) {
			t.Errorf("%v", errs)
		}
	})
}

func TestFailedReloadLeavesTheServiceAsItWas(t *testing.T) {
	for _, fault := range []action{failBoom, panicBoom} {
		bubble(t, func(t *testing.T, r *rig) {
			r.OnReload("config", fault)
			r.OnReload("next", func(context.Context) error { r.note("next"); return nil })
			r.mustStart()
			for range 2 * maxRunWarnings {
				if err := r.Reload(t.Context()); !errors.Is(err, errBoom) {
					t.Fatalf("Reload: %v", err)
				}
			}
			r.wantHealth(true, false)
			r.wantNoted("next")
			if report := r.Shutdown(); report.ExitCode() != 0 || len(report.Failures) != maxRunWarnings || len(report.Steps) > 10 {
				t.Errorf("%d failures and %d steps", len(report.Failures), len(report.Steps))
			}
		})
	}
}

func TestHandOver(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		health, replaced := heard[HealthChanged](r), heard[Replaced](r)
		door.To(r).Correlate(func(e door.Root) string { return "of " + e.Name })
		r.server(&fakeServer{name: "api", drain: works(time.Second)})
		r.server(&fakeServer{name: "admin"}, StopLast())
		r.Announce("consul", succeed, func(context.Context) error { r.note("withdraw"); return nil })
		wantText(t, fmt.Sprint(door.To(r).HandOver(nil)), "still starting")
		r.mustStart()
		if err := door.To(r).HandOver(func(string) (int, error) { return 0, errBoom }); !errors.Is(err, errBoom) {
			t.Errorf("a failed upgrade: %v", err)
		}
		r.wantHealth(true, false)
		err := door.To(r).HandOver(func(traceParent string) (int, error) {
			wantText(t, fmt.Sprint(traceParent, door.To(r).HandOver(nil)), "of upgrade", "another upgrade")
			return 42, nil
		})
		r.wantHealth(true, false)
		report := r.Shutdown()
		r.wantAt("stop api", 0)
		r.wantAt("stop admin", 0)
		r.wantNoted("withdraw")
		wantExit(t, report, 0)
		if err != nil || report.Reason != "upgrade" || !errors.Is(report.Cause, ErrReplaced) || len(*health) != 1 || fmt.Sprint(*replaced) != "[{42}]" {
			t.Errorf("%v, health %v, replaced %v:\n%v", err, *health, *replaced, report)
		}
	}, PreStopDelay(time.Minute))
}

func TestStopDuringAHandOverWins(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.mustStart()
		err := door.To(r).HandOver(func(string) (int, error) { r.Stop(nil); return 42, nil })
		if !errors.Is(err, ErrStopping) || r.Shutdown().Reason != "call" {
			t.Errorf("%v", err)
		}
	})
}

func TestSuccessorIsReadyOnlyOnceItHasTakenOver(t *testing.T) {
	for name, confirm := range map[string]action{"confirmed": works(time.Second), "refused": failBoom} {
		bubble(t, func(t *testing.T, r *rig) {
			r.Check("ping", takes(500*time.Millisecond))
			r.Every("job", time.Hour, func(context.Context) error { r.note("job"); return nil })
			door.To(r).TakeOver("", func(ctx context.Context) error {
				r.note(fmt.Sprint("confirm ", r.Snapshot().Serving))
				return confirm(ctx)
			})
			r.mustStart()
			time.Sleep(10 * time.Second)
			synctest.Wait()
			r.wantAt("confirm false", 500*time.Millisecond)
			if name == "confirmed" {
				r.wantAt("job", 1500*time.Millisecond)
			} else if r.wantNoted("job"); !errors.Is(r.Shutdown().Err(), errBoom) || r.Shutdown().took() > time.Second {
				t.Errorf("%v", r.Shutdown())
			}
		}, PreStopDelay(time.Minute))
	}
}

func TestOnFlushComesAfterTheLastLine(t *testing.T) {
	var buffer, copied bytes.Buffer
	bubble(t, func(t *testing.T, r *rig) {
		var flushed string
		door.To(r).LogTo(slog.NewTextHandler(&copied, nil))
		door.To(r).Correlate(func(e door.Root) string { return "00-" + e.Name + "-span-01" })
		r.Observe(func(ctx context.Context, _ Event) error { return r.hang(ctx) })
		r.OnFlush(func(ctx context.Context) error { flushed = buffer.String(); return works(300 * time.Millisecond)(ctx) })
		r.OnFlush(r.hang)
		r.mustStart()
		report := r.Shutdown()
		wantText(t, flushed, "msg=stopped took=0s exit_code=0 trace_id=shutdown span_id=span", "of the observers did not finish")
		wantFailure(t, report, "", PhaseFlush, ErrAbandoned)
		if time.Since(r.epoch) > 2*time.Second || len(report.Failures) != 2 || !strings.Contains(copied.String(), "msg=stopped") {
			t.Errorf("after %v:\n%v", time.Since(r.epoch), report)
		}
	}, Logger(slog.New(slog.NewTextHandler(&buffer, nil))))
}
