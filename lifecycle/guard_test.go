package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/door"
)

// A transcript is a log that tests can read while it is written. Each line takes delay to write.
type transcript struct {
	delay time.Duration
	mu    sync.Mutex
	text  strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	time.Sleep(l.delay)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *transcript) option() Option { return Logger(slog.New(slog.NewTextHandler(l, nil))) }

func TestCloserThatReturnsAfterItsContextIsHeard(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		unflushed := errors.New("412 messages not flushed")
		conn := r.pool("conn", succeed, succeed)
		r.pool("producer", succeed, func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(50 * time.Millisecond)
			r.note("close producer ended")
			return unflushed
		}, After(conn))
		r.mustStart()
		report := r.Shutdown()
		wantFailure(t, report, "producer", PhaseClose, unflushed)
		r.wantNoted("close", "close producer", "close producer ended", "close conn")
		if len(report.Failures) != 1 || time.Since(r.epoch) > 5*time.Second {
			t.Errorf("after %v:\n%v", time.Since(r.epoch), report)
		}
	}, Timeout(PhaseClose, 5*time.Second))
}

func TestReloadHookThatHangsIsReportedAtItsLimit(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.OnReload("config", r.runs(takes(time.Hour), succeed))
		r.mustStart()
		if err := r.Reload(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Reload: %v", err)
		}
		wantText(t, fmt.Sprint(r.Reload(t.Context())), "earlier reload is still running")
		r.wantNow(time.Minute + longestLinger)
		time.Sleep(time.Hour)
		if err := r.Reload(t.Context()); err != nil {
			t.Errorf("once it has returned: %v", err)
		}
		wantText(t, wantFailure(t, r.Shutdown(), "config", PhaseReload, context.DeadlineExceeded), "time.Sleep")
	})
}

type stringer func() string

func (s stringer) String() string { return s() }

type scheduleFunc func(time.Time) time.Time

func (f scheduleFunc) Next(after time.Time) time.Time { return f(after) }

// callbacks has a way to give an app each function that a user can supply. The app is stopped
// after three minutes, which is longer than any limit.
func callbacks() map[string]func(*rig, action) {
	untilCut := works(time.Hour)
	busy := func(r *rig, setUp func(ctx context.Context)) {
		r.server(&fakeServer{name: "p", drain: untilCut, start: func(ctx context.Context) error { setUp(ctx); return nil }})
	}
	leased := func(r *rig, l *fakeLease) { r.Worker("w", untilCut, WhileHolding(r.lease(l))) }
	// A function that has neither a context nor an error can only panic, exit or hang.
	bare := func(f action) {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		if f(ended) != nil {
			panic(errBoom)
		}
	}
	return map[string]func(*rig, action){
		"open":          func(r *rig, f action) { r.pool("p", f, succeed) },
		"retried open":  func(r *rig, f action) { r.pool("p", f, succeed, Optional(), Retry()) },
		"close":         func(r *rig, f action) { r.pool("p", succeed, f) },
		"Start":         func(r *rig, f action) { r.server(&fakeServer{name: "p", start: f}) },
		"StopAdmitting": func(r *rig, f action) { r.server(&fakeServer{name: "p", stop: f}) },
		"Drain":         func(r *rig, f action) { r.server(&fakeServer{name: "p", drain: f}) },
		"Cut":           func(r *rig, f action) { r.server(&fakeServer{name: "p", drain: untilCut, cut: f}) },
		"worker":        func(r *rig, f action) { r.Worker("p", f) },
		"restarted":     func(r *rig, f action) { r.Worker("p", f, RestartForever(), Optional()) },
		"job":           func(r *rig, f action) { r.Every("p", time.Hour, f) },
		"limited job":   func(r *rig, f action) { r.Every("p", time.Hour, f, RunTimeout(time.Second)) },
		"once":          func(r *rig, f action) { r.Once("p", f) },
		"check":         func(r *rig, f action) { r.Check("p", f) },
		"register":      func(r *rig, f action) { r.Announce("p", f, succeed) },
		"retried entry": func(r *rig, f action) { r.Announce("p", f, succeed, Retry()) },
		"withdraw":      func(r *rig, f action) { r.Announce("p", succeed, f) },
		"Acquire":       func(r *rig, f action) { leased(r, &fakeLease{acquire: f}) },
		"Keep":          func(r *rig, f action) { leased(r, &fakeLease{keep: f}) },
		"Release":       func(r *rig, f action) { leased(r, &fakeLease{release: f}) },
		"OnFlush":       func(r *rig, f action) { r.OnFlush(f) },
		"observer":      func(r *rig, f action) { r.Observe(func(ctx context.Context, _ Event) error { return f(ctx) }) },
		"confirm":       func(r *rig, f action) { door.To(r).TakeOver("", f) },
		"follow-up":     func(r *rig, f action) { r.Worker("p", func(ctx context.Context) error { return Go(ctx, "f", f) }) },
		"reload": func(r *rig, f action) {
			r.OnReload("p", f)
			time.AfterFunc(time.Second, func() { _ = r.Reload(context.Background()) })
		},
		"HandOver": func(r *rig, f action) {
			r.Worker("p", func(ctx context.Context) error {
				time.Sleep(time.Second)
				return door.To(r).HandOver(func(string) (int, error) { return 1, f(ctx) })
			})
		},
		"WrapContext": func(r *rig, f action) {
			door.To(r).WrapContext(func(ctx context.Context) context.Context { bare(f); return ctx })
		},
		"Correlate": func(r *rig, f action) { door.To(r).Correlate(func(door.Root) string { bare(f); return "" }) },
		"Schedule": func(r *rig, f action) {
			r.OnSchedule("p", scheduleFunc(func(t time.Time) time.Time { bare(f); return t.Add(time.Hour) }), succeed)
		},
		"SetHeld": func(r *rig, f action) {
			busy(r, func(ctx context.Context) { core.ScopeOf(ctx).SetHeld(func() []*core.Task { bare(f); return nil }) })
		},
		"Route": func(r *rig, f action) {
			busy(r, func(ctx context.Context) {
				task := &core.Task{Route: stringer(func() string { bare(f); return "" })}
				task.Prepare(ctx, core.ScopeOf(ctx))
				task.Begin()
				context.AfterFunc(HostOf(ctx).Cut(), task.End)
			})
		},
	}
}

func TestEveryFaultOfEveryCallbackIsTold(t *testing.T) {
	for name, add := range callbacks() {
		for fault, test := range map[string]struct {
			act  func(*rig) action
			told []string // Any one of these will do.
		}{
			"fails":  {func(*rig) action { return failBoom }, []string{"boom"}},
			"panics": {func(*rig) action { return panicBoom }, []string{"panic: boom"}},
			"exits":  {func(*rig) action { return func(context.Context) error { runtime.Goexit(); return nil } }, []string{"Goexit"}},
			"hangs":  {func(r *rig) action { return r.hang }, []string{ErrAbandoned.Error(), "ignores its context", "did not finish within"}},
			"is late": {func(*rig) action {
				return func(ctx context.Context) error { <-ctx.Done(); time.Sleep(time.Millisecond); return errBoom }
			}, []string{"boom", "observers did not finish"}},
		} {
			t.Run(name+" "+fault, func(t *testing.T) {
				log := new(transcript)
				bubble(t, func(t *testing.T, r *rig) {
					add(r, test.act(r))
					go func() { _ = r.Start(t.Context()) }()
					time.Sleep(3 * time.Minute)
					stoppedAt := time.Now()
					told := r.Shutdown().String() + log.String()
					if took := time.Since(stoppedAt); took > r.MaxShutdown() {
						t.Errorf("the shutdown took %v", took)
					}
					for _, want := range test.told {
						if strings.Contains(told, want) {
							return
						}
					}
					t.Errorf("none of %q is in:\n%s", test.told, told)
				}, log.option())
			})
		}
	}
}

func TestFailFromAFailedAttemptIsIgnored(t *testing.T) {
	for name, add := range map[string]func(*rig, action){
		"resource":     func(r *rig, f action) { r.pool("p", f, succeed, Retry()) },
		"server":       func(r *rig, f action) { r.server(&fakeServer{name: "p", start: f}, Retry()) },
		"announcement": func(r *rig, f action) { r.Announce("p", f, succeed, Retry()) },
		"worker":       func(r *rig, f action) { r.Worker("p", f, Restart(1, time.Hour)) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				attempts := make(chan context.Context, 2)
				add(r, r.runs(
					func(ctx context.Context) error { attempts <- ctx; return errBoom },
					func(ctx context.Context) error { attempts <- ctx; return nil }))
				r.mustStart()
				first, second := <-attempts, <-attempts
				Fail(first, errors.New("stale"))
				r.wantHealth(true, false)
				Fail(second, errBoom)
				wantFailure(t, r.Shutdown(), "p", PhaseRun, errBoom)
			})
		})
	}
}

func TestFatalFailureOvertakesABacklog(t *testing.T) {
	log := &transcript{delay: 10 * time.Millisecond}
	bubble(t, func(t *testing.T, r *rig) {
		api, heardFatal := &fakeServer{name: "api"}, false
		r.server(api)
		r.Observe(func(_ context.Context, e Event) error {
			if f, ok := e.(Failure); ok && f.Fatal {
				heardFatal = true
			}
			time.Sleep(time.Microsecond)
			return nil
		})
		r.mustStart()
		for range 10_000 {
			r.Warn(errors.New("noise"))
		}
		Fail(api.ctx, errBoom)
		wantText(t, r.Shutdown().String(), "fell far behind, and missed")
		if !strings.Contains(log.String(), "level=ERROR msg=failed phase=run part=api error=boom") || !heardFatal {
			t.Errorf("the cause was not logged, or the observer did not hear it (%v)", heardFatal)
		}
	}, log.option())
}

func TestLogSaysWhyTheAppIsNotReady(t *testing.T) {
	log := new(transcript)
	bubble(t, func(t *testing.T, r *rig) {
		db := r.pool("db", succeed, succeed)
		r.mustStart()
		db.SetHealth(errBoom)
		db.SetHealth(nil)
		r.Stop(errors.New("maintenance"))
		r.Shutdown()
		wantText(t, log.String(), `msg="not ready" part=db cause=boom`, `msg="not ready" cause=maintenance`)
	}, log.option())
}

func TestEndingATaskTwiceIsHarmless(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api, After(r.pool("db", succeed, succeed)))
		r.mustStart()
		for range 100 {
			_ = Go(api.ctx, "live", takes(time.Second))
			task := new(core.Task)
			task.Prepare(api.ctx, core.ScopeOf(api.ctx))
			task.Begin()
			task.End()
			task.End()
		}
		synctest.Wait()
		if r.status("api").InFlight != 100 {
			t.Errorf("%d in flight", r.status("api").InFlight)
		}
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("close db", time.Second)
	})
}

func TestImpossibleMoveIsABug(t *testing.T) {
	defer func() { wantText(t, fmt.Sprint(recover()), "bug", "stopped", "up") }()
	(&condition{state: stateStopped}).move(new(part), stateUp)
}
