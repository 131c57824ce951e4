// Package autoconfig sets up the OpenTelemetry SDK for a [lifecycle.App] from the
// standard OTEL_* variables.
//
// Traces are exported only if OTEL_TRACES_EXPORTER, OTEL_EXPORTER_OTLP_ENDPOINT or
// OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is set, and metrics likewise. Otherwise, or if
// OTEL_SDK_DISABLED is true, the providers do nothing and no connection is opened.
package autoconfig

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry"
)

// Providers is what instrumentation such as otelhttp and otelgrpc needs. No field
// is nil. The app flushes the providers and shuts them down at the end of its run.
type Providers struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	Propagator     propagation.TextMapPropagator
}

// An Option configures [Attach].
type Option struct{ apply func(*setup) }

// Globals also installs the providers and the propagator as OpenTelemetry's
// globals.
func Globals() Option { return Option{func(s *setup) { s.globals = true }} }

type setup struct {
	Providers
	globals bool
	own     trace.TracerProvider // for the app's two traces
	flush   []func(context.Context) error
}

// Attach sets up the SDK, and makes app traced and measured with it. Call it before
// the app starts; a bad variable makes that start fail. OTEL_SERVICE_NAME
// overrides service.
//
// The app's own traces have a provider to themselves, so neither the sampling
// ratio nor a queue that is full of request spans can lose them.
//
// The SDK reads the variables itself, and strictly. So Attach rewrites, in the
// process's environment, any of its keywords and endpoints that have stray spaces
// or capitals.
func Attach(app *lifecycle.App, service string, opts ...Option) Providers {
	s := setup{own: tracenoop.NewTracerProvider(), Providers: Providers{
		TracerProvider: tracenoop.NewTracerProvider(),
		MeterProvider:  metricnoop.NewMeterProvider(),
		Propagator:     propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}),
	}}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&s)
		}
	}
	if err := s.fromEnv(context.Background(), service); err != nil {
		app.Refuse(err)
	}
	if s.globals {
		otel.SetTracerProvider(s.TracerProvider)
		otel.SetMeterProvider(s.MeterProvider)
		otel.SetTextMapPropagator(s.Propagator)
	}
	if len(s.flush) > 0 {
		telemetry.Attach(app, telemetry.TracerProvider(s.own), telemetry.MeterProvider(s.MeterProvider), telemetry.Flush(s.flush...))
	}
	return s.Providers
}

func (s *setup) fromEnv(ctx context.Context, service string) error {
	env, err := readEnv()
	if err != nil {
		return err
	}
	if len(env.propagators) > 0 {
		propagator, err := autoprop.TextMapPropagator(env.propagators...)
		if err != nil {
			return fmt.Errorf("OTEL_PROPAGATORS: %w", err)
		}
		s.Propagator = propagator
	}
	if !env.traces && !env.metrics {
		return nil
	}
	res, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", service)), resource.WithFromEnv())
	if err != nil {
		return fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	if env.traces {
		if err := s.setUpTraces(ctx, res); err != nil {
			return fmt.Errorf("%s: %w", describeExporter("TRACES"), err)
		}
	}
	if env.metrics {
		reader, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", describeExporter("METRICS"), err)
		}
		meters := sdkmetric.NewMeterProvider(sdkmetric.WithResource(res), sdkmetric.WithReader(reader))
		s.MeterProvider, s.flush = meters, append(s.flush, meters.Shutdown)
	}
	return nil
}

func (s *setup) setUpTraces(ctx context.Context, res *resource.Resource) error {
	exporter, err := autoexport.NewSpanExporter(ctx)
	if err != nil {
		return err
	}
	s.TracerProvider = s.newTracerProvider(sdktrace.WithResource(res), sdktrace.WithBatcher(exporter))

	if exporter, err = autoexport.NewSpanExporter(ctx); err != nil {
		return err
	}
	// Blocking holds up only the observer's goroutine, and the flush limit bounds that.
	s.own = s.newTracerProvider(sdktrace.WithResource(res), sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithBatcher(exporter, sdktrace.WithBlocking(),
			sdktrace.WithMaxQueueSize(sdktrace.DefaultMaxQueueSize), sdktrace.WithMaxExportBatchSize(sdktrace.DefaultMaxExportBatchSize)))
	return nil
}

func (s *setup) newTracerProvider(opts ...sdktrace.TracerProviderOption) trace.TracerProvider {
	p := sdktrace.NewTracerProvider(opts...)
	s.flush = append(s.flush, func(ctx context.Context) error {
		// Shutdown alone would return nil even if the export failed.
		return errors.Join(p.ForceFlush(ctx), p.Shutdown(ctx))
	})
	return p
}
