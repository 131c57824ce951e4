// Package otlplog sends lines of slog to an OTLP collector.
//
// It stands in for OpenTelemetry's log SDK, exporters and otelslog. Their API changed after
// the oldest version that this module allows, so requiring them would break the build of any
// program with a newer OpenTelemetry. The protocol's own types are stable.
package otlplog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/resource"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
)

// These are the specification's defaults for a batching processor.
const (
	maxQueue = 2048
	maxBatch = 512
	interval = time.Second
)

const scope = "github.com/lastcall/lastcall/telemetry/autoconfig"

// An Exporter queues records, and sends them in the background.
type Exporter struct {
	client   client
	resource *resourcepb.Resource

	full     chan struct{} // holds a token once a batch is waiting
	stopping chan struct{}
	abort    context.CancelFunc
	done     chan struct{}
	err      error // of the last export; read it after done

	mu      sync.Mutex
	queue   []*logspb.LogRecord
	dropped int
}

// New returns an exporter that is set up by the OTEL_EXPORTER_OTLP_* variables. It uses HTTP
// unless overGRPC is true.
func New(res *resource.Resource, overGRPC bool) (*Exporter, error) {
	s, err := readSettings(overGRPC)
	if err != nil {
		return nil, err
	}
	if !overGRPC {
		return start(res, newHTTPClient(s)), nil
	}
	c, err := newGRPCClient(s)
	if err != nil {
		return nil, err
	}
	return start(res, c), nil
}

func start(res *resource.Resource, c client) *Exporter {
	ctx, abort := context.WithCancel(context.Background())
	e := &Exporter{
		client: c, resource: new(resourcepb.Resource), abort: abort,
		full: make(chan struct{}, 1), stopping: make(chan struct{}), done: make(chan struct{}),
	}
	for _, a := range res.Attributes() { // They all came as strings.
		e.resource.Attributes = append(e.resource.Attributes, &commonpb.KeyValue{Key: valid(string(a.Key)), Value: text(a.Value.AsString())})
	}
	go e.run(ctx)
	return e
}

// Handler returns a handler that queues lines from level Info up. It never blocks.
func (e *Exporter) Handler() slog.Handler { return handler{emit: e.emit} }

// Shutdown sends what is queued, until ctx ends. Call it once.
func (e *Exporter) Shutdown(ctx context.Context) error {
	close(e.stopping)
	defer e.abort()
	defer context.AfterFunc(ctx, e.abort)()
	<-e.done
	return errors.Join(e.err, e.client.close())
}

func (e *Exporter) emit(r *logspb.LogRecord) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.keep(append(e.queue, r)); len(e.queue) >= maxBatch {
		select {
		case e.full <- struct{}{}:
		default:
		}
	}
}

// keep drops the oldest records, since the last ones tell how the process ended. The caller holds e.mu.
func (e *Exporter) keep(queue []*logspb.LogRecord) {
	excess := max(len(queue)-maxQueue, 0)
	e.queue, e.dropped = queue[excess:], e.dropped+excess
}

func (e *Exporter) run(ctx context.Context) {
	defer close(e.done)
	for full := e.full; ; {
		select {
		case <-time.After(interval):
		case <-full:
		case <-e.stopping:
			e.err = e.export(ctx)
			return
		}
		err := e.export(ctx)
		if err != nil && full != nil { // It is told once for each outage, since that may itself be logged.
			otel.Handle(err)
		}
		if full = e.full; err != nil { // A collector in trouble gets a pause, however full the queue.
			full = nil
		}
	}
}

// export sends what is queued now, and puts back what is worth another try.
func (e *Exporter) export(ctx context.Context) error {
	e.mu.Lock()
	records, dropped := e.queue, e.dropped
	e.queue, e.dropped = nil, 0
	e.mu.Unlock()

	var errs []error
	if dropped > 0 {
		errs = append(errs, fmt.Errorf("the queue was full, and %d lines were dropped", dropped))
	}
	for len(records) > 0 {
		batch := records[:min(len(records), maxBatch)]
		retry, err := e.client.send(ctx, &collectorpb.ExportLogsServiceRequest{ResourceLogs: []*logspb.ResourceLogs{{
			Resource: e.resource, ScopeLogs: []*logspb.ScopeLogs{{Scope: &commonpb.InstrumentationScope{Name: scope}, LogRecords: batch}},
		}}})
		if errs = append(errs, err); retry {
			e.mu.Lock()
			e.keep(slices.Concat(records, e.queue))
			e.mu.Unlock()
			break
		}
		records = records[len(batch):]
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("exporting logs: %w", err)
	}
	return nil
}
