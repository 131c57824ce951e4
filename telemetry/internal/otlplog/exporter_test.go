package otlplog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fakeClient keeps the messages that it takes, and answers its nth call with fault(n).
type fakeClient struct {
	fault func(ctx context.Context, call int) (retry bool, err error)

	mu       sync.Mutex
	calls    int
	messages []string
}

func (c *fakeClient) send(ctx context.Context, logs *collectorpb.ExportLogsServiceRequest) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.calls++; c.fault != nil {
		if retry, err := c.fault(ctx, c.calls); err != nil {
			return retry, err
		}
	}
	for _, r := range logs.GetResourceLogs()[0].GetScopeLogs()[0].GetLogRecords() {
		c.messages = append(c.messages, r.GetBody().GetStringValue())
	}
	return false, nil
}

func (c *fakeClient) close() error { return nil }

func (c *fakeClient) taken() []string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.messages)
}

func TestLinesGoByTimeBySizeAndAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(fakeClient)
		e := start(resource.Empty(), c)
		log := slog.New(e.Handler())
		want := func(when string, n int) {
			if got := len(c.taken()); got != n {
				t.Errorf("%s: %d lines, want %d", when, got, n)
			}
		}
		log.Debug("left out")
		log.Info("first")
		want("at once", 0)
		time.Sleep(interval)
		want("after the interval", 1)
		for range maxBatch {
			log.Info("more")
		}
		want("with a full batch", 1+maxBatch)
		log.Info("last")
		if err := e.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		want("at the end", 2+maxBatch)
	})
}

func TestOnlyPassingFaultsAreRetried(t *testing.T) {
	for retry, want := range map[bool]string{true: "[a b]", false: "[b]"} {
		synctest.Test(t, func(t *testing.T) {
			c := &fakeClient{fault: func(_ context.Context, call int) (bool, error) {
				if call == 1 {
					return retry, errors.New("down")
				}
				return false, nil
			}}
			e := start(resource.Empty(), c)
			slog.New(e.Handler()).Info("a")
			time.Sleep(interval * 3 / 2)
			slog.New(e.Handler()).Info("b")
			if err := e.Shutdown(t.Context()); err != nil || fmt.Sprint(c.taken()) != want {
				t.Errorf("%v, %v; want %s", c.taken(), err, want)
			}
		})
	}
}

func TestOutageKeepsTheNewestLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		c := &fakeClient{fault: func(context.Context, int) (bool, error) {
			if time.Since(began) == 0 {
				return true, errors.New("down")
			}
			return false, nil
		}}
		e := start(resource.Empty(), c)
		for i := range maxQueue + 10 {
			slog.New(e.Handler()).Info(fmt.Sprint(i))
			synctest.Wait()
		}
		time.Sleep(interval / 2)
		err := e.Shutdown(t.Context())
		if got := c.taken(); len(got) != maxQueue || got[0] != "10" || !strings.Contains(fmt.Sprint(err), "10 lines were dropped") {
			t.Errorf("%d lines, and %v", len(got), err)
		}
		if want := 1 + maxQueue/maxBatch; c.calls != want {
			t.Errorf("%d calls, want %d", c.calls, want)
		}
	})
}

func TestShutdownEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := start(resource.Empty(), &fakeClient{fault: func(ctx context.Context, _ int) (bool, error) { <-ctx.Done(); return true, ctx.Err() }})
		slog.New(e.Handler()).Info("a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if began := time.Now(); e.Shutdown(ctx) == nil || time.Since(began) != time.Second {
			t.Errorf("it took %v, or gave no error", time.Since(began))
		}
	})
}

func TestRecord(t *testing.T) {
	var r *logspb.LogRecord
	log := slog.New(handler{emit: func(record *logspb.LogRecord) { r = record }})
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	log.With("a", true).WithGroup("g").WarnContext(trace.ContextWithSpanContext(t.Context(), span), "bad \xff",
		"n", 1, "u", uint(2), "big", uint64(math.MaxUint64), "f", 0.5, "d", time.Millisecond, "at", time.Unix(0, 0).UTC(),
		slog.Group("h", "error", errors.New("no")), slog.Attr{})
	var got []string
	for _, a := range r.GetAttributes() {
		got = append(got, a.GetKey()+" "+a.GetValue().String())
	}
	want := []string{
		"a bool_value:true", "g.n int_value:1", "g.u int_value:2", `g.big string_value:"18446744073709551615"`, "g.f double_value:0.5",
		"g.d int_value:1000000", `g.at string_value:"1970-01-01T00:00:00Z"`, `g.h.error string_value:"no"`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if r.GetBody().GetStringValue() != "bad \uFFFD" || r.GetSeverityNumber() != logspb.SeverityNumber_SEVERITY_NUMBER_WARN ||
		r.GetTimeUnixNano() == 0 || trace.TraceID(r.GetTraceId()) != span.TraceID() || trace.SpanID(r.GetSpanId()) != span.SpanID() {
		t.Errorf("%v", r)
	}
}
