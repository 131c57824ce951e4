package telemetry

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/lifecycle"
)

const (
	partKey  = attribute.Key("lastcall.part")
	phaseKey = attribute.Key("lastcall.phase")
)

type stepKey struct {
	phase lifecycle.Phase
	part  string
}

// tracing keeps a span for each step that has begun, and for each phase after it
// has ended: a start that is cancelled may outlast its parent.
type tracing struct {
	tracer trace.Tracer
	spans  map[stepKey]trace.Span
	root   lifecycle.Step // the shutdown, whose span waits for the report
}

func newTracing(tracer trace.Tracer) *tracing {
	return &tracing{tracer: tracer, spans: make(map[stepKey]trace.Span)}
}

func (t *tracing) observe(e lifecycle.Event) {
	switch e := e.(type) {
	case lifecycle.StepBegan:
		t.begin(e)
	case lifecycle.Step:
		if e.Phase == lifecycle.PhaseShutdown {
			t.root = e
		} else {
			t.end(e)
		}
	case lifecycle.Failure:
		t.span(e.Phase, e.Part).AddEvent("failure", trace.WithAttributes(
			partKey.String(e.Part), attribute.Bool("lastcall.fatal", e.Fatal),
			attribute.String("exception.message", text(e.Err)), attribute.String("exception.stacktrace", e.Stack),
		))
	case lifecycle.Work:
		t.span(lifecycle.PhaseForce, e.Part).AddEvent("cut", trace.WithAttributes(
			partKey.String(e.Part), attribute.String("lastcall.work.method", e.Method),
			attribute.String("lastcall.work.path", e.Path), attribute.Float64("lastcall.work.age", e.Age.Seconds()),
			attribute.Bool("lastcall.work.abandoned", e.Abandoned), attribute.String("code.stacktrace", e.Stack),
		))
	case *lifecycle.Report:
		t.endShutdown(e)
	}
}

// span returns the innermost span that is known for a part in a phase.
func (t *tracing) span(phase lifecycle.Phase, part string) trace.Span {
	for _, key := range []stepKey{{phase, part}, {phase, ""}, {lifecycle.PhaseShutdown, ""}} {
		if span, ok := t.spans[key]; ok {
			return span
		}
	}
	return trace.SpanFromContext(context.Background())
}

func (t *tracing) begin(e lifecycle.StepBegan) {
	parent := trace.ContextWithSpan(context.Background(), t.span(e.Phase, ""))
	opts := []trace.SpanStartOption{trace.WithTimestamp(e.Start)}
	if e.Part != "" {
		opts = append(opts, trace.WithAttributes(partKey.String(e.Part)))
	}
	_, span := t.tracer.Start(parent, e.Name, opts...)
	t.spans[stepKey{e.Phase, e.Part}] = span
}

func (t *tracing) end(s lifecycle.Step) {
	key := stepKey{s.Phase, s.Part}
	span, ok := t.spans[key]
	if !ok {
		return
	}
	if s.Part != "" {
		delete(t.spans, key)
	}
	if s.Phase == lifecycle.PhaseDrain || s.Phase == lifecycle.PhaseShutdown {
		span.SetAttributes(attribute.Int("lastcall.work.drained", s.Drained))
	}
	if s.Phase == lifecycle.PhaseForce || s.Phase == lifecycle.PhaseShutdown {
		span.SetAttributes(attribute.Int("lastcall.work.cut", s.Cut))
	}
	if s.Err != nil {
		span.SetStatus(codes.Error, text(s.Err))
		span.SetAttributes(attribute.String("error.type", errorType(s.Err)))
	}
	span.End(trace.WithTimestamp(s.End))
}

func (t *tracing) endShutdown(r *lifecycle.Report) {
	for _, s := range r.Steps {
		if s.Part == "" {
			t.root.Drained += s.Drained
			t.root.Cut += s.Cut
		}
	}
	t.span(lifecycle.PhaseShutdown, "").SetAttributes(
		attribute.String("lastcall.reason", r.Reason), attribute.String("lastcall.cause", text(r.Cause)),
		attribute.Bool("lastcall.forced", r.Forced), attribute.Int("lastcall.exit_code", r.ExitCode()),
	)
	t.end(t.root)
}

func errorType(err error) string {
	switch {
	case errors.Is(err, lifecycle.ErrAbandoned):
		return "abandoned"
	case errors.Is(err, lifecycle.ErrCut):
		return "cut"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	}
	return "_OTHER"
}

// text keeps one error with invalid UTF-8 from making a whole batch unencodable.
func text(err error) string { return strings.ToValidUTF8(fmt.Sprint(err), "\uFFFD") }
