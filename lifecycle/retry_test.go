package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/door"
)

// failsUntil fails until the rig's clock has reached d.
func (r *rig) failsUntil(d time.Duration) action {
	return func(context.Context) error {
		if time.Since(r.epoch) < d {
			return errBoom
		}
		return nil
	}
}

// heard collects the events of one type. Read the result after synctest.Wait or the shutdown.
func heard[E Event](r *rig) *[]E {
	events := new([]E)
	r.Observe(func(_ context.Context, e Event) error {
		if e, ok := e.(E); ok {
			*events = append(*events, e)
		}
		return nil
	})
	return events
}

func TestRetryUntilTheDatabaseIsUp(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		retries := heard[Retrying](r)
		r.server(&fakeServer{name: "api"}, After(r.pool("db", r.failsUntil(30*time.Second), succeed, Retry())))
		time.AfterFunc(10*time.Second, func() {
			now := r.Snapshot()
			if db := now.Parts[0]; db.State != "retrying" || !errors.Is(db.Err, errBoom) || now.Ready || !now.Live ||
				len(now.Awaited) != 1 || now.Awaited[0] != (Work{Part: "db", Method: "start", Age: 10 * time.Second}) {
				t.Errorf("while it waits: %+v", now)
			}
		})
		r.mustStart()
		r.wantHealth(true, false)
		if report := r.Shutdown(); len(report.Failures) > 0 {
			t.Errorf("%v", report)
		}
		r.wantNoted("close", "close db")
		jittered, full := false, call.ShortestPause
		for i, e := range *retries {
			if e.Attempt != i+1 || e.Pause > full || e.Pause < full/4*3 || !errors.Is(e.Err, errBoom) {
				t.Errorf("%+v, want a pause of up to %v", e, full)
			}
			jittered, full = jittered || e.Pause != full, min(2*full, 5*time.Second)
		}
		if len(*retries) < 10 || !jittered {
			t.Errorf("%d retries, jittered %v", len(*retries), jittered)
		}
	})
}

func TestRetryEndsWithTheLastRealError(t *testing.T) {
	for name, last := range map[string]action{"in a pause": failBoom, "in an attempt": works(time.Hour)} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.pool("db", func(ctx context.Context) error {
					if time.Since(r.epoch) > 30*time.Second {
						return last(ctx)
					}
					return errBoom
				}, succeed, Retry())
				err := r.Start(t.Context())
				r.wantNow(time.Minute)
				if !errors.Is(err, errBoom) || !errors.Is(err, context.DeadlineExceeded) || len(r.Shutdown().Failures) != 1 {
					t.Errorf("%v", r.Shutdown())
				}
			})
		})
	}
}

func TestFinalErrorsAndPanicsAreNotRetried(t *testing.T) {
	for _, fault := range []action{panicBoom, func(context.Context) error { return fmt.Errorf("login: %w", Final(errBoom)) }} {
		bubble(t, func(t *testing.T, r *rig) {
			r.pool("db", fault, succeed, Retry())
			if err := r.Start(t.Context()); !errors.Is(err, errBoom) || Final(nil) != nil {
				t.Errorf("Start: %v", err)
			}
			r.wantNoted("", "open db")
		})
	}
}

func TestStopEndsARetryAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("db", failBoom, succeed, Retry())
		time.AfterFunc(20*time.Second, func() { r.Stop(nil) })
		if err := r.Start(t.Context()); !errors.Is(err, ErrStopping) || r.Shutdown().ExitCode() != 0 {
			t.Errorf("%v:\n%v", err, r.Shutdown())
		}
		r.wantNow(20 * time.Second)
		wantText(t, r.Shutdown().String(), "never started, and was stopped after 20s", "start db: never started; last error: boom")
	})
}

func TestOptionalPartComesUpInTheBackground(t *testing.T) {
	for name, hangsFirst := range map[string]bool{"refused": false, "hanging": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				cache := r.pool("cache", func(ctx context.Context) error {
					if hangsFirst && time.Since(r.epoch) < 5*time.Minute {
						return works(time.Hour)(ctx)
					}
					return r.failsUntil(5 * time.Minute)(ctx)
				}, succeed, Optional(), Retry())
				r.server(&fakeServer{name: "warmer", start: works(30 * time.Second)}, After(cache), Optional())
				r.mustStart()
				r.wantHealth(true, true)
				if _, ok := cache.Lookup(); ok || r.status("warmer").State != "waiting" {
					t.Errorf("%+v", r.Snapshot())
				}
				time.Sleep(8 * time.Minute)
				r.wantHealth(true, false)
				if _, ok := cache.Lookup(); !ok || r.status("warmer").State != "up" {
					t.Errorf("%+v", r.Snapshot())
				}
				wantExit(t, r.Shutdown(), 0)
				r.wantNoted("close", "close cache")
			})
		})
	}
}

func TestEachAttemptOfAServerStartsAfresh(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", start: func(ctx context.Context) error {
			if err := Go(ctx, "warm up", works(5*time.Second)); err != nil || UntilDrain(ctx).Err() != nil {
				return Final(errors.New("the attempt began with a spent context"))
			}
			return r.failsUntil(time.Second)(ctx)
		}}, Retry())
		r.mustStart()
		synctest.Wait()
		if n := r.status("api").InFlight; n != 1 {
			t.Errorf("%d tasks are running", n)
		}
		wantExit(t, r.Shutdown(), 0)
	})
}

func TestOptionsOfTheWrongKindOrValueAreRefused(t *testing.T) {
	for want, add := range map[string]func(*rig){
		"Retry does not apply to this worker":     func(r *rig) { r.Worker("p", succeed, Retry()) },
		"Restart does not apply to this resource": func(r *rig) { r.pool("p", succeed, succeed, Restart(1, time.Second)) },
		"Restart: want a count":                   func(r *rig) { r.Worker("p", succeed, Restart(0, time.Second)) },
		"Timing: want":                            func(r *rig) { r.Check("p", succeed, Timing(0, time.Second)) },
		"Thresholds: want":                        func(r *rig) { r.Check("p", succeed, Thresholds(3, 0)) },
		"Jitter: want":                            func(r *rig) { r.Every("p", time.Second, succeed, Jitter(-1)) },
		"both Restart and RestartForever":         func(r *rig) { r.Worker("p", succeed, Restart(1, time.Second), RestartForever()) },
		"want a part that App.Lease returned":     func(r *rig) { r.Worker("p", succeed, WhileHolding(r.Worker("q", succeed))) },
		"nothing can wait for a lease":            func(r *rig) { r.Worker("p", succeed, After(r.lease(new(fakeLease)))) },
		"cannot be Optional":                      func(r *rig) { r.Once("p", succeed, Optional()) },
		"SkipFirstRun does not apply":             func(r *rig) { r.OnSchedule("p", scheduleFunc(nil), succeed, SkipFirstRun()) },
		"RunTimeout: want":                        func(r *rig) { r.Every("p", time.Second, succeed, RunTimeout(0)) },
		"Reannounce: want":                        func(r *rig) { r.Announce("p", succeed, succeed, Reannounce(0)) },
		"both Optional and a Liveness":            func(r *rig) { r.Check("p", succeed, Optional(), Liveness()) },
		"refused by an observer":                  func(r *rig) { door.To(r).Refuse(nil); door.To(r).Refuse(errors.New("refused by an observer")) },
	} {
		bubble(t, func(t *testing.T, r *rig) {
			add(r)
			wantText(t, fmt.Sprint(r.Start(t.Context())), want)
			r.wantNoted("")
		})
	}
}
