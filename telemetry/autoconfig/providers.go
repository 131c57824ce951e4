package autoconfig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/contrib/bridges/otelslog"
	prometheusbridge "go.opentelemetry.io/contrib/bridges/prometheus"
	"go.opentelemetry.io/otel"
	promexporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/warning"
	"github.com/lastcall/lastcall/telemetry"
)

const (
	scope                      = "github.com/lastcall/lastcall/telemetry/autoconfig"
	defaultQueue, defaultBatch = 2048, 512
	maxQueue                   = 1 << 20  // The SDK allocates a whole queue at once.
	maxOwnValue                = 32 << 10 // One huge error could make a collector refuse the app's last lines.
)

// setUpTraces returns the provider for the app's own traces.
func (s *setup) setUpTraces() trace.TracerProvider {
	s.TracerProvider = s.newTracerProvider(sdktrace.WithMaxQueueSize(s.number("OTEL_BSP_MAX_QUEUE_SIZE", defaultQueue, maxQueue)),
		sdktrace.WithMaxExportBatchSize(s.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", defaultBatch, maxQueue)))
	// Blocking holds up only the observer's goroutine, and the flush limit bounds that.
	return s.newTracerProvider(sdktrace.WithBlocking(), sdktrace.WithMaxQueueSize(defaultQueue), sdktrace.WithMaxExportBatchSize(defaultBatch))
}

func (s *setup) newTracerProvider(batching ...sdktrace.BatchSpanProcessorOption) trace.TracerProvider {
	var queues []sdktrace.TracerProviderOption
	for _, exporter := range exporters(s, "TRACES", newSpanExporter) {
		queue := sdktrace.NewBatchSpanProcessor(spanExporter{exporter}, batching...)
		queues = append(queues, sdktrace.WithSpanProcessor(queue))
		s.flush = append(s.flush, func(ctx context.Context) error {
			// The queue's Shutdown alone would hide a failed export, and leave it running when time is up.
			return errors.Join(queue.ForceFlush(ctx), queue.Shutdown(ctx), exporter.Shutdown(ctx))
		})
	}
	if queues == nil {
		return noop.NewTracerProvider()
	}
	return sdktrace.NewTracerProvider(append(queues, sdktrace.WithResource(s.resource), sdktrace.WithSampler(telemetry.Sampler(nil)))...)
}

func (s *setup) setUpMetrics() {
	var producers []sdkmetric.PeriodicReaderOption
	if s.choice("OTEL_METRICS_PRODUCERS", "prometheus", "none") == "prometheus" {
		producers = append(producers, sdkmetric.WithProducer(prometheusbridge.NewMetricProducer()))
	}
	var readers []sdkmetric.Option
	for _, exporter := range exporters(s, "METRICS", newMetricExporter) {
		reader := sdkmetric.NewPeriodicReader(metricExporter{exporter}, producers...)
		readers, s.flush = append(readers, sdkmetric.WithReader(reader)), append(s.flush, reader.Shutdown)
	}
	if s.registry == nil && slices.Contains(s.exporterNames("METRICS"), "prometheus") {
		s.registry = s.serveRegistry()
	}
	if s.registry != nil {
		if reader, err := promexporter.New(promexporter.WithRegisterer(s.registry)); err != nil {
			s.warn("not exporting by prometheus: %v", err)
		} else {
			readers, s.flush = append(readers, sdkmetric.WithReader(reader)), append(s.flush, reader.Shutdown)
		}
	}
	if readers != nil {
		s.MeterProvider = sdkmetric.NewMeterProvider(append(readers, sdkmetric.WithResource(s.resource))...)
	}
}

func (s *setup) setUpLogs() {
	program := s.logQueues("the program's", sdklog.WithMaxQueueSize(s.number("OTEL_BLRP_MAX_QUEUE_SIZE", defaultQueue, maxQueue)))
	if program == nil {
		return
	}
	s.LoggerProvider = sdklog.NewLoggerProvider(append(program, sdklog.WithResource(s.resource))...)
	s.LogHandler = lines{bridge: otelslog.NewHandler(scope, otelslog.WithLoggerProvider(s.LoggerProvider))}
	if s.globals {
		otel.SetLoggerProvider(s.LoggerProvider)
	}
	own := s.logQueues("the app's own", sdklog.WithMaxQueueSize(defaultQueue), sdklog.WithExportMaxBatchSize(defaultBatch))
	provider := sdklog.NewLoggerProvider(append(own, sdklog.WithResource(s.resource), sdklog.WithAttributeValueLengthLimit(maxOwnValue))...)
	door.To(s.app).LogTo(lines{bridge: otelslog.NewHandler(scope, otelslog.WithLoggerProvider(provider)), own: true})
}

func (s *setup) logQueues(whose string, batching ...sdklog.BatchProcessorOption) (queues []sdklog.LoggerProviderOption) {
	for _, exporter := range exporters(s, "LOGS", newLogExporter) {
		queued, sent := new(atomic.Int64), new(atomic.Int64)
		queue := logQueue{sdklog.NewBatchProcessor(logExporter{exporter, sent}, batching...), queued}
		queues = append(queues, sdklog.WithProcessor(queue))
		s.app.OnFlush(func(ctx context.Context) error {
			due := queued.Load() // A later line, such as the warning of another flush, comes too late to count.
			err := queue.Shutdown(ctx)
			if n := due - sent.Load(); n > 0 {
				err = errors.Join(fmt.Errorf("%d of %s lines of log were dropped, or not confirmed by the collector", n, whose), err)
			}
			return warning.New("telemetry not exported", err)
		})
	}
	return queues
}

// A logQueue counts the records that go in, since the SDK drops the overflow in silence.
type logQueue struct {
	*sdklog.BatchProcessor
	queued *atomic.Int64
}

func (q logQueue) OnEmit(ctx context.Context, r *sdklog.Record) error {
	defer q.queued.Add(1)
	return q.BatchProcessor.OnEmit(ctx, r)
}
