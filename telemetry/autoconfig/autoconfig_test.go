package autoconfig_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
	"github.com/lastcall/lastcall/telemetry/autoconfig"
)

func TestMain(m *testing.M) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

// A collector keeps what is sent to each path. Protobuf leaves strings readable.
type collector struct {
	url    string
	mu     sync.Mutex
	bodies map[string]string
}

func newCollector(t *testing.T) *collector {
	c := &collector{bodies: make(map[string]string)}
	srv := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.bodies[r.URL.Path] += string(body)
	}))
	t.Cleanup(srv.Close)
	c.url = srv.URL
	return c
}

func (c *collector) got(path, text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Contains(c.bodies[path], text)
}

func attach(t *testing.T, env string, opts ...autoconfig.Option) (*lifecycle.App, autoconfig.Providers) {
	for setting := range strings.SplitSeq(env, ";") {
		if name, value, ok := strings.Cut(setting, "="); ok {
			t.Setenv("OTEL_"+name, value)
		}
	}
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)))
	return app, autoconfig.Attach(app, "orders", opts...)
}

func TestWhatIsExported(t *testing.T) {
	for env, want := range map[string]string{
		"":                           "",
		"EXPORTER_OTLP_ENDPOINT= ":   "",
		"EXPORTER_OTLP_ENDPOINT=URL": "traces metrics",
		"EXPORTER_OTLP_TRACES_ENDPOINT=URL/v1/traces":                                                                 "traces",
		"EXPORTER_OTLP_ENDPOINT=URL;TRACES_EXPORTER= None":                                                            "metrics",
		"EXPORTER_OTLP_ENDPOINT=URL;SDK_DISABLED= TRUE ":                                                              "",
		"EXPORTER_OTLP_ENDPOINT= URL ;TRACES_EXPORTER=OTLP ;EXPORTER_OTLP_PROTOCOL= HTTP/protobuf;SDK_DISABLED=False": "traces metrics",
	} {
		t.Run(env, func(t *testing.T) {
			c := newCollector(t)
			app, providers := attach(t, strings.ReplaceAll(env, "URL", c.url))
			h := lifecycletest.Start(t, app)
			_, span := providers.TracerProvider.Tracer("test").Start(t.Context(), "request")
			recording := span.IsRecording()
			span.End()
			if report := h.Stop(); len(report.Failures) > 0 {
				t.Errorf("%v", report)
			}
			traces := strings.Contains(want, "traces")
			for _, text := range []string{"orders", "startup", "shutdown", "request"} {
				if c.got("/v1/traces", text) != traces || recording != traces {
					t.Errorf("%q exported: %v; recording: %v", text, !traces, recording)
				}
			}
			if got := c.got("/v1/metrics", "lastcall.phase.duration"); got != strings.Contains(want, "metrics") {
				t.Errorf("metrics exported: %v", got)
			}
		})
	}
}

func TestOwnTracesSurviveSamplingAndAFullQueue(t *testing.T) {
	for _, env := range []string{"TRACES_SAMPLER=traceidratio;TRACES_SAMPLER_ARG=0", "BSP_MAX_QUEUE_SIZE=1;BSP_MAX_EXPORT_BATCH_SIZE=1"} {
		t.Run(env, func(t *testing.T) {
			c := newCollector(t)
			app, providers := attach(t, env+";SERVICE_NAME=renamed;EXPORTER_OTLP_ENDPOINT="+c.url)
			h := lifecycletest.Start(t, app)
			h.HoldAt(lifecycle.PhaseClose)
			for range 5000 {
				_, span := providers.TracerProvider.Tracer("test").Start(t.Context(), "request")
				span.End()
			}
			h.Stop()
			for _, text := range []string{"renamed", "startup", "pre-stop", "drain", "close", "shutdown"} {
				if !c.got("/v1/traces", text) {
					t.Errorf("%q was lost", text)
				}
			}
			if c.got("/v1/traces", "request") == strings.Contains(env, "SAMPLER") {
				t.Error("the sampler was not applied to requests")
			}
		})
	}
}

func TestBadVariablesAreRefused(t *testing.T) {
	for env, name := range map[string]string{
		"SDK_DISABLED=maybe":                                  "OTEL_SDK_DISABLED",
		"PROPAGATORS=pigeon":                                  "OTEL_PROPAGATORS",
		"TRACES_EXPORTER=pigeon":                              "OTEL_TRACES_EXPORTER",
		"METRICS_EXPORTER=otlp;EXPORTER_OTLP_PROTOCOL=pigeon": "OTEL_EXPORTER_OTLP_PROTOCOL",
		"EXPORTER_OTLP_ENDPOINT=localhost:4317":               "OTEL_EXPORTER_OTLP_ENDPOINT",
		"TRACES_EXPORTER=console;RESOURCE_ATTRIBUTES=oops":    "OTEL_RESOURCE_ATTRIBUTES",
	} {
		t.Run(env, func(t *testing.T) {
			app, _ := attach(t, env)
			if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), name) {
				t.Errorf("Start: %v", err)
			}
		})
	}
}

func TestGlobalsAreOptIn(t *testing.T) {
	before := otel.GetTextMapPropagator()
	defer otel.SetTextMapPropagator(before)
	_, providers := attach(t, "PROPAGATORS=Baggage, B3multi")
	if fields := providers.Propagator.Fields(); !slices.Contains(fields, "x-b3-traceid") || slices.Contains(fields, "traceparent") {
		t.Errorf("the propagator has %q", fields)
	}
	if slices.Contains(otel.GetTextMapPropagator().Fields(), "x-b3-traceid") {
		t.Error("the global was set unasked")
	}
	attach(t, "PROPAGATORS=jaeger", autoconfig.Globals())
	if !slices.Contains(otel.GetTextMapPropagator().Fields(), "uber-trace-id") {
		t.Error("the global was not set")
	}
}
