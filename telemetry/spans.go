package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/lifecycle"
)

type stepKey struct {
	phase lifecycle.Phase
	part  string
}

// tracing keeps a span for each step that has begun, and for each phase after it
// has ended: a start that is cancelled may outlast its parent. Apart from roots, it
// belongs to the observer's goroutine.
type tracing struct {
	roots    roots
	spans    map[stepKey]trace.Span
	shutdown lifecycle.Step // its span waits for the report
	// early holds events that came just before the span that they belong under.
	early map[lifecycle.Phase][]lifecycle.Event
}

func newTracing(tracer func() trace.Tracer) *tracing {
	return &tracing{
		roots: roots{tracer: tracer, spans: make(map[rootKey]func() trace.Span)},
		spans: make(map[stepKey]trace.Span), early: make(map[lifecycle.Phase][]lifecycle.Event),
	}
}

func (t *tracing) observe(e lifecycle.Event) {
	if phase := needs(e); phase != "" && t.spans[stepKey{phase: phase}] == nil {
		t.early[phase] = append(t.early[phase], e)
		return
	}
	switch e := e.(type) {
	case lifecycle.StepBegan:
		t.begin(e)
	case lifecycle.Step:
		if e.Phase == lifecycle.PhaseShutdown {
			t.shutdown = e
		} else {
			t.end(e)
		}
	case lifecycle.Failure:
		if e.Phase != lifecycle.PhaseUpgrade { // That comes after its span has ended with the same error.
			addException(t.span(e.Phase, e.Part), e)
		}
	case lifecycle.Work:
		addCut(t.span(lifecycle.PhaseForce, e.Part), e)
	case lifecycle.Retrying:
		addRetry(t.span(lifecycle.PhaseStartup, e.Part), e)
	case lifecycle.Restarting:
		// No span is open while the app runs, so a restart has its own.
		_, span := t.roots.tracer().Start(ownContext(), "restart "+e.Part, trace.WithAttributes(partKey.String(e.Part)))
		addRestart(span, e)
		setError(span, e.Err)
		span.End()
	case lifecycle.Replaced:
		t.span(lifecycle.PhaseUpgrade, "").SetAttributes(attribute.Int("lastcall.successor.pid", e.PID))
	case *lifecycle.Report:
		t.endShutdown(e)
	}
}

// needs returns the phase that e belongs under, if e can come before that has begun.
func needs(e lifecycle.Event) lifecycle.Phase {
	var phase lifecycle.Phase
	switch e := e.(type) {
	case lifecycle.StepBegan:
		phase = e.Phase
	case lifecycle.Step:
		phase = e.Phase
	case lifecycle.Failure:
		if e.Fatal && e.Phase == lifecycle.PhaseRun { // It begins the shutdown.
			return lifecycle.PhaseShutdown
		}
		phase = e.Phase
	}
	if phase == lifecycle.PhaseWithdraw {
		return lifecycle.PhasePreStop
	}
	return ""
}

// span returns the innermost span that is known for a part in a phase.
func (t *tracing) span(phase lifecycle.Phase, part string) trace.Span {
	whole := phase
	if phase == lifecycle.PhaseWithdraw {
		whole = lifecycle.PhasePreStop
	}
	for _, key := range []stepKey{{phase, part}, {whole, ""}, {lifecycle.PhaseShutdown, ""}} {
		if span, ok := t.spans[key]; ok {
			return span
		}
	}
	return trace.SpanFromContext(context.Background())
}

func (t *tracing) begin(e lifecycle.StepBegan) {
	key := stepKey{e.Phase, e.Part}
	if isRoot(e) {
		t.spans[key] = t.roots.span(e)
	} else {
		parent := trace.ContextWithSpan(ownContext(), t.span(e.Phase, ""))
		_, t.spans[key] = t.roots.tracer().Start(parent, e.Name, trace.WithTimestamp(e.Start), trace.WithAttributes(nonEmpty(partKey.String(e.Part))...))
	}
	if e.Part == "" {
		for _, early := range t.early[e.Phase] {
			t.observe(early)
		}
	}
}

func (t *tracing) end(s lifecycle.Step) {
	key := stepKey{s.Phase, s.Part}
	span, ok := t.spans[key]
	if !ok {
		return
	}
	if s.Part != "" || recurs(s.Phase) {
		delete(t.spans, key)
	}
	if recurs(s.Phase) {
		t.roots.forget(s)
	}
	if s.Phase == lifecycle.PhaseDrain || s.Phase == lifecycle.PhaseShutdown {
		span.SetAttributes(attribute.Int("lastcall.work.drained", s.Drained))
	}
	if s.Phase == lifecycle.PhaseForce || s.Phase == lifecycle.PhaseShutdown {
		span.SetAttributes(attribute.Int("lastcall.work.cut", s.Cut))
	}
	if s.Lost > 0 {
		span.SetAttributes(attribute.Int("lastcall.work.lost", s.Lost))
	}
	if s.Err != nil {
		setError(span, s.Err)
		if s.Phase == lifecycle.PhaseUpgrade {
			addException(span, lifecycle.Failure{Err: s.Err})
		}
	}
	span.End(trace.WithTimestamp(s.End))
}

func (t *tracing) endShutdown(r *lifecycle.Report) {
	for _, s := range r.Steps {
		if s.Part == "" {
			t.shutdown.Drained += s.Drained
			t.shutdown.Cut += s.Cut
		}
	}
	t.shutdown.Lost = r.Lost
	span := t.span(lifecycle.PhaseShutdown, "")
	span.SetAttributes(
		attribute.String("lastcall.reason", r.Reason), attribute.String("lastcall.cause", text(r.Cause)),
		attribute.Bool("lastcall.forced", r.Forced), attribute.Int("lastcall.exit_code", r.ExitCode()),
	)
	if lag, ok := lastRequest(r); ok {
		span.SetAttributes(attribute.Float64("lastcall.last_request", lag.Seconds()))
	}
	t.end(t.shutdown)
}
