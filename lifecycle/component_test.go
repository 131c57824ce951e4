package lifecycle

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestServersStartAfterTheComponents(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		bind := func(name string, opts ...PartOption) Part {
			return r.server(&fakeServer{name: name, start: func(context.Context) error { r.note("bind " + name); return nil }}, opts...)
		}
		bind("before")
		bind("admin", StopLast())
		Component(r.App, "cache", works(time.Second), func() {})
		Component(r.App, "extra", works(time.Minute/2), func() {}, Optional())
		Component(r.App, "pool", works(time.Second), func() {})
		api := bind("after")
		Component(r.App, "client", works(time.Second), func() {}, After(api))
		wantText(t, r.Plan(), "1. admin (server), cache (worker)\n  2. extra (worker), pool (worker)\n  3. before (server), after (server)\n  4. client")
		r.mustStart()
		r.wantAt("bind admin", 0)
		r.wantAt("bind before", 2*time.Second)
		r.wantAt("bind after", 2*time.Second)
		wantExit(t, r.Shutdown(), 0)
	})
}

func TestWorkersStopAfterWhateverMayFeedThem(t *testing.T) {
	for name, feeder := range map[string]func(*rig, Part){
		"job":      func(r *rig, _ Part) { r.Every("feeder", time.Hour, works(time.Second)) },
		"once":     func(r *rig, _ Part) { r.Once("feeder", works(time.Second)) },
		"consumer": func(r *rig, _ Part) { r.Worker("feeder", r.stopsIn("feeder", time.Second), StopFirst()) },
		"leader": func(r *rig, _ Part) {
			r.Worker("feeder", r.stopsIn("feeder", time.Second), WhileHolding(r.lease(new(fakeLease))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				feeder(r, Runner(r.App, "store", func() {}, func() { r.note("close store") }))
				r.mustStart()
				synctest.Wait()
				wantExit(t, r.Shutdown(), 0)
				r.wantAt("close store", time.Second)
			})
		})
	}
}

func TestAWorkerDoesNotWaitForAFeederThatWaitsForIt(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		consumer := r.Worker("consumer", r.stopsIn("consumer", 0), StopFirst())
		r.Worker("client", r.stopsIn("client", time.Second), After(consumer))
		r.mustStart()
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("told consumer", time.Second)
	})
}

func TestWhatIsRunningIsStoppedInItsTurn(t *testing.T) {
	for name, wiring := range map[string]error{"after a start": nil, "with no start": errBoom} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.wire(func(_ context.Context, app *App) error {
					Defer(app, "db", func() { r.note("> close db") })
					Running(app, "fed", func() { r.note("> stop fed") })
					Running(app, "feeder", func() error {
						time.Sleep(time.Second)
						r.note("> stop feeder")
						return net.ErrClosed
					})
					return wiring
				})
				_ = r.Start(t.Context()) // The report has the error.
				if report := r.Shutdown(); (report.Err() == nil) != (wiring == nil) {
					t.Errorf("%v", report)
				}
				r.wantNoted(">", "> stop feeder", "> stop fed", "> close db")
			})
		})
	}
}

func TestStopOfWhatIsRunningThatFails(t *testing.T) {
	for want, stop := range map[string]func(*rig) action{"boom": func(*rig) action { return failBoom }, "abandoned": func(r *rig) action { return r.hang }} {
		bubble(t, func(t *testing.T, r *rig) {
			Running(r.App, "pool", stop(r))
			r.mustStart()
			wantExit(t, r.Shutdown(), 1)
			wantText(t, r.Shutdown().String(), "pool", want)
		})
	}
}

func TestRunnerWhoseCloseHangsIsStillSeenToDie(t *testing.T) {
	for name, test := range map[string]struct {
		run  action
		opt  PartOption
		want string
	}{
		"fails":        {failBoom, PartOption{}, "boom"},
		"is restarted": {failBoom, RestartForever(), "boom"},
		"is endless":   {succeed, Endless(), "returned before"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				Runner(r.App, "store", func(ctx context.Context) error { time.Sleep(time.Second); return test.run(ctx) }, r.hang, test.opt)
				r.mustStart()
				time.Sleep(2 * time.Second)
				now := r.Snapshot()
				wantText(t, fmt.Sprint(now.Ready, " ", now.Parts[0].Err), "false "+test.want)
			})
		})
	}
}

func TestFailedCloseIsToldIfTheRunGoesOn(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		Runner(r.App, "store", r.hang, failBoom)
		r.mustStart()
		wantText(t, r.Shutdown().String(), "boom")
	})
}

func TestSecondSignalEndsTheWaitForTheWiring(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		send := r.signals()
		go func() {
			send(syscall.SIGINT)
			time.Sleep(time.Second)
			send(syscall.SIGINT)
		}()
		r.wire(func(ctx context.Context, _ *App) error { return r.hang(ctx) })
		r.wantNow(time.Second)
	})
}

func TestStuckWiringLeavesTheClosersTheirTime(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		time.AfterFunc(time.Second, func() { r.Stop(nil) })
		r.wire(func(ctx context.Context, app *App) error {
			Defer(app, "db", r.hang)
			return r.hang(ctx)
		})
		r.Shutdown()
		if took := time.Since(r.epoch) - time.Second; took > r.MaxShutdown() {
			t.Errorf("it took %v of %v", took, r.MaxShutdown())
		}
	}, PlatformLimit(10*time.Second))
}
