package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry"
)

// A watched app keeps its spans, its log, and its metrics as they were at the flush.
type watched struct {
	*lifecycle.App
	t      *testing.T
	spans  *tracetest.SpanRecorder
	reader sdkmetric.Reader
	points map[string]float64
	log    strings.Builder
}

func watch(t *testing.T, opts ...lifecycle.Option) *watched {
	w := &watched{t: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	w.App = lifecycle.New(append(opts, lifecycle.Logger(slog.New(slog.NewTextHandler(&w.log, nil))))...)
	telemetry.Attach(w.App, telemetry.TracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(w.spans))),
		telemetry.MeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(w.reader))),
		telemetry.Flush(func(context.Context) error { w.points = collect(t, w.reader); return nil }))
	return w
}

func (w *watched) start() {
	if err := w.Start(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
	synctest.Wait()
}

func (w *watched) named(name string, count int) (spans []sdktrace.ReadOnlySpan) {
	w.t.Helper()
	for _, s := range w.spans.Ended() {
		if s.Name() == name {
			spans = append(spans, s)
		}
	}
	if len(spans) != count {
		w.t.Fatalf("%d spans are named %q, want %d", len(spans), name, count)
	}
	return spans
}

func (w *watched) span(name string) sdktrace.ReadOnlySpan { w.t.Helper(); return w.named(name, 1)[0] }

// wantOn looks for each text in a span's attributes, and its events as "name{attributes}".
func (w *watched) wantOn(s sdktrace.ReadOnlySpan, texts ...string) {
	w.t.Helper()
	got := encode(s.Attributes())
	for _, e := range s.Events() {
		got += fmt.Sprintf(" %s{%s}", e.Name, encode(e.Attributes))
	}
	for _, want := range texts {
		if !strings.Contains(got, want) {
			w.t.Errorf("%s has %s, want %s", s.Name(), got, want)
		}
	}
}

func (w *watched) wantPoint(name string, want float64) {
	w.t.Helper()
	if got, ok := w.points[name]; !ok || got != want {
		w.t.Errorf("%s = %v (present: %v), want %v", name, got, ok, want)
	}
}

func nothing(context.Context) error { return nil }

func TestFailureIsAnException(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		w.OnClose("db", func(context.Context) error {
			return fmt.Errorf("closing: %w", &fs.PathError{Op: "sync", Path: "\xff", Err: fs.ErrClosed})
		})
		w.Worker("consumer", func(context.Context) error { time.Sleep(time.Second); panic("boom") })
		w.start()
		<-w.Stopping().Done()
		w.Shutdown()
		const message = "exception.message=closing: sync \uFFFD: file already closed"
		w.wantOn(w.span("close db"), "exception{"+message+",exception.type=*fs.PathError,lastcall.fatal=true,lastcall.part=db}")
		if events := w.span("close db").Events(); len(events) != 1 {
			t.Errorf("one failure gave the events %v", events)
		}
		w.wantOn(w.span("shutdown"), "exception{exception.message=panic: boom", "TestFailureIsAnException")
	})
}

func TestRetriesRestartsAndLiveness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, opens, runs := watch(t), 0, 0
		lifecycle.Open(w.App, "db", func(context.Context) (int, error) {
			opens++
			if opens < 3 {
				return 0, errors.New("refused")
			}
			return 0, nil
		}, nil, lifecycle.Retry())
		w.Worker("consumer", func(ctx context.Context) error {
			runs++
			if runs == 1 {
				time.Sleep(5 * time.Second)
				return errors.New("lost the broker")
			}
			<-ctx.Done()
			return nil
		}, lifecycle.Restart(3, time.Minute))
		w.Check("loop", func(context.Context) error { return errors.New("stuck") }, lifecycle.Liveness())
		w.start()
		time.Sleep(10 * time.Second)
		w.points = collect(t, w.reader)
		w.wantPoint("lastcall.app.live ", 0)
		w.Shutdown()

		w.wantPoint("lastcall.app.live ", 1)
		w.wantPoint("lastcall.part.retries lastcall.part=db", 2)
		w.wantPoint("lastcall.part.restarts lastcall.part=consumer", 1)
		w.wantOn(w.span("start db"), "retrying{exception.message=refused,lastcall.attempt=2,")
		w.wantOn(w.span("restart consumer"), "exception{exception.message=lost the broker", "restarting{lastcall.part=consumer,lastcall.pause=0.")
	})
}

// A lossy server gets a request a second into the stop, which it has to cut, and loses three others.
type lossy struct {
	host core.Scope
	task core.Task
}

func (s *lossy) String() string { return "GET /orders/{id}" }

func (s *lossy) Start(ctx context.Context) error {
	s.host, s.task = core.ScopeOf(ctx), core.Task{Method: "GET", Path: "/orders/7", Route: s}
	context.AfterFunc(s.host.App().Stopping(), func() {
		time.Sleep(time.Second)
		lifecycle.SetTraceID(s.task.Prepare(ctx, s.host), "abc")
		s.task.Begin()
		defer s.task.End()
		s.task.NoteArrival("curl", true)
		<-s.host.Cut().Done()
	})
	return nil
}

func (s *lossy) StopAdmitting(context.Context) error { s.host.CountLost(2, "luck"); return nil }
func (s *lossy) Drain(context.Context) error         { return nil }
func (s *lossy) Cut(context.Context) error           { s.host.CountLost(1, "luck"); return nil }

func TestLossesAndTheLastRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t, lifecycle.PreStopDelay(5*time.Second))
		lifecycle.Add(w.App, "web", new(lossy))
		w.start()
		w.Shutdown()
		w.wantOn(w.span("drain web"), "lastcall.work.lost=2")
		w.wantOn(w.span("drain"), "lastcall.work.lost=2")
		w.wantOn(w.span("force web"), "lastcall.work.lost=1", "lastcall.work.route=GET /orders/{id},lastcall.work.trace_id=abc")
		w.wantOn(w.span("shutdown"), "lastcall.work.lost=3", "lastcall.last_request=1,")
		w.wantPoint("lastcall.work.lost lastcall.part=web", 3)
		w.wantPoint("lastcall.last_request ", 1)
	})
}

// The withdrawal races the beginning of the shutdown, so this runs many times.
func TestWithdrawalIsUnderPreStop(t *testing.T) {
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			w := watch(t)
			w.Announce("consul", nothing, func(context.Context) error { return errors.New("gone") })
			w.start()
			w.Shutdown()
			if !w.span("withdraw consul").Parent().Equal(w.span("pre-stop").SpanContext()) {
				t.Fatal("the withdrawal is not under pre-stop")
			}
			w.wantOn(w.span("withdraw consul"), "exception{exception.message=gone")
		})
	}
}

func TestEachReloadIsATrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, result := watch(t), errors.New("bad file")
		w.OnReload("config", func(context.Context) error { return result })
		w.start()
		_ = w.Reload(t.Context())
		result = nil
		_ = w.Reload(t.Context())
		w.Shutdown()
		reloads := w.named("reload", 2)
		w.wantOn(reloads[0], "exception{exception.message=bad file")
		if good := reloads[1]; good.Parent().IsValid() || good.Status().Code == codes.Error || len(good.Events()) > 0 {
			t.Errorf("the second reload has the parent %v and the status %v", good.Parent(), good.Status())
		}
	})
}

func TestSuccessorLinksToItsUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := watch(t), watch(t)
		old.start()
		_ = door.To(old).HandOver(func(string) (int, error) { return 0, errors.New("crashed") })
		time.Sleep(time.Second)
		_ = door.To(old).HandOver(func(traceParent string) (int, error) {
			door.To(next).TakeOver(traceParent, nothing)
			return 42, next.Start(t.Context())
		})
		synctest.Wait()
		old.Shutdown()
		next.Shutdown()

		upgrades := old.named("upgrade", 2)
		old.wantOn(upgrades[0], "exception{exception.message=crashed")
		old.wantOn(upgrades[1], "lastcall.successor.pid=42")
		if links := next.span("startup").Links(); len(links) != 1 || links[0].SpanContext.SpanID() != upgrades[1].SpanContext().SpanID() {
			t.Errorf("the successor's start links to %v", links)
		}
		if links := old.span("startup").Links(); len(links) > 0 {
			t.Errorf("a first start links to %v", links)
		}
	})
}

func TestLinesOfLogNameTheirTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watch(t)
		w.start()
		w.Shutdown()
		for message, name := range map[string]string{"msg=starting": "startup", "msg=stopping": "shutdown", "msg=stopped": "shutdown"} {
			_, rest, _ := strings.Cut(w.log.String(), message)
			line, _, _ := strings.Cut(rest, "\n")
			if id := w.span(name).SpanContext(); !strings.HasSuffix(line, fmt.Sprintf("trace_id=%s span_id=%s", id.TraceID(), id.SpanID())) {
				t.Errorf("%s%s, want the ids of %s", message, line, name)
			}
		}
	})
}
