package autoconfig

import (
	"context"
	"os"
	"slices"
	"sync/atomic"

	loggrpc "go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	loghttp "go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	metricgrpc "go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	metrichttp "go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	tracegrpc "go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	tracehttp "go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutlog"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/lastcall/lastcall/internal/redact"
)

// exporters makes those that a signal's variables ask for. Contrib's autoexport does not serve: it
// takes no list, sends to localhost when nothing is set, and cannot be given a shorter first retry.
func exporters[E any](s *setup, signal string, build func(context.Context, destination) (E, error)) (built []E) {
	for _, name := range slices.DeleteFunc(s.exporterNames(signal), func(name string) bool { return name == "prometheus" }) {
		var exporter E
		to, err := s.destination(signal, name)
		if err == nil {
			exporter, err = build(context.Background(), to)
		}
		if err != nil {
			s.warn("not exporting by %s: %v", name, err)
			continue
		}
		built = append(built, exporter)
	}
	return built
}

func newSpanExporter(ctx context.Context, to destination) (sdktrace.SpanExporter, error) {
	switch to.protocol {
	case "console":
		return stdouttrace.New(stdouttrace.WithWriter(os.Stdout))
	case "grpc":
		return tracegrpc.New(ctx, tracegrpc.WithEndpointURL(to.url), tracegrpc.WithHeaders(to.headers),
			tracegrpc.WithTLSCredentials(to.credentials()), tracegrpc.WithRetry(tracegrpc.RetryConfig(promptRetry())))
	}
	return tracehttp.New(ctx, tracehttp.WithEndpointURL(to.url), tracehttp.WithHeaders(to.headers),
		tracehttp.WithTLSClientConfig(to.tls), tracehttp.WithRetry(tracehttp.RetryConfig(promptRetry())))
}

func newMetricExporter(ctx context.Context, to destination) (sdkmetric.Exporter, error) {
	switch to.protocol {
	case "console":
		return stdoutmetric.New(stdoutmetric.WithWriter(os.Stdout))
	case "grpc":
		return metricgrpc.New(ctx, metricgrpc.WithEndpointURL(to.url), metricgrpc.WithHeaders(to.headers),
			metricgrpc.WithTLSCredentials(to.credentials()), metricgrpc.WithRetry(metricgrpc.RetryConfig(promptRetry())))
	}
	return metrichttp.New(ctx, metrichttp.WithEndpointURL(to.url), metrichttp.WithHeaders(to.headers),
		metrichttp.WithTLSClientConfig(to.tls), metrichttp.WithRetry(metrichttp.RetryConfig(promptRetry())))
}

func newLogExporter(ctx context.Context, to destination) (sdklog.Exporter, error) {
	switch to.protocol {
	case "console":
		return stdoutlog.New(stdoutlog.WithWriter(os.Stdout))
	case "grpc":
		return loggrpc.New(ctx, loggrpc.WithEndpointURL(to.url), loggrpc.WithHeaders(to.headers),
			loggrpc.WithTLSCredentials(to.credentials()), loggrpc.WithRetry(loggrpc.RetryConfig(promptRetry())))
	}
	return loghttp.New(ctx, loghttp.WithEndpointURL(to.url), loghttp.WithHeaders(to.headers),
		loghttp.WithTLSClientConfig(to.tls), loghttp.WithRetry(loghttp.RetryConfig(promptRetry())))
}

// A spanExporter redacts its errors, which the SDK prints.
type spanExporter struct{ sdktrace.SpanExporter }

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	return redact.Error(e.SpanExporter.ExportSpans(ctx, spans))
}

// A metricExporter redacts its errors, which the SDK prints.
type metricExporter struct{ sdkmetric.Exporter }

func (e metricExporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	return redact.Error(e.Exporter.Export(ctx, metrics))
}

// A logExporter counts the records that get through, and redacts its errors, which the SDK prints.
type logExporter struct {
	sdklog.Exporter
	sent *atomic.Int64
}

func (e logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	err := e.Exporter.Export(ctx, records)
	if err == nil {
		e.sent.Add(int64(len(records)))
	}
	return redact.Error(err)
}
