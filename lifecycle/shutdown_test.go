package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestPhasesInOrder(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		db := r.pool("db", succeed, takes(time.Second))
		r.server(&fakeServer{name: "api", drain: works(time.Hour), cut: takes(100 * time.Millisecond)}, After(db))
		r.mustStart()
		context.AfterFunc(r.Stopping(), func() { r.note(fmt.Sprint("stopping, ready ", r.Snapshot().Ready)) })
		context.AfterFunc(r.Draining(), func() { r.note("draining") })
		report := r.Shutdown()

		r.wantAt("stopping, ready false", 0)
		r.wantAt("stop api", 3*time.Second)
		r.wantAt("draining", 3*time.Second)
		r.wantAt("cut api", 13*time.Second)
		r.wantAt("close db", 13100*time.Millisecond)
		var names []string
		for _, s := range report.Steps {
			names = append(names, s.Name)
		}
		want := []string{"start db", "start api", "startup", "pre-stop", "drain api", "drain", "force api", "force", "close db", "close", "shutdown"}
		if !slices.Equal(names, want) {
			t.Errorf("steps %q, want %q", names, want)
		}
		if !report.Forced || !errors.Is(report.Err(), ErrCut) || report.ExitCode() != 1 {
			t.Errorf("forced %v:\n%v", report.Forced, report)
		}
	}, PreStopDelay(3*time.Second))
}

func TestOneRunOneReport(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("db", succeed, takes(time.Second))
		r.mustStart()
		r.Stop(errBoom)
		r.wantNow(0)
		reports := make([]*Report, 10)
		var wg sync.WaitGroup
		for i := range reports {
			wg.Go(func() { reports[i] = r.Shutdown() })
		}
		wg.Wait()
		report := reports[0]
		if len(slices.Compact(reports)) != 1 || report.Reason != "call" || !errors.Is(report.Cause, errBoom) {
			t.Errorf("reports %v, reason %q, cause %v", reports, report.Reason, report.Cause)
		}
		wantExit(t, report, 0)
		r.wantNoted("close", "close db")
	})
}

func TestServerDeathBeginsTheRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api, extra := &fakeServer{name: "api"}, &fakeServer{name: "extra"}
		r.server(api)
		r.server(extra, Optional())
		r.mustStart()
		Fail(t.Context(), errBoom)
		Fail(api.ctx, nil)
		Fail(extra.ctx, errBoom)
		if now := r.Snapshot(); !now.Ready || !now.Degraded {
			t.Errorf("after an optional death: %+v", now)
		}
		Fail(api.ctx, errBoom)
		Fail(api.ctx, errBoom)
		<-r.Stopping().Done()
		report := r.Shutdown()
		wantExit(t, report, 1)
		wantFailure(t, report, "api", PhaseRun, errBoom)
		r.wantNoted("drain api", "drain api")
	})
}

func TestAdmissionClosesEverywhereBeforeAnyDrain(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		fast := &fakeServer{name: "fast", drain: works(4 * time.Second)}
		r.server(fast)
		r.server(&fakeServer{name: "slow", stop: takes(100 * time.Millisecond), drain: works(4 * time.Second)})
		r.mustStart()
		context.AfterFunc(UntilDrain(fast.ctx), func() { r.note("streams end") })
		wantExit(t, r.Shutdown(), 0)
		r.wantAt("stop fast", 0)
		r.wantAt("streams end", 100*time.Millisecond)
		r.wantAt("drain fast", 100*time.Millisecond)
		r.wantNow(4100 * time.Millisecond) // side by side
	})
}

func TestDrainOrder(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		backend := &fakeServer{name: "backend", drain: works(2 * time.Second)}
		client := r.pool("client", succeed, succeed, After(r.server(backend)))
		r.server(&fakeServer{name: "gateway", drain: works(3 * time.Second)}, After(client))
		r.server(&fakeServer{name: "other", drain: works(time.Second)})
		r.server(&fakeServer{name: "admin", drain: works(time.Hour)}, StopLast())
		r.mustStart()
		context.AfterFunc(UntilDrain(backend.ctx), func() { r.note("backend's streams end") })
		report := r.Shutdown()
		r.wantAt("stop gateway", 0)
		r.wantAt("stop other", 0)
		r.wantAt("stop backend", 3*time.Second)
		r.wantAt("backend's streams end", 3*time.Second)
		r.wantAt("stop admin", 5*time.Second)
		r.wantAt("cut admin", 5*time.Second+stopLastLimit)
		wantFailure(t, report, "admin", PhaseForce, ErrCut)
		wantExit(t, report, 0)
		if report.Forced {
			t.Error("work cancelled on the last server counts as forced")
		}
	})
}

func TestOrderedServersShareOneGracePeriod(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		backend := r.server(&fakeServer{name: "backend"})
		r.server(&fakeServer{name: "gateway", drain: works(time.Hour)}, After(backend))
		r.server(&fakeServer{name: "admin"}, StopLast())
		r.mustStart()
		report := r.Shutdown()
		r.wantAt("stop backend", 10*time.Second)
		r.wantAt("stop admin", 10*time.Second)
		r.wantNoted("cut", "cut gateway") // The others were idle.
		if len(report.Failures) != 1 {
			t.Errorf("want one failure:\n%v", report)
		}
	})
}

func TestZeroGraceIsCleanWhenIdle(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: takes(time.Millisecond)})
		r.Worker("consumer", works(time.Hour))
		r.mustStart()
		wantExit(t, r.Shutdown(), 0)
	}, GracePeriod(0))
}

func TestFaultyServerCannotBreakTheRun(t *testing.T) {
	for _, method := range []string{"stop", "drain", "cut"} {
		for _, fault := range []string{"error", "panic", "hang"} {
			t.Run(method+" "+fault, func(t *testing.T) {
				bubble(t, func(t *testing.T, r *rig) {
					bad := &fakeServer{name: "bad"}
					act := map[string]action{"error": failBoom, "panic": panicBoom, "hang": r.hang}[fault]
					switch method {
					case "stop":
						bad.stop = act
					case "drain":
						bad.drain = act
					case "cut":
						bad.drain, bad.cut = works(time.Hour), act
					}
					r.pool("db", succeed, succeed)
					r.server(bad)
					r.server(&fakeServer{name: "good"})
					r.mustStart()
					report := r.Shutdown()

					wantExit(t, report, 1)
					r.wantNoted("cut", "cut bad")
					r.wantNoted("close", "close db")
					if r.times["drain good"] > admissionLimit || time.Since(r.epoch) > 11*time.Second {
						t.Errorf("good drained at %v, and the shutdown took %v", r.times["drain good"], time.Since(r.epoch))
					}
					if fault == "hang" {
						wantText(t, wantFailure(t, report, "bad", PhaseForce, ErrAbandoned), "(*rig).hang")
					} else if !errors.Is(report.Err(), errBoom) {
						t.Errorf("Err: %v", report.Err())
					}
				})
			})
		}
	}
}

func TestCloseOrder(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("first", succeed, takes(time.Second))
		db := r.pool("db", succeed, succeed)
		repo := r.pool("repo", succeed, succeed, After(db))
		r.pool("cache", succeed, func(ctx context.Context) error { repo.Get(ctx); return nil }, After(repo))
		r.pool("last", succeed, succeed)
		Open(r.App, "no closer", func(context.Context) (int, error) { return 1, nil }, nil)
		r.mustStart()
		wantExit(t, r.Shutdown(), 0)
		r.wantNoted("close", "close first", "close cache", "close repo", "close db", "close last")
		r.wantAt("close cache", time.Second) // one at a time
	})
}

func TestFaultyClosersLeaveTimeForTheRest(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("hangs", succeed, r.hang)
		r.pool("fails", succeed, failBoom)
		r.pool("panics", succeed, panicBoom)
		r.pool("fine", succeed, works(400*time.Millisecond))
		r.mustStart()
		report := r.Shutdown()
		r.wantAt("close fails", 15*time.Second-3*closeReserve)
		wantText(t, wantFailure(t, report, "hangs", PhaseClose, ErrAbandoned), "(*rig).hang")
		wantFailure(t, report, "fails", PhaseClose, errBoom)
		wantText(t, wantFailure(t, report, "panics", PhaseClose, errBoom), "panicBoom")
		if len(report.Failures) != 3 || report.Failures[0].Part != "hangs" {
			t.Errorf("want three failures in order:\n%v", report)
		}
	})
}

func TestReservesTakeAtMostHalfTheCloseLimit(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		for i := range 101 {
			r.pool(fmt.Sprint(i), succeed, r.hang)
		}
		r.mustStart()
		r.Shutdown()
		r.wantAt("close 1", 2500*time.Millisecond)
		r.wantAt("close 100", 4975*time.Millisecond)
		r.wantNow(5 * time.Second)
	}, Timeout(PhaseClose, 5*time.Second))
}

func TestCutWorkIsNamedUpToALimit(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		for range maxListed + 7 {
			_ = Go(api.ctx, "polite", func(ctx context.Context) error {
				<-ctx.Done()
				r.note(fmt.Sprint("cause: ", context.Cause(ctx)))
				return ctx.Err()
			})
		}
		time.Sleep(time.Second)
		_ = Go(api.ctx, "stub\nborn", r.hang) // The youngest, but it outlives the pools.
		report := r.Shutdown()

		if len(report.CutWork) != maxListed || report.Unlisted != 8 || len(r.noted("cause: "+ErrCut.Error())) != maxListed+7 {
			t.Fatalf("%d listed, %d unlisted, causes %q", len(report.CutWork), report.Unlisted, r.noted("cause"))
		}
		first, last := report.CutWork[0], report.CutWork[maxListed-1]
		if first != (Work{Part: "api", Method: "follow-up", Path: "polite", Age: 11 * time.Second}) {
			t.Errorf("first: %+v", first)
		}
		if !last.Abandoned || last.Age != 10*time.Second {
			t.Errorf("last: %+v", last)
		}
		wantText(t, last.Stack, "(*rig).hang")
		wantText(t, report.String(), "stopped by force in 11s", `abandoned: api: follow-up stub\nborn after 10s`, "cut: 8 more")
		wantText(t, report.String(), "force api", "1s, 40 cut")
	})
}

func TestLateTrafficWarning(t *testing.T) {
	for _, test := range []struct {
		path  string
		at    time.Duration
		warns bool
	}{{"/orders", 3900 * time.Millisecond, true}, {"/orders", 2 * time.Second, false}, {"/x/readyz", 3900 * time.Millisecond, false}} {
		bubble(t, func(t *testing.T, r *rig) {
			api := &fakeServer{name: "api"}
			r.server(api)
			r.mustStart()
			time.AfterFunc(test.at, func() { api.request(test.path, "", false) })
			report := r.Shutdown()
			wantExit(t, report, 0)
			if (len(report.Failures) == 1) != test.warns {
				t.Errorf("%+v:\n%v", test, report)
			}
		}, PreStopDelay(4*time.Second))
	}
}

func TestWatchEndsWithTheRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("db", takes(time.Second), takes(time.Second))
		var phases []Phase
		go func() {
			for now := range r.Watch(t.Context()) {
				if now.Phase == PhaseStartup || now.Phase == PhaseRun || now.Phase == PhaseClose {
					phases = append(phases, now.Phase)
				}
			}
			r.note("watch ended")
		}()
		r.mustStart()
		synctest.Wait()
		r.Shutdown()
		synctest.Wait()
		r.wantAt("watch ended", 2*time.Second)
		if got := slices.Compact(phases); !slices.Equal(got, []Phase{PhaseStartup, PhaseRun, PhaseClose}) {
			t.Errorf("phases %q", got)
		}
	})
}

func TestNilPointerInAnErrorIsAFailureLikeAnyOther(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("bad", succeed, func(context.Context) error { return (*os.PathError)(nil) })
		r.pool("next", succeed, succeed)
		r.mustStart()
		wantExit(t, r.Shutdown(), 1)
		r.wantNoted("close", "close bad", "close next")
	})
}
