package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// consumer returns a worker whose broker is away between two times. It takes dial to find that out.
func (r *rig) consumer(from, to, dial time.Duration, saysReady bool) action {
	return func(ctx context.Context) error {
		if now := time.Since(r.epoch); now >= from && now < to {
			_ = works(dial)(ctx)
			return errBoom
		}
		if saysReady {
			Ready(ctx)
		}
		if left := from - time.Since(r.epoch); left > 0 && works(left)(ctx) == nil {
			return errBoom
		}
		return works(1000 * time.Hour)(ctx)
	}
}

func TestReadinessIsSteadyThroughALongOutage(t *testing.T) {
	for name, test := range map[string]struct {
		dial  time.Duration
		opts  []PartOption
		flaps int
	}{
		"says when it is ready": {20 * time.Second, []PartOption{RestartForever(), ReportsReady()}, 0},
		"fails at once":         {0, []PartOption{RestartForever()}, 0},
		"fails after a dial":    {2 * time.Second, []PartOption{RestartForever()}, 0},
		"has a budget":          {0, []PartOption{Restart(10_000, time.Hour)}, 0},
		"fails very slowly":     {10 * time.Second, []PartOption{RestartForever()}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			log := new(transcript)
			bubble(t, func(t *testing.T, r *rig) {
				w := r.Worker("w", r.consumer(time.Minute, time.Hour, test.dial, name == "says when it is ready"), test.opts...)
				r.mustStart()
				time.Sleep(time.Hour - time.Second)
				r.wantHealth(false, false)
				time.Sleep(time.Minute)
				r.wantHealth(true, false)
				if n := strings.Count(log.String(), "msg=ready"); n != 2+test.flaps {
					t.Errorf("the app became ready %d times", n)
				}
				if n := strings.Count(log.String(), "msg=restarting"); w.node().forever && (n == 0 || n > 11) {
					t.Errorf("%d lines for %d restarts", n, r.status("w").Restarts)
				}
				wantExit(t, r.Shutdown(), 0)
			}, log.option())
		})
	}
}

func TestPauseIsShortAgainAfterAGoodRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		restarts := heard[Restarting](r)
		r.Worker("w", r.runs(failBoom, failBoom, failBoom, failBoom, subscribesAfter(0, goodRun)), RestartForever())
		r.mustStart()
		time.Sleep(time.Minute)
		synctest.Wait()
		if all := *restarts; len(all) != 5 || all[3].Pause < 600*time.Millisecond || all[4].Pause > 100*time.Millisecond || all[4].Attempt != 1 {
			t.Errorf("%+v", all)
		}
	})
}

func TestBrokerThatIsAwayAtStart(t *testing.T) {
	for name, dial := range map[string]time.Duration{"refuses": 0, "never answers": 100 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				w := r.Worker("w", r.consumer(0, 10*time.Minute, dial, true), RestartForever(), ReportsReady(), Optional())
				r.server(&fakeServer{name: "api"}, StopBefore(w))
				r.pool("later", succeed, succeed, After(w), Optional())
				r.mustStart()
				r.wantAt("start api", 0)
				r.wantHealth(true, true)
				if r.status("w").State != "retrying" || r.status("later").State != "waiting" {
					t.Errorf("%+v", r.Snapshot())
				}
				time.Sleep(12 * time.Minute)
				r.wantHealth(true, false)
				r.wantNoted("open", "open later")
			})
		})
	}
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("required", failBoom, RestartForever(), ReportsReady())
		if err := r.Start(t.Context()); !errors.Is(err, errBoom) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Start: %v", err)
		}
		wantText(t, r.Shutdown().String(), "failed to start after 1m0s")
	})
}

func TestOutboxStopsAfterTheAPIAndSharesNoFate(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		outbox := r.Worker("outbox", r.flushes("outbox", 7*time.Second), Optional())
		broken := r.pool("broken", failBoom, succeed, Optional())
		slow := r.pool("slow", takes(time.Second), succeed)
		api := &fakeServer{name: "api", drain: works(2 * time.Second)}
		r.server(api, StopBefore(outbox, broken, slow))
		r.mustStart()
		r.wantAt("start api", 0)
		r.wantHealth(true, true)
		func() {
			defer func() { wantText(t, fmt.Sprint(recover()), "does not name it in lifecycle.After") }()
			slow.Get(api.ctx)
		}()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("told outbox", 3*time.Second)
		r.wantAt("flushed outbox", 10*time.Second)
	})
}

func TestOutboxInAPauseGetsALastRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api"}, StopBefore(r.Worker("outbox", r.runs(failBoom, r.flushes("outbox", time.Second)), RestartForever(), Optional())))
		r.mustStart()
		synctest.Wait()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("flushed outbox", time.Second)
	})
}

func TestErrorOfACleanStopIsLogged(t *testing.T) {
	for err, line := range map[error]string{
		errors.New("flushing 500 orders: redis: client is closed"): `level=WARN msg="stopped with an error" part=w error="flushing 500 orders`,
		fmt.Errorf("fetching: %w", context.Canceled):               `level=INFO msg="stopped with an error" part=w error="fetching`,
		context.Canceled: "",
	} {
		log := new(transcript)
		bubble(t, func(t *testing.T, r *rig) {
			r.Worker("w", func(ctx context.Context) error { <-ctx.Done(); return err })
			r.mustStart()
			if report := r.Shutdown(); len(report.Failures) > 0 || !strings.Contains(log.String(), line) || line == "" && strings.Contains(log.String(), "with an error") {
				t.Errorf("%v\n%v", report, log)
			}
		}, log.option())
	}
}

func TestAnnouncementThatIsRetryingSaysSo(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Announce("consul", r.failsUntil(time.Hour), succeed, Retry())
		r.mustStart()
		time.Sleep(time.Minute)
		r.wantHealth(true, true)
		if r.status("consul").State != "retrying" || r.status("consul").Healthy || !errors.Is(r.status("consul").Err, errBoom) {
			t.Errorf("%+v", r.status("consul"))
		}
		time.Sleep(time.Hour)
		r.wantHealth(true, false)
	})
}

func TestReannounceOutlastsTheRegistryAndEndsBeforeTheWithdrawal(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		register := func(ctx context.Context) error {
			if now := time.Since(r.epoch); now > 15*time.Second && now < time.Minute {
				return errBoom
			}
			r.note("listed")
			return Go(ctx, "heartbeat", func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(200 * time.Millisecond)
				r.note("listed by a heartbeat")
				return nil
			})
		}
		r.Announce("consul", register, func(context.Context) error { r.note("withdraw"); return nil }, Reannounce(10*time.Second))
		r.mustStart()
		time.Sleep(30 * time.Second)
		r.wantHealth(true, true)
		r.wantAt("listed", 10*time.Second)
		time.Sleep(36 * time.Second)
		r.wantHealth(true, false)
		if r.status("consul").InFlight != 1 {
			t.Errorf("%d heartbeats", r.status("consul").InFlight)
		}
		if report, all := r.Shutdown(), r.noted(""); len(report.Failures) > 0 || all[len(all)-1] != "withdraw" {
			t.Errorf("%q\n%v", all, report)
		}
	}, PreStopDelay(time.Minute))
}
