package autoconfig_test

import (
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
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
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if len(body) > 4<<20 { // This is a collector's default limit for gRPC.
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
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

func (c *collector) paths() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(slices.Sorted(maps.Keys(c.bodies)), " ")
}

func newApp(opts ...lifecycle.Option) *lifecycle.App {
	quiet := []lifecycle.Option{lifecycle.Logger(slog.New(slog.DiscardHandler)), lifecycle.Timeout(lifecycle.PhaseFlush, 30*time.Second)}
	return lifecycle.New(append(quiet, opts...)...)
}

func attach(t *testing.T, env string, opts ...autoconfig.Option) (*lifecycle.App, autoconfig.Providers) {
	for setting := range strings.SplitSeq(env, ";") {
		if name, value, ok := strings.Cut(setting, "="); ok {
			t.Setenv("OTEL_"+name, value)
		}
	}
	app := newApp()
	return app, autoconfig.Attach(app, "orders", opts...)
}

func TestWhatIsExported(t *testing.T) {
	for env, want := range map[string]string{
		"":                           "",
		"EXPORTER_OTLP_ENDPOINT= ":   "",
		"EXPORTER_OTLP_ENDPOINT=URL": "traces metrics",
		"EXPORTER_OTLP_TRACES_ENDPOINT=URL/v1/traces":                                                                 "traces",
		"EXPORTER_OTLP_LOGS_ENDPOINT=URL/v1/logs":                                                                     "logs",
		"EXPORTER_OTLP_ENDPOINT=URL;LOGS_EXPORTER= OTLP":                                                              "traces metrics logs",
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
			if got := c.got("/v1/logs", "stopped"); got != strings.Contains(want, "logs") {
				t.Errorf("logs exported: %v", got)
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

// run takes the app through its life, and returns its warnings.
func run(t *testing.T, app *lifecycle.App) string {
	t.Helper()
	report := lifecycletest.Start(t, app).Stop()
	if report.ExitCode() != 0 {
		t.Errorf("%v", report)
	}
	var warnings []string
	for _, f := range report.Failures {
		warnings = append(warnings, f.Err.Error())
	}
	return strings.Join(warnings, "\n")
}

func TestBadVariableIsOneWarning(t *testing.T) {
	for _, test := range []struct{ env, warning, sent string }{
		{"SDK_DISABLED=maybe", `OTEL_SDK_DISABLED: ignoring "maybe"`, "/v1/metrics /v1/traces"},
		{"EXPORTER_OTLP_INSECURE=yes", `OTEL_EXPORTER_OTLP_INSECURE: ignoring "yes"`, "/v1/metrics /v1/traces"},
		{"PROPAGATORS=pigeon", "OTEL_PROPAGATORS: ignoring unknown propagator: pigeon", "/v1/metrics /v1/traces"},
		{"TRACES_EXPORTER=pigeon", `OTEL_TRACES_EXPORTER: ignoring "pigeon"`, "/v1/metrics"},
		{"TRACES_EXPORTER=prometheus,otlp", `OTEL_TRACES_EXPORTER: ignoring "prometheus"`, "/v1/metrics /v1/traces"},
		{"LOGS_EXPORTER=pigeon", `OTEL_LOGS_EXPORTER: ignoring "pigeon"`, "/v1/metrics /v1/traces"},
		{"METRICS_PRODUCERS=pigeon", `OTEL_METRICS_PRODUCERS: ignoring "pigeon"`, "/v1/metrics /v1/traces"},
		{"EXPORTER_OTLP_PROTOCOL=pigeon", `OTEL_EXPORTER_OTLP_PROTOCOL: ignoring "pigeon"`, "/v1/metrics /v1/traces"},
		{"EXPORTER_OTLP_ENDPOINT=localhost:4317", "OTEL_EXPORTER_OTLP_ENDPOINT: want a URL", ""},
		{"EXPORTER_OTLP_TRACES_ENDPOINT=user:hunter2@localhost", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: want a URL", "/v1/metrics"},
		{"EXPORTER_OTLP_PROTOCOL=grpc;EXPORTER_OTLP_ENDPOINT=localhost", "such as host:4317", ""},
		{"EXPORTER_OTLP_ENDPOINT=dns:///localhost:4317", "PROTOCOL=grpc", ""},
		{"EXPORTER_OTLP_HEADERS=Bearer hunter2", "OTEL_EXPORTER_OTLP_HEADERS: ignoring an entry", "/v1/metrics /v1/traces"},
		{"BSP_MAX_QUEUE_SIZE=-1", "OTEL_BSP_MAX_QUEUE_SIZE: ignoring", "/v1/metrics /v1/traces"},
		{"BSP_MAX_QUEUE_SIZE=9999999999", "OTEL_BSP_MAX_QUEUE_SIZE: ignoring", "/v1/metrics /v1/traces"},
		{"BSP_MAX_EXPORT_BATCH_SIZE=-1", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE: ignoring", "/v1/metrics /v1/traces"},
		{"METRICS_EXPORTER=prometheus;EXPORTER_PROMETHEUS_PORT=99999", "OTEL_EXPORTER_PROMETHEUS_PORT", "/v1/traces"},
		{"LOGS_EXPORTER=otlp;BLRP_MAX_QUEUE_SIZE=9999999999", "OTEL_BLRP_MAX_QUEUE_SIZE: ignoring", "/v1/logs /v1/metrics /v1/traces"},
		{"EXPORTER_OTLP_LOGS_ENDPOINT=https://127.0.0.1:1;EXPORTER_OTLP_LOGS_CERTIFICATE=missing.pem", "missing.pem", "/v1/metrics /v1/traces"},
	} {
		t.Run(test.env, func(t *testing.T) {
			c := newCollector(t)
			app, providers := attach(t, "EXPORTER_OTLP_ENDPOINT="+c.url+";"+test.env)
			if got := run(t, app); !strings.Contains(got, test.warning) || strings.Contains(got, "\n") || strings.Contains(got, "hunter2") {
				t.Errorf("the warnings are %q", got)
			}
			if got := c.paths(); got != test.sent || !slices.Contains(providers.Propagator.Fields(), "traceparent") {
				t.Errorf("sent to %q, and propagates %q", got, providers.Propagator.Fields())
			}
		})
	}
}

// The SDK reports these itself.
func TestBadVariableOfTheSDKCostsNothing(t *testing.T) {
	for _, name := range strings.Fields(`EXPORTER_OTLP_TIMEOUT EXPORTER_OTLP_COMPRESSION TRACES_SAMPLER RESOURCE_ATTRIBUTES METRIC_EXPORT_INTERVAL
		BSP_EXPORT_TIMEOUT BLRP_MAX_EXPORT_BATCH_SIZE BLRP_SCHEDULE_DELAY BLRP_EXPORT_TIMEOUT SPAN_EVENT_COUNT_LIMIT`) {
		for _, bad := range []string{"5s", "-1", "9999999999"} {
			t.Run(name+"="+bad, func(t *testing.T) {
				c := newCollector(t)
				app, _ := attach(t, "LOGS_EXPORTER=otlp;EXPORTER_OTLP_ENDPOINT="+c.url+";"+name+"="+bad)
				run(t, app)
				if !c.got("/v1/traces", "shutdown") || !c.got("/v1/logs", "stopped") || !c.got("/v1/metrics", "lastcall.app") {
					t.Errorf("only %q was sent", c.paths())
				}
			})
		}
	}
}

func TestUntidyVariablesWorkAndAreLeftAlone(t *testing.T) {
	c := newCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", " "+strings.Replace(c.url, "http", "HTTP", 1)+"/\r\n")
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/Protobuf ")
	t.Setenv("OTEL_LOGS_EXPORTER", " OTLP")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "team=shop,")
	before, app := os.Environ(), newApp()
	autoconfig.Attach(app, "orders")
	if warnings := run(t, app); warnings != "" || c.paths() != "/v1/logs /v1/metrics /v1/traces" {
		t.Errorf("sent to %q, with the warnings %q", c.paths(), warnings)
	}
	if !slices.Equal(os.Environ(), before) {
		t.Error("the environment was changed")
	}
}

func TestKnownPropagatorsOutliveAnUnknownOne(t *testing.T) {
	if _, providers := attach(t, "PROPAGATORS=pigeon,jaeger"); !slices.Contains(providers.Propagator.Fields(), "uber-trace-id") {
		t.Errorf("the propagator has %q", providers.Propagator.Fields())
	}
}

func TestSeveralExporters(t *testing.T) {
	console, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer func(stdout *os.File) { os.Stdout, _ = stdout, console.Close() }(os.Stdout)
	os.Stdout = console
	c := newCollector(t)
	app, providers := attach(t, "TRACES_EXPORTER=otlp,console;METRICS_EXPORTER=Console, OTLP,;LOGS_EXPORTER=console,otlp,console;METRICS_PRODUCERS=prometheus;EXPORTER_OTLP_ENDPOINT="+c.url)
	var direct log.Record
	direct.SetBody(attribute.StringValue("direct"))
	providers.LoggerProvider.Logger("zap").Emit(t.Context(), direct)
	slog.New(providers.LogHandler).Info("handled")
	warnings := run(t, app)
	printed, _ := os.ReadFile(console.Name())
	for _, line := range []string{`"Body":"direct"`, `"Body":"handled"`} {
		if n := strings.Count(string(printed), line); n != 1 {
			t.Errorf("%s was printed %d times", line, n)
		}
	}
	for path, text := range map[string]string{"/v1/traces": "lastcall.exit_code", "/v1/metrics": "go_goroutines", "/v1/logs": "max_shutdown"} {
		if n := strings.Count(string(printed), text); !c.got(path, text) || n != 1 || warnings != "" {
			t.Errorf("%q was sent: %v; printed %d times; warnings: %s", text, c.got(path, text), n, warnings)
		}
	}
}

// resourceOf returns the attributes of the resource that a service gets.
func resourceOf(t *testing.T, service, attributes string) map[string]string {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", newCollector(t).url)
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", attributes)
	app := newApp()
	_, span := autoconfig.Attach(app, service).TracerProvider.Tracer("test").Start(t.Context(), "request")
	if warnings := run(t, app); warnings != "" {
		t.Error(warnings)
	}
	found := make(map[string]string)
	for _, a := range span.(sdktrace.ReadOnlySpan).Resource().Attributes() {
		found[string(a.Key)] = a.Value.AsString()
	}
	return found
}

func TestResource(t *testing.T) {
	const name, instance = "service.name", "service.instance.id"
	first, second := resourceOf(t, "orders", "team=shop,"), resourceOf(t, "", " service.instance.id= ")
	if first["team"] != "shop" || first[name] != "orders" {
		t.Errorf("with a trailing comma: %v", first)
	}
	if !strings.HasPrefix(second[name], "unknown_service:") {
		t.Errorf("with no name: %v", second)
	}
	if first[instance] == "" || second[instance] == "" || first[instance] == second[instance] {
		t.Errorf("two replicas are %q and %q", first[instance], second[instance])
	}
	if given := resourceOf(t, "orders", "service.instance.id=pod-1"); given[instance] != "pod-1" {
		t.Errorf("with an id given: %v", given)
	}
}

func TestCutRequestNamesItsTrace(t *testing.T) {
	for _, sampler := range []string{"", "always_off"} {
		t.Setenv("OTEL_TRACES_SAMPLER", sampler)
		t.Run(sampler, testCutRequestNamesItsTrace)
	}
}

func testCutRequestNamesItsTrace(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", newCollector(t).url)
	app, ids := newApp(lifecycle.GracePeriod(0)), make(chan string, 1)
	tracer := autoconfig.Attach(app, "orders").TracerProvider.Tracer("test")
	app.Worker("consumer", func(ctx context.Context) error {
		return lifecycle.Go(ctx, "request", func(ctx context.Context) error {
			tracer.Start(ctx, "not a request")
			_, span := tracer.Start(ctx, "request", trace.WithSpanKind(trace.SpanKindServer))
			ids <- span.SpanContext().TraceID().String()
			<-ctx.Done()
			return nil
		})
	})
	h := lifecycletest.Start(t, app)
	if id, report := <-ids, h.Stop(); len(report.CutWork) != 1 || report.CutWork[0].TraceID != id {
		t.Errorf("cut %+v, want the trace %s", report.CutWork, id)
	}
}

func TestPrometheusWaitsForItsPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	app, _ := attach(t, "METRICS_EXPORTER=prometheus;EXPORTER_PROMETHEUS_HOST=127.0.0.1;EXPORTER_PROMETHEUS_PORT= "+port)
	if err := app.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	defer app.Shutdown()
	if now := app.Snapshot(); !now.Ready || !now.Degraded {
		t.Errorf("while the port is taken: %+v", now)
	}
	_ = taken.Close()
	for began, page := time.Now(), []byte(nil); !strings.Contains(string(page), "lastcall_app_ready"); time.Sleep(10 * time.Millisecond) {
		if resp, err := http.Get("http://" + taken.Addr().String() + "/metrics"); err == nil {
			page, _ = io.ReadAll(resp.Body)
			_ = resp.Body.Close()
		}
		if time.Since(began) > time.Minute {
			t.Fatalf("the page has %q", page)
		}
	}
	if report := app.Shutdown(); len(report.Failures) > 0 || !report.LastRequest.IsZero() {
		t.Errorf("%v", report)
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
