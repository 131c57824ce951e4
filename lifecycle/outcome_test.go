package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/core"
)

func TestAStopDoesNotHideAFailedStart(t *testing.T) {
	afterTheStop := func(fault action) action {
		return func(ctx context.Context) error {
			<-ctx.Done()
			return fault(ctx)
		}
	}
	for name, start := range map[string]action{
		"a panic after it":       afterTheStop(panicBoom),
		"a final error after it": afterTheStop(func(context.Context) error { return Final(errBoom) }),
		"an error just before it": func(ctx context.Context) error {
			_ = Go(ctx, "slow to end", takes(600*time.Millisecond)) // The stop comes while this is waited for.
			return errBoom
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.server(&fakeServer{name: "api", start: start})
				time.AfterFunc(500*time.Millisecond, func() { r.Stop(nil) })
				wantText(t, fmt.Sprint(r.Start(t.Context())), "boom")
				wantExit(t, r.Shutdown(), 1)
			})
		})
	}
}

func TestAReportOfALossDoesNotBeginCleanly(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: func(ctx context.Context) error {
			core.ScopeOf(ctx).CountLost(2, "patience")
			return nil
		}})
		r.mustStart()
		report := r.Shutdown()
		wantExit(t, report, 0)
		if !strings.HasPrefix(report.String(), "lost 2 of its requests") {
			t.Error(report)
		}
	})
}

type exitStatus int

func (e exitStatus) Error() string { return "gave up" }
func (e exitStatus) ExitCode() int { return int(e) }

func TestAnErrorCanSetTheExitCode(t *testing.T) {
	for own, want := range map[exitStatus]int{78: 78, 0: 1, -1: 1, 256: 1} {
		bubble(t, func(t *testing.T, r *rig) {
			Defer(r.App, "db", func() error { return fmt.Errorf("closing: %w", own) })
			wantExit(t, r.Shutdown(), want)
		})
	}
	bubble(t, func(t *testing.T, r *rig) {
		r.Stop(exitStatus(3))
		wantExit(t, r.Shutdown(), 3)
	})
}

func TestAStopDuringTheWiring(t *testing.T) {
	for want, waits := range []func(*rig) action{func(*rig) action { return works(time.Hour) }, func(r *rig) action { return r.hang }} {
		bubble(t, func(t *testing.T, r *rig) {
			time.AfterFunc(time.Second, func() { r.Stop(nil) })
			r.wire(func(ctx context.Context, app *App) error {
				Defer(app, "db", func() { r.note("close db") })
				return waits(r)(ctx)
			})
			wantExit(t, r.Shutdown(), want)
			r.wantAt("close db", time.Second+time.Duration(want)*10*time.Second)
		})
	}
}

func TestOneErrorLineNamesAStuckRequest(t *testing.T) {
	var log strings.Builder
	bubble(t, func(t *testing.T, r *rig) {
		Defer(r.App, "db", func() {})
		r.Worker("consumer", r.hang, StopFirst(), Optional())
		r.mustStart()
		time.Sleep(time.Hour)
		r.Shutdown()
		if n := strings.Count(log.String(), `"level":"ERROR"`); n != 1 {
			t.Errorf("%d lines are errors:\n%s", n, &log)
		}
		wantText(t, log.String(), `"level":"ERROR","msg":"cut and abandoned","part":"consumer","method":"worker","age":"10s","stack":"goroutine`,
			`"level":"INFO","msg":"closed","part":"db","took":"0s"`, `"max_shutdown":"18s"`)
	}, Logger(slog.New(slog.NewJSONHandler(&log, nil))))
}

func TestEachKindOfWarningHasItsOwnMessage(t *testing.T) {
	t.Setenv("LASTCALL_GRACE", "1s")
	log := new(transcript)
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("cache", failBoom, Optional())
		r.OnReload("config", failBoom)
		r.OnFlush(failBoom)
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		_ = r.Reload(t.Context()) // The log has its error.
		_ = Go(api.ctx, "receipt", failBoom)
		r.Stop(nil)
		time.Sleep(time.Second - time.Millisecond)
		api.request("/orders", "", false)
		r.Shutdown()
		for _, message := range []string{"variable ignored", "optional part failed", "reload failed", "follow-up failed", "pre-stop delay too short", "flush failed"} {
			wantText(t, log.String(), fmt.Sprintf("level=WARN msg=%q", message))
		}
	}, log.option(), PreStopDelay(time.Second))
}

func TestGoAndDoRunOutsideAnyApp(t *testing.T) {
	log := new(transcript)
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	synctest.Test(t, func(t *testing.T) {
		request, cancel := context.WithCancel(t.Context())
		err := Go(request, "receipt", func(ctx context.Context) error {
			if err := works(time.Second)(ctx); err != nil {
				return err
			}
			return errBoom
		})
		cancel()
		time.Sleep(time.Minute)
		wantText(t, fmt.Sprint(err, Do(t.Context(), "order", failBoom)), "<nil> boom")
		wantText(t, log.String(), `belongs to no app" name=receipt`, `belongs to no app" name=order`, `"follow-up failed" name=receipt error=boom`)
	})
}
