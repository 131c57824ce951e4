package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// runs returns a worker that does each action in turn, and then waits to be stopped.
func (r *rig) runs(actions ...action) action {
	return func(ctx context.Context) error {
		n := len(r.noted("run"))
		r.note(fmt.Sprint("run ", n+1))
		if n < len(actions) {
			return actions[n](ctx)
		}
		return works(100 * time.Hour)(ctx)
	}
}

func TestWorkerRecoversWithinItsBudget(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		restarts := heard[Restarting](r)
		r.Worker("w", r.runs(failBoom, panicBoom), Restart(2, time.Minute))
		r.mustStart()
		r.wantHealth(false, false)
		if r.status("w").State != "restarting" || !errors.Is(r.status("w").Err, errBoom) {
			t.Errorf("in the pause: %+v", r.status("w"))
		}
		time.Sleep(time.Second)
		r.wantHealth(true, false)
		if r.status("w").State != "up" || r.status("w").Restarts != 2 {
			t.Errorf("afterwards: %+v", r.status("w"))
		}
		if report := r.Shutdown(); len(report.Failures) > 0 || len(*restarts) != 2 {
			t.Fatalf("%d restarts:\n%v", len(*restarts), report)
		}
		wantText(t, (*restarts)[1].Stack, "panicBoom")
	})
}

func TestRestartBudgetIsForOnePeriod(t *testing.T) {
	for lasts, dies := range map[time.Duration]bool{time.Second: true, 40 * time.Second: false} {
		bubble(t, func(t *testing.T, r *rig) {
			r.Worker("w", func(ctx context.Context) error {
				r.note("run")
				if err := works(lasts)(ctx); err != nil {
					return err
				}
				return errBoom
			}, Restart(2, time.Minute))
			r.mustStart()
			time.Sleep(10 * time.Minute)
			if report, runs := r.Shutdown(), len(r.noted("run")); errors.Is(report.Err(), errBoom) != dies || (runs == 3) != dies {
				t.Errorf("%d runs of %v:\n%v", runs, lasts, report)
			}
		})
	}
}

func TestFinalErrorIsNotRestarted(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("w", r.runs(func(context.Context) error { return Final(errBoom) }), Restart(5, time.Minute))
		_ = r.Start(t.Context()) // It may die before or after Start returns.
		<-r.Stopping().Done()
		wantExit(t, r.Shutdown(), 1)
		r.wantNoted("run", "run 1")
	})
}

func TestStopDuringTheBackOffIsPrompt(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("w", r.runs(failBoom), Restart(5, time.Minute))
		r.mustStart()
		synctest.Wait()
		wantExit(t, r.Shutdown(), 0)
		r.wantNow(0)
		r.wantNoted("run", "run 1")
	})
}

func subscribesAfter(d, thenFailsAfter time.Duration) action {
	return func(ctx context.Context) error {
		if err := works(d)(ctx); err != nil {
			return err
		}
		Ready(ctx)
		if err := works(thenFailsAfter)(ctx); err != nil {
			return err
		}
		return errBoom
	}
}

func TestWorkerSaysWhenItIsReady(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		w := r.Worker("w", r.runs(subscribesAfter(3*time.Second, time.Minute), subscribesAfter(3*time.Second, time.Hour)), ReportsReady(), Restart(1, time.Hour))
		r.server(&fakeServer{name: "api"}, After(w))
		r.mustStart()
		r.wantAt("start api", 3*time.Second)
		r.wantHealth(true, false)
		time.Sleep(62 * time.Second)
		r.wantHealth(false, false) // It runs again, but has yet to subscribe.
		time.Sleep(2 * time.Second)
		r.wantHealth(true, false)
		wantExit(t, r.Shutdown(), 0)
	})
}

func TestWorkerThatIsNeverReady(t *testing.T) {
	for name, test := range map[string]struct {
		run  action
		want error
	}{"fails": {failBoom, errBoom}, "is too slow": {works(time.Hour), context.DeadlineExceeded}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.server(&fakeServer{name: "api"}, After(r.Worker("w", test.run, ReportsReady())))
				if err := r.Start(t.Context()); !errors.Is(err, test.want) || len(r.Shutdown().Failures) != 1 {
					t.Errorf("%v", r.Shutdown())
				}
				r.wantNoted("")
			})
		})
	}
}

func TestWorkerThatReturnsNil(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		finished := heard[Finished](r)
		r.Worker("w", succeed)
		r.mustStart()
		r.wantHealth(true, false)
		if r.status("w").State != "finished" || r.status("w").Healthy || len(*finished) != 1 {
			t.Errorf("%+v, events %v", r.status("w"), *finished)
		}
		wantExit(t, r.Shutdown(), 0)
	})
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("w", r.runs(works(time.Second), works(time.Second)), Endless(), Restart(1, time.Minute))
		r.mustStart()
		<-r.Stopping().Done()
		wantFailure(t, r.Shutdown(), "w", PhaseRun, errReturned)
		r.wantNoted("run", "run 1", "run 2")
	})
}

func TestWaysOfSayingClosed(t *testing.T) {
	for err, clean := range map[error]bool{
		&net.OpError{Op: "read", Err: net.ErrClosed}:                               true,
		errors.New("recv: rpc error: code = Canceled desc = grpc: client closing"): true,
		errors.New("fetch: nats: connection closed"):                               true,
		fmt.Errorf("%w: %w", errBoom, context.Canceled):                            true,
		errors.Join(context.Canceled, os.ErrClosed):                                true,
		http.ErrServerClosed:                                                       true,

		errors.Join(context.Canceled, errBoom):                           false,
		errors.New("rpc error: code = Unavailable desc = gone"):          false,
		context.DeadlineExceeded:                                         false,
		&url.Error{Op: "Post", URL: "http://broker", Err: io.EOF}:        false,
		&url.Error{Op: "Post", URL: "http://broker", Err: net.ErrClosed}: false,
		errors.New("sql: database is closed"):                            false,
		io.EOF:                                                           false,
		io.ErrClosedPipe:                                                 false,
		io.ErrUnexpectedEOF:                                              false,
	} {
		for _, afterTheStop := range []bool{true, false} {
			bubble(t, func(t *testing.T, r *rig) {
				r.Worker("w", func(ctx context.Context) error { _ = works(time.Minute)(ctx); return err })
				r.mustStart()
				if !afterTheStop {
					<-r.Stopping().Done()
				}
				if report := r.Shutdown(); (report.ExitCode() == 0) != (clean && afterTheStop) {
					t.Errorf("%q, after the stop %v:\n%v", err, afterTheStop, report)
				}
			})
		}
	}
}

func TestFailedRunsContextEnds(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var first context.Context
		r.Worker("w", r.runs(func(ctx context.Context) error { first = ctx; return errBoom }), Restart(1, time.Minute))
		r.mustStart()
		synctest.Wait()
		if !errors.Is(context.Cause(first), errBoom) {
			t.Errorf("its cause is %v", context.Cause(first))
		}
	})
}

func TestRestartedWorkerMustBeReadyInTime(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Worker("w", r.runs(func(ctx context.Context) error {
			Ready(ctx)
			time.Sleep(time.Second)
			return errBoom
		}), Restart(1, time.Hour), ReportsReady())
		r.mustStart()
		time.Sleep(2 * time.Minute)
		wantText(t, fmt.Sprint(r.Shutdown().Err()), "did not call lifecycle.Ready within 1m")
	})
}

func TestClosedIsAFailureWhileTheWorkerIsNeeded(t *testing.T) {
	for _, needed := range []bool{false, true} {
		bubble(t, func(t *testing.T, r *rig) {
			outbox := r.Worker("outbox", func(context.Context) error {
				<-r.Stopping().Done()
				return fmt.Errorf("publishing: %w", net.ErrClosed)
			})
			if needed {
				r.Worker("user", takes(time.Second), After(outbox))
			}
			r.mustStart()
			if report := r.Shutdown(); errors.Is(report.Err(), net.ErrClosed) != needed {
				t.Errorf("needed %v:\n%v", needed, report)
			}
		})
	}
}
