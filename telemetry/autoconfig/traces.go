package autoconfig

import (
	"context"
	"errors"
	"os"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/lifecycle"
)

func (s *setup) setUpTraces(ctx context.Context, res *resource.Resource, exporters []exporter) {
	var requests, own []sdktrace.TracerProviderOption
	for _, e := range exporters {
		first, err := newSpanExporter(ctx, e)
		if err != nil {
			s.warnOfExporter(signalTraces, e, err)
			continue
		}
		requests = append(requests, sdktrace.WithBatcher(first))

		second, err := newSpanExporter(ctx, e)
		if err != nil {
			s.warnOfExporter(signalTraces, e, err)
			continue
		}
		// Blocking holds up only the observer's goroutine, and the flush limit bounds that.
		own = append(own, sdktrace.WithBatcher(second, sdktrace.WithBlocking(),
			sdktrace.WithMaxQueueSize(sdktrace.DefaultMaxQueueSize), sdktrace.WithMaxExportBatchSize(sdktrace.DefaultMaxExportBatchSize)))
	}
	if len(requests) > 0 {
		s.TracerProvider = s.newTracerProvider(append(requests, sdktrace.WithResource(res), sdktrace.WithSpanProcessor(taskNamer{}))...)
		s.own = s.newTracerProvider(append(own, sdktrace.WithResource(res), sdktrace.WithSampler(sdktrace.AlwaysSample()))...)
	}
}

func newSpanExporter(ctx context.Context, e exporter) (sdktrace.SpanExporter, error) {
	switch e {
	case console:
		return stdouttrace.New(stdouttrace.WithWriter(os.Stdout))
	case otlpGRPC:
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

func (s *setup) newTracerProvider(opts ...sdktrace.TracerProviderOption) trace.TracerProvider {
	p := sdktrace.NewTracerProvider(opts...)
	s.flush = append(s.flush, func(ctx context.Context) error {
		// Shutdown alone would return nil even if the export failed.
		return errors.Join(p.ForceFlush(ctx), p.Shutdown(ctx))
	})
	return p
}

// A taskNamer gives each traced request its trace id, for the report to show if it is cut.
type taskNamer struct{}

func (taskNamer) OnStart(ctx context.Context, span sdktrace.ReadWriteSpan) {
	if span.SpanKind() == trace.SpanKindServer {
		lifecycle.SetTraceID(ctx, span.SpanContext().TraceID().String())
	}
}

func (taskNamer) OnEnd(sdktrace.ReadOnlySpan)      {}
func (taskNamer) ForceFlush(context.Context) error { return nil }
func (taskNamer) Shutdown(context.Context) error   { return nil }
