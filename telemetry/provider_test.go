package telemetry_test

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
	"github.com/lastcall/lastcall/telemetry"
)

func traced(sampler sdktrace.Sampler, opts ...lifecycle.Option) (*lifecycle.App, *sdktrace.TracerProvider, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans), sdktrace.WithSampler(sampler))
	app := lifecycle.New(append(opts, lifecycle.Logger(slog.New(slog.DiscardHandler)))...)
	telemetry.Attach(app, telemetry.TracerProvider(provider))
	return app, provider, spans
}

func TestSamplerKeepsEveryOwnTraceAndFewOthers(t *testing.T) {
	onePercent := sdktrace.TraceIDRatioBased(0.01)
	for _, others := range []sdktrace.Sampler{onePercent, sdktrace.ParentBased(onePercent)} {
		kept := make(map[string]int)
		for range 50 {
			app, provider, spans := traced(telemetry.Sampler(others))
			app.OnClose("db", nothing)
			h := lifecycletest.Start(t, app)
			_, request := provider.Tracer("test").Start(t.Context(), "request")
			request.End()
			if report := h.Stop(); len(report.Failures) > 0 {
				t.Fatal(report)
			}
			for _, s := range spans.Ended() {
				kept[s.Name()]++
			}
		}
		if kept["startup"] != 50 || kept["shutdown"] != 50 || kept["close db"] != 50 || kept["request"] > 15 {
			t.Errorf("of 50, %s kept %v", others.Description(), kept)
		}
	}
}

func TestSamplerGivesACutRequestItsTraceID(t *testing.T) {
	app, provider, _ := traced(telemetry.Sampler(sdktrace.NeverSample()), lifecycle.GracePeriod(0))
	ids := make(chan string, 1)
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, span := provider.Tracer("test").Start(r.Context(), "request", trace.WithSpanKind(trace.SpanKindServer))
		ids <- span.SpanContext().TraceID().String()
		<-r.Context().Done()
	})}))
	h := lifecycletest.Start(t, app)
	go func() {
		if resp, err := http.Get("http://" + h.Addr("web")); err == nil {
			_ = resp.Body.Close()
		}
	}()
	if id, report := <-ids, h.Stop(); len(report.CutWork) != 1 || report.CutWork[0].TraceID != id {
		t.Errorf("cut %+v, want the trace %s", report.CutWork, id)
	}
}

func TestNilSamplerDecidesAsTheSDKDoes(t *testing.T) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	for _, name := range []string{"", "pigeon", "always_on", " Always_Off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"} {
		for _, arg := range []string{"", "0", " 0.5", "-1", "2", "50%"} {
			t.Setenv("OTEL_TRACES_SAMPLER", name)
			t.Setenv("OTEL_TRACES_SAMPLER_ARG", arg)
			theirs := sdktrace.NewTracerProvider().Tracer("test")
			ours := sdktrace.NewTracerProvider(sdktrace.WithSampler(telemetry.Sampler(nil))).Tracer("test")
			for _, parent := range []trace.SpanContextConfig{
				{TraceID: trace.TraceID{8: 0x01}}, {TraceID: trace.TraceID{8: 0xff}}, // With no span id, these are no parent.
				{TraceID: trace.TraceID{8: 0x01}, SpanID: trace.SpanID{1}},
				{TraceID: trace.TraceID{8: 0xff}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled},
			} {
				ctx := trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(parent))
				_, want := theirs.Start(ctx, "request")
				if _, got := ours.Start(ctx, "request"); got.IsRecording() != want.IsRecording() {
					t.Errorf("%q with %q under %+v: sampled is %v", name, arg, parent, got.IsRecording())
				}
			}
		}
	}
}

func TestDroppedOwnTraceIsNamed(t *testing.T) {
	app, _, _ := traced(sdktrace.NeverSample())
	if report := lifecycletest.Start(t, app).Stop(); len(report.Failures) != 1 || !strings.Contains(report.String(), "telemetry.Sampler") {
		t.Error(report)
	}
}

func TestProviderShutDownByACloserIsNamed(t *testing.T) {
	app, provider, _ := traced(sdktrace.AlwaysSample())
	lifecycle.Defer(app, "tracer", provider.Shutdown)
	if report := lifecycletest.Start(t, app).Stop(); report.ExitCode() != 0 || !strings.Contains(report.String(), "give its Shutdown to telemetry.Flush") {
		t.Error(report)
	}
}
