package lifecycletest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newApp() *lifecycle.App { return lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler))) }

func TestManyAppsSideBySide(t *testing.T) {
	addrs := make(map[string]bool)
	for range 20 {
		app := newApp()
		lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:8080"}))
		addrs[lifecycletest.Start(t, app).Addr("web")] = true
	}
	if len(addrs) != 20 {
		t.Errorf("addresses: %v", addrs)
	}
}

func TestHoldAtEachPhase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app, closed := newApp(), false
		app.OnClose("db", func(context.Context) error { closed = true; return nil })
		app.Worker("slow", func(ctx context.Context) error { <-lifecycle.UntilCut(ctx).Done(); return nil })
		h := lifecycletest.New(t, app)
		for _, phase := range []lifecycle.Phase{
			lifecycle.PhaseStartup, lifecycle.PhasePreStop, lifecycle.PhasePreStop, lifecycle.PhaseDrain,
			lifecycle.PhaseForce, lifecycle.PhaseClose, lifecycle.PhaseFlush,
		} {
			h.HoldAt(phase)
			synctest.Wait()
			if now := app.Snapshot(); now.Phase != phase || now.Ready || closed != (phase == lifecycle.PhaseClose || phase == lifecycle.PhaseFlush) {
				t.Errorf("held at %s: closed %v, %+v", phase, closed, now)
			}
		}
		if report := h.Stop(); !report.Forced {
			t.Errorf("%v", report)
		}
	})
}

// A recorder is a test that notes its failures.
type recorder struct {
	testing.TB
	failures string
	cleanups []func()
}

func (r *recorder) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Errorf(format string, args ...any) { r.failures += fmt.Sprintf(format, args...) }
func (r *recorder) Fatalf(format string, args ...any) { r.Errorf(format, args...); runtime.Goexit() }

func TestFailuresReachTheTest(t *testing.T) {
	boom := func(context.Context) error { return errors.New("boom") }
	for want, test := range map[string]func(testing.TB, *lifecycle.App){
		"did not stop cleanly": func(t testing.TB, app *lifecycle.App) { app.OnClose("db", boom); lifecycletest.Start(t, app) },
		"did not start":        func(t testing.TB, app *lifecycle.App) { app.OnClose("", boom); lifecycletest.Start(t, app) },
		"is not ready": func(t testing.TB, app *lifecycle.App) {
			app.OnClose("db", func(context.Context) error { return nil }).SetHealth(errors.New("down"))
			lifecycletest.Start(t, app)
		},
		"no server named": func(t testing.TB, app *lifecycle.App) { lifecycletest.Start(t, app).Addr("web") },
		"never reached":   func(t testing.TB, app *lifecycle.App) { lifecycletest.Start(t, app).HoldAt(lifecycle.PhaseForce) },
		"cannot hold":     func(t testing.TB, app *lifecycle.App) { lifecycletest.New(t, app).HoldAt(lifecycle.PhaseRun) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r, done := &recorder{TB: t}, make(chan struct{})
			go func() { defer close(done); test(r, newApp()) }()
			<-done
			for _, f := range slices.Backward(r.cleanups) {
				f()
			}
			if !strings.Contains(r.failures, want) {
				t.Errorf("failures %q, want %q", r.failures, want)
			}
		})
	}
}

func TestStartTakesAnAppThatIsDoneAtOnce(t *testing.T) {
	for range 2000 {
		app := newApp()
		app.Once("migrate", func(context.Context) error { return nil })
		lifecycletest.Start(t, app)
		if report := app.Shutdown(); report.ExitCode() != 0 {
			t.Fatal(report)
		}
	}
}

func TestReplaceStaysOutOfAnAppThatAWorkerRuns(t *testing.T) {
	app, serving := newApp(), make(chan error, 1)
	app.OnClose("db", func(context.Context) error { return errors.New("the real one") })
	app.Worker("debug", func(ctx context.Context) error {
		inner := newApp()
		serving <- inner.Start(ctx)
		return inner.Shutdown().Err()
	})
	h := lifecycletest.New(t, app)
	lifecycletest.Replace(h, "db", func(context.Context) error { return nil })
	h.AwaitReady()
	if err := <-serving; err != nil {
		t.Error(err)
	}
}
