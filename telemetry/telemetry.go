// Package telemetry turns the life of a [lifecycle.App] into OpenTelemetry traces
// and metrics. It is for a program with providers of its own, and links no exporter; package
// autoconfig makes them from the environment.
//
// The start and the shutdown are a trace each, with a span for each [lifecycle.Step]
// under that step's name. So is each reload, upgrade and restart of a worker. With
// [Sampler] they are kept whatever share of requests is sampled.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/warning"
	"github.com/lastcall/lastcall/lifecycle"
)

const scope = "github.com/lastcall/lastcall/telemetry"

// An Option configures [Attach].
type Option struct{ apply func(*config) }

type config struct {
	tracers trace.TracerProvider
	meters  metric.MeterProvider
	flush   []func(context.Context) error
}

// TracerProvider sets where spans go. The default is the global provider.
func TracerProvider(p trace.TracerProvider) Option { return Option{func(c *config) { c.tracers = p }} }

// MeterProvider sets where metrics go. The default is the global provider.
func MeterProvider(p metric.MeterProvider) Option { return Option{func(c *config) { c.meters = p }} }

// Flush gives functions, such as a provider's Shutdown, to call side by side once
// the last span has ended. They replace the default, which is ForceFlush on each
// provider that has it. An error is a warning.
//
// A closer runs before the shutdown's trace has ended, so it is too early for a Shutdown.
func Flush(flush ...func(context.Context) error) Option {
	return Option{func(c *config) { c.flush = append(c.flush, flush...) }}
}

// Attach makes app traced and measured, and gives its lines of log the trace id of the
// start or shutdown. Call it before the app starts.
func Attach(app *lifecycle.App, opts ...Option) {
	var c config
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&c)
		}
	}
	// The globals may be installed any time before the start.
	fillIn := sync.OnceFunc(c.fillIn)
	spans := newTracing(sync.OnceValue(func() trace.Tracer { fillIn(); return c.tracers.Tracer(scope) }))
	door.To(app).Correlate(spans.roots.traceParent)
	var meters *metrics
	app.Observe(func(ctx context.Context, e lifecycle.Event) (err error) {
		if meters == nil {
			fillIn()
			meters, err = newMetrics(c.meters.Meter(scope), app)
		}
		spans.observe(e)
		meters.observe(ctx, e)
		switch e := e.(type) {
		case lifecycle.StepBegan:
			if e.Phase == lifecycle.PhaseStartup && e.Part == "" {
				app.Warn(c.checkSampled(spans.roots.span(e)))
			}
		case *lifecycle.Report:
			return errors.Join(c.checkStillOpen(), c.flushAll(ctx), meters.gauges.Unregister())
		}
		return err
	})
}

// checkSampled says what to change if the SDK has dropped one of the app's own traces.
func (c *config) checkSampled(root trace.Span) error {
	if _, sdk := c.tracers.(*sdktrace.TracerProvider); !sdk || !root.SpanContext().IsValid() || root.SpanContext().IsSampled() {
		return nil
	}
	return warning.New("own traces not sampled", errors.New("the provider's sampler drops the traces of the start and the shutdown: "+
		"make it with sdktrace.WithSampler(telemetry.Sampler(yours))"))
}

// checkStillOpen finds a provider that was shut down too early. The SDK's then makes tracers
// that do nothing, and flushes without an error.
func (c *config) checkStillOpen() error {
	_, sdk := c.tracers.(*sdktrace.TracerProvider)
	if _, closed := c.tracers.Tracer(scope).(noop.Tracer); !sdk || !closed {
		return nil
	}
	return warning.New("tracer provider shut down too early", errors.New("the tracer provider was shut down before the shutdown's trace had ended, "+
		"which is lost: give its Shutdown to telemetry.Flush, and not to a closer"))
}

type flusher interface{ ForceFlush(context.Context) error }

func (c *config) fillIn() {
	if c.tracers == nil {
		c.tracers = otel.GetTracerProvider()
	}
	if c.meters == nil {
		c.meters = otel.GetMeterProvider()
	}
	if c.flush != nil {
		return
	}
	if f, ok := c.tracers.(flusher); ok {
		c.flush = append(c.flush, f.ForceFlush)
	}
	if f, ok := c.meters.(flusher); ok {
		c.flush = append(c.flush, f.ForceFlush)
	}
}

// flushAll runs side by side, so that one dead collector does not cost the others
// their time.
func (c *config) flushAll(ctx context.Context) error {
	errs := make([]error, len(c.flush))
	var wg sync.WaitGroup
	for i, flush := range c.flush {
		wg.Go(func() {
			defer func() {
				if value := recover(); value != nil {
					errs[i] = fmt.Errorf("panic: %v", value)
				}
			}()
			errs[i] = flush(ctx)
		})
	}
	wg.Wait()
	return warning.New("telemetry not exported", errors.Join(errs...))
}
