// Package autoconfig sets up the OpenTelemetry SDK for a [lifecycle.App] from the
// standard OTEL_* variables.
//
// Traces are exported only if OTEL_TRACES_EXPORTER, OTEL_EXPORTER_OTLP_ENDPOINT or
// OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is set, and metrics likewise. Logs are exported only
// if OTEL_LOGS_EXPORTER or OTEL_EXPORTER_OTLP_LOGS_ENDPOINT is. Otherwise, or if
// OTEL_SDK_DISABLED is true, the providers do nothing and no connection is opened.
package autoconfig

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	promclient "github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	lognoop "go.opentelemetry.io/otel/log/noop"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry"
)

// Providers is what instrumentation such as otelhttp and otelgrpc needs. No field
// is nil. The app flushes the providers and shuts them down at the end of the shutdown.
type Providers struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	Propagator     propagation.TextMapPropagator
	// LogHandler exports the program's lines of log, from level Info up, if logs are on.
	// The app's own lines are exported without it, and never twice.
	LogHandler slog.Handler
	// LoggerProvider is for the bridges of other loggers, such as zap. It shares its queue
	// with LogHandler, and exports every level.
	LoggerProvider log.LoggerProvider
}

// An Option configures [Attach].
type Option struct{ apply func(*setup) }

// Globals also installs the providers and the propagator as OpenTelemetry's
// globals. The LoggerProvider is installed only if logs are on.
func Globals() Option { return Option{func(s *setup) { s.globals = true }} }

type setup struct {
	Providers
	app      *lifecycle.App
	globals  bool
	registry promclient.Registerer
	resource *resource.Resource
	flush    []func(context.Context) error // These run side by side, after the last span.
	warned   map[string]bool
}

// Attach sets up the SDK, and makes app traced and measured with it. Call it before
// the app starts. OTEL_SERVICE_NAME overrides service; with neither, the SDK's default
// name is used. A bad variable is reported, and never fails the start.
//
// The app's own traces and lines of log have providers to themselves, so neither the
// sampling ratio nor a queue that the program has filled can lose them.
func Attach(app *lifecycle.App, service string, opts ...Option) Providers {
	s := setup{app: app, warned: make(map[string]bool), Providers: Providers{
		TracerProvider: tracenoop.NewTracerProvider(),
		MeterProvider:  metricnoop.NewMeterProvider(),
		LogHandler:     slog.DiscardHandler,
		LoggerProvider: lognoop.NewLoggerProvider(),
	}}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&s)
		}
	}
	s.setUpPropagator()
	if s.choice("OTEL_SDK_DISABLED", "true", "false") != "true" {
		s.resource = newResource(service)
		own := s.setUpTraces()
		s.setUpMetrics()
		s.setUpLogs()
		telemetry.Attach(app, telemetry.TracerProvider(own), telemetry.MeterProvider(s.MeterProvider), telemetry.Flush(s.flush...))
	}
	if s.globals {
		otel.SetTracerProvider(s.TracerProvider)
		otel.SetMeterProvider(s.MeterProvider)
		otel.SetTextMapPropagator(s.Propagator)
	}
	return s.Providers
}

func (s *setup) setUpPropagator() {
	s.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	propagator, err := autoprop.TextMapPropagator(list("OTEL_PROPAGATORS")...) // It returns those that it knows.
	if err != nil {
		s.warn("OTEL_PROPAGATORS: ignoring %v", err)
	}
	if propagator != nil && value("OTEL_PROPAGATORS") != "" {
		s.Propagator = propagator
	}
}

// newResource describes this process. Its random service.instance.id keeps the series of two
// replicas apart. An attribute that a template has left empty does not replace a default.
func newResource(service string) *resource.Resource {
	attrs := append([]attribute.KeyValue{attribute.String("service.name", strings.TrimSpace(service))}, resource.Environment().Attributes()...)
	attrs = slices.DeleteFunc(attrs, func(a attribute.KeyValue) bool { return a.Value.AsString() == "" })
	// With an error, all that could be found is still returned.
	found, _ := resource.New(context.Background(), resource.WithTelemetrySDK(), resource.WithService(), resource.WithAttributes(attrs...))
	return found
}
