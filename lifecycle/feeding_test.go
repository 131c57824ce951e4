package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// stopsIn returns a worker that notes when it is told to stop, and then needs d more.
func (r *rig) stopsIn(name string, d time.Duration) action {
	return func(ctx context.Context) error {
		<-ctx.Done()
		r.note("told " + name)
		return works(d)(UntilCut(ctx))
	}
}

func TestWorkersStopAfterTheServers(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("mailer", r.stopsIn("mailer", time.Second))
		r.Worker("consumer", r.stopsIn("consumer", time.Second), StopFirst())
		backend := r.server(&fakeServer{name: "backend", drain: works(time.Second)})
		r.server(&fakeServer{name: "gateway", drain: works(2 * time.Second)}, After(backend))
		r.server(&fakeServer{name: "admin"}, StopLast())
		r.mustStart()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("told consumer", 0)
		r.wantAt("told mailer", 8*time.Second)
		r.wantAt("stop admin", 9*time.Second)
	}, PreStopDelay(5*time.Second))
}

func TestAWorkerThatAServerWaitsForStopsAfterTheOtherServers(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: works(time.Second)})
		backend := r.server(&fakeServer{name: "backend", drain: works(time.Second)})
		r.Worker("client", r.stopsIn("client", time.Second), After(backend))
		r.Worker("mailer", r.stopsIn("mailer", 0))
		wantText(t, r.Plan(), "1. api (server)\n  2. client (worker)\n  3. backend (server)\n  4. mailer (worker)\n", "serve on for 5s\n")
		r.mustStart()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("told client", 6*time.Second)
		r.wantAt("told mailer", 8*time.Second)
	}, PreStopDelay(5*time.Second))
}

func TestWorkersKeepAQuarterOfTheGracePeriod(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("mailer", r.stopsIn("mailer", 2*time.Second))
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		if err := Go(api.ctx, "slow", works(9*time.Second)); err != nil {
			t.Fatal(err)
		}
		report := r.Shutdown()
		wantExit(t, report, 0)
		r.wantAt("told mailer", 7500*time.Millisecond)
		wantText(t, report.String(), "mailer: told to stop before the servers had drained")
	})
}

func TestARestartingWorkerIsNotStoppedByAnErrorInTheDelay(t *testing.T) {
	for _, err := range []error{net.ErrClosed, context.Canceled} {
		bubble(t, func(t *testing.T, r *rig) {
			r.Worker("outbox", r.runs(func(context.Context) error {
				<-r.Stopping().Done()
				return err
			}, r.stopsIn("outbox", 0)), Restart(1, time.Minute))
			r.server(&fakeServer{name: "api"})
			r.mustStart()
			wantExit(t, r.Shutdown(), 0)
			r.wantAt("told outbox", 5*time.Second)
		}, PreStopDelay(5*time.Second))
	}
}

func TestAWorkerMayWatchTheShutdownItself(t *testing.T) {
	for _, opt := range []PartOption{{}, Restart(1, time.Minute)} {
		bubble(t, func(t *testing.T, r *rig) {
			r.Worker("poller", func(context.Context) error { return works(time.Hour)(r.Stopping()) }, opt)
			r.server(&fakeServer{name: "api"})
			r.mustStart()
			wantExit(t, r.Shutdown(), 0)
		}, PreStopDelay(5*time.Second))
	}
}

func TestAWorkerBetweenRestartsGetsALastRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("mailer", r.runs(failBoom, failBoom), RestartForever())
		r.server(&fakeServer{name: "api"})
		r.mustStart()
		synctest.Wait()
		report := r.Shutdown()
		r.wantNoted("run", "run 1", "run 2")
		wantExit(t, report, 0)
		wantFailure(t, report, "mailer", PhaseDrain, errBoom)
	})
}

func TestACallbackThatOutlivesItsWorkerIsReported(t *testing.T) {
	for _, test := range []struct {
		namesConnection bool
		ack             error
		reported        bool
	}{{false, nil, true}, {true, errBoom, true}, {true, nil, false}} {
		bubble(t, func(t *testing.T, r *rig) {
			var opt PartOption
			if test.namesConnection {
				opt = After(Defer(r.App, "broker", func() {}))
			}
			r.Worker("consumer", func(ctx context.Context) error {
				go func() {
					_ = Do(UntilCut(ctx), "order", func(ctx context.Context) error { return errors.Join(works(time.Second)(ctx), test.ack) })
				}()
				<-ctx.Done()
				return nil
			}, opt)
			r.mustStart()
			synctest.Wait()
			if report := r.Shutdown().String(); strings.Contains(report, "order was still running when the worker returned") != test.reported {
				t.Errorf("%+v:\n%s", test, report)
			}
		})
	}
}

func TestComponentsStopInReverseBetweenServersAndClosers(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		slowly := func(entry string) func() {
			return func() {
				time.Sleep(time.Second)
				r.note(entry)
			}
		}
		Defer(r.App, "db", slowly("> close db"))
		var life context.Context
		Component(r.App, "queue", func(ctx context.Context) {
			life = ctx
			slowly("> start queue")()
		}, func() error {
			slowly("> stop queue")()
			return life.Err()
		})
		closed := make(chan struct{})
		Runner(r.App, "scheduler", func() error {
			r.note("> run scheduler")
			<-closed
			slowly("> end scheduler")()
			return net.ErrClosed
		}, func() { close(closed) })
		r.server(&fakeServer{name: "api", drain: works(3 * time.Second)})
		r.mustStart()
		r.wantNow(time.Second)
		wantExit(t, r.Shutdown(), 0)
		r.wantNoted(">", "> start queue", "> run scheduler", "> end scheduler", "> stop queue", "> close db")
		r.wantAt("> end scheduler", 5*time.Second)
	})
}

func TestComponentsThatFail(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		Component(r.App, "queue", failBoom, func() { r.note("stop") })
		wantText(t, fmt.Sprint(r.Start(t.Context())), "start queue: boom")
		r.wantNoted("stop")
	})
	bubble(t, func(t *testing.T, r *rig) {
		Component(r.App, "queue", works(time.Hour), func() {})
		wantText(t, fmt.Sprint(r.Start(t.Context())), "use lifecycle.Runner")
	})
	bubble(t, func(t *testing.T, r *rig) {
		Component(r.App, "queue", succeed, failBoom)
		r.mustStart()
		wantFailure(t, r.Shutdown(), "queue", PhaseDrain, errBoom)
	})
	bubble(t, func(t *testing.T, r *rig) {
		Runner(r.App, "scheduler", failBoom, func() { r.note("close") })
		_ = r.Start(t.Context()) // The failure may come before or after this returns.
		<-r.Stopping().Done()
		wantExit(t, r.Shutdown(), 1)
		r.wantNoted("close", "close")
	})
	bubble(t, func(t *testing.T, r *rig) {
		Runner(r.App, "scheduler", func() {}, func() { r.note("close") })
		r.mustStart()
		time.Sleep(time.Hour)
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("close", time.Hour)
	})
}
