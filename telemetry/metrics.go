package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/lastcall/lastcall/lifecycle"
)

type metrics struct {
	duration metric.Float64Histogram
	cut      metric.Int64Counter
	gauges   metric.Registration
}

// newMetrics always returns usable instruments, as the API does beside an error.
func newMetrics(meter metric.Meter, app *lifecycle.App) (*metrics, error) {
	var errs []error
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return g
	}
	phase := gauge("lastcall.app.phase", "", "1 for the phase that the app is in, 0 for the others.")
	ready := gauge("lastcall.app.ready", "", "1 while the app is ready.")
	degraded := gauge("lastcall.app.degraded", "", "1 while an optional part is failing.")
	healthy := gauge("lastcall.part.healthy", "", "1 while a part, such as a check, is up and healthy.")
	inFlight := gauge("lastcall.work.in_flight", "{request}", "Handlers and tasks that are running.")

	gauges, gaugesErr := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		now := app.Snapshot()
		for _, p := range []lifecycle.Phase{
			lifecycle.PhaseStartup, lifecycle.PhaseRun, lifecycle.PhasePreStop, lifecycle.PhaseDrain,
			lifecycle.PhaseForce, lifecycle.PhaseClose, lifecycle.PhaseFlush,
		} {
			o.ObserveInt64(phase, oneIf(p == now.Phase), metric.WithAttributes(phaseKey.String(string(p))))
		}
		o.ObserveInt64(ready, oneIf(now.Ready))
		o.ObserveInt64(degraded, oneIf(now.Degraded))
		for _, p := range now.Parts {
			attrs := metric.WithAttributes(partKey.String(p.Name), attribute.String("lastcall.part.kind", p.Kind))
			o.ObserveInt64(healthy, oneIf(p.Healthy), attrs)
			if p.Kind != "resource" && p.Kind != "check" {
				o.ObserveInt64(inFlight, int64(p.InFlight), attrs)
			}
		}
		return nil
	}, phase, ready, degraded, healthy, inFlight)
	if gauges == nil {
		gauges = noop.Registration{}
	}
	duration, durationErr := meter.Float64Histogram("lastcall.phase.duration",
		metric.WithUnit("s"), metric.WithDescription("How long each phase took."),
		metric.WithExplicitBucketBoundaries(0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120))
	cut, cutErr := meter.Int64Counter("lastcall.work.cut",
		metric.WithUnit("{request}"), metric.WithDescription("Handlers and tasks that were cut at the deadline."))
	return &metrics{duration, cut, gauges}, errors.Join(append(errs, gaugesErr, durationErr, cutErr)...)
}

func (m *metrics) observe(ctx context.Context, e lifecycle.Event) {
	switch s, ok := e.(lifecycle.Step); {
	case !ok:
	case s.Part == "":
		m.duration.Record(ctx, s.End.Sub(s.Start).Seconds(), metric.WithAttributes(phaseKey.String(string(s.Phase))))
	case s.Cut > 0:
		m.cut.Add(ctx, int64(s.Cut), metric.WithAttributes(partKey.String(s.Part)))
	}
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
