package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/lastcall/lastcall/internal/warning"
	"github.com/lastcall/lastcall/lifecycle"
)

type metrics struct {
	duration, lastRequest        metric.Float64Histogram
	cut, lost, retries, restarts metric.Int64Counter
	shortDelays                  metric.Int64Counter
	gauges                       metric.Registration
}

// newMetrics always returns usable instruments, as the API does beside an error.
func newMetrics(meter metric.Meter, app *lifecycle.App) (*metrics, error) {
	var errs []error
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return g
	}
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120))
		errs = append(errs, err)
		return h
	}
	phase := gauge("lastcall.app.phase", "", "1 for the phase that the app is in, 0 for the others.")
	ready := gauge("lastcall.app.ready", "", "1 while the app is ready.")
	live := gauge("lastcall.app.live", "", "0 while a liveness check fails.")
	degraded := gauge("lastcall.app.degraded", "", "1 while an optional part is failing.")
	healthy := gauge("lastcall.part.healthy", "", "1 while a part, such as a check, is up and healthy.")
	failed := gauge("lastcall.part.failed", "", "1 once a part has failed and will not be tried again.")
	leading := gauge("lastcall.lease.leading", "", "1 while this process holds the lease.")
	inFlight := gauge("lastcall.work.in_flight", "{request}", "Handlers and tasks that are running.")
	failing := gauge("lastcall.job.failing", "", "1 while a job's last run on this replica, its schedule or its store has failed.")
	lastRun := gauge("lastcall.job.last_run.timestamp", "s", "When a job's last run began, in Unix time.")
	succeeded := gauge("lastcall.job.last_run.success", "", "1 if a job's last run succeeded, 0 if it failed.")
	nextRun := gauge("lastcall.job.next_run.timestamp", "s", "When a job's next run is due, in Unix time.")

	gauges, gaugesErr := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		now := app.Snapshot()
		for _, p := range []lifecycle.Phase{
			lifecycle.PhaseStartup, lifecycle.PhaseRun, lifecycle.PhasePreStop, lifecycle.PhaseDrain,
			lifecycle.PhaseForce, lifecycle.PhaseClose, lifecycle.PhaseFlush,
		} {
			o.ObserveInt64(phase, oneIf(p == now.Phase), metric.WithAttributes(phaseKey.String(string(p))))
		}
		o.ObserveInt64(ready, oneIf(now.Ready))
		o.ObserveInt64(live, oneIf(now.Live))
		o.ObserveInt64(degraded, oneIf(now.Degraded))
		for _, p := range now.Parts {
			attrs := metric.WithAttributes(partKey.String(p.Name), attribute.String("lastcall.part.kind", p.Kind))
			o.ObserveInt64(healthy, oneIf(p.Healthy), attrs)
			o.ObserveInt64(failed, oneIf(p.State == lifecycle.StateFailed), attrs)
			name := metric.WithAttributes(partKey.String(p.Name))
			if p.Kind == lifecycle.KindLease {
				o.ObserveInt64(leading, oneIf(p.Leading), name)
			} else if p.Kind != lifecycle.KindResource && p.Kind != lifecycle.KindCheck {
				o.ObserveInt64(inFlight, int64(p.InFlight), attrs)
			}
			if p.Kind == lifecycle.KindJob {
				o.ObserveInt64(failing, oneIf(p.Err != nil), name)
			}
			if !p.LastRun.IsZero() {
				o.ObserveInt64(lastRun, p.LastRun.Unix(), name)
				o.ObserveInt64(succeeded, oneIf(p.LastRunErr == nil), name)
			}
			if !p.NextRun.IsZero() {
				o.ObserveInt64(nextRun, p.NextRun.Unix(), name)
			}
		}
		return nil
	}, phase, ready, live, degraded, healthy, failed, leading, inFlight, failing, lastRun, succeeded, nextRun)
	if gauges == nil {
		gauges = noop.Registration{}
	}
	m := &metrics{
		gauges:      gauges,
		duration:    seconds("lastcall.phase.duration", "How long each phase took."),
		lastRequest: seconds("lastcall.last_request", "How long after a stop began its last request came."),
		cut:         counter("lastcall.work.cut", "{request}", "Handlers and tasks that were cut at the deadline."),
		lost:        counter("lastcall.work.lost", "{request}", "Requests that a stop lost outside any handler."),
		shortDelays: counter("lastcall.delay.too_short", "{stop}", "Stops in which a balancer still sent requests as the pre-stop delay ended."),
		retries:     counter("lastcall.part.retries", "{retry}", "Failed starts that were to be tried again."),
		restarts:    counter("lastcall.part.restarts", "{restart}", "Failures of a worker that was to be run again."),
	}
	return m, errors.Join(append(errs, gaugesErr)...)
}

func (m *metrics) observe(ctx context.Context, e lifecycle.Event) {
	count := func(counter metric.Int64Counter, part string, n int) {
		if n > 0 {
			counter.Add(ctx, int64(n), metric.WithAttributes(partKey.String(part)))
		}
	}
	switch e := e.(type) {
	case lifecycle.Step:
		if e.Part == "" {
			m.duration.Record(ctx, e.End.Sub(e.Start).Seconds(), metric.WithAttributes(phaseKey.String(string(e.Phase))))
		} else {
			count(m.cut, e.Part, e.Cut)
			count(m.lost, e.Part, e.Lost)
		}
	case lifecycle.Failure:
		if warning.Message(e.Err) == "pre-stop delay too short" {
			count(m.shortDelays, e.Part, 1)
		}
	case lifecycle.Retrying:
		count(m.retries, e.Part, 1)
	case lifecycle.Restarting:
		count(m.restarts, e.Part, 1)
	case *lifecycle.Report:
		// No balancer takes part in an upgrade, so it says nothing of their lag.
		if lag, ok := lastRequest(e); ok && !errors.Is(e.Cause, lifecycle.ErrReplaced) {
			m.lastRequest.Record(ctx, lag.Seconds())
		}
	}
}

// lastRequest returns how long after the shutdown began its last request came, if one did.
func lastRequest(r *lifecycle.Report) (time.Duration, bool) {
	for _, s := range r.Steps {
		if s.Phase == lifecycle.PhaseShutdown && !r.LastRequest.IsZero() {
			return max(r.LastRequest.Sub(s.Start), 0), true
		}
	}
	return 0, false
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
