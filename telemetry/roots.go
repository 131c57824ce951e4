package telemetry

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/lifecycle"
)

const traceParentHeader = "traceparent"

// roots holds the spans that begin a trace. The app may ask for one's id before the observer
// has heard of its step, so whichever comes first starts it.
type roots struct {
	tracer func() trace.Tracer

	mu    sync.Mutex
	spans map[rootKey]func() trace.Span
}

type rootKey struct {
	phase lifecycle.Phase
	start time.Time
}

// recurs reports whether an app can have many steps of this phase.
func recurs(p lifecycle.Phase) bool { return p == lifecycle.PhaseReload || p == lifecycle.PhaseUpgrade }

func isRoot(e lifecycle.StepBegan) bool {
	return e.Part == "" && (e.Phase == lifecycle.PhaseStartup || e.Phase == lifecycle.PhaseShutdown || recurs(e.Phase))
}

func (r *roots) span(e lifecycle.StepBegan) trace.Span {
	key := rootKey{e.Phase, e.Start}
	r.mu.Lock()
	span, ok := r.spans[key]
	if !ok {
		span = sync.OnceValue(func() trace.Span { return r.start(e) })
		r.spans[key] = span
	}
	r.mu.Unlock()
	return span()
}

func (r *roots) start(e lifecycle.StepBegan) trace.Span {
	opts := []trace.SpanStartOption{trace.WithTimestamp(e.Start)}
	upgrade := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceParentHeader: e.Link})
	if link := trace.LinkFromContext(upgrade); link.SpanContext.IsValid() {
		opts = append(opts, trace.WithLinks(link))
	}
	_, span := r.tracer().Start(ownContext(), e.Name, opts...)
	return span
}

func (r *roots) forget(s lifecycle.Step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.spans, rootKey{s.Phase, s.Start})
}

func (r *roots) traceParent(root door.Root) string {
	e := lifecycle.StepBegan{Name: root.Name, Phase: lifecycle.Phase(root.Phase), Start: root.Start, Link: root.Link}
	headers := propagation.MapCarrier{}
	if isRoot(e) {
		propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), r.span(e)), headers)
	}
	return headers[traceParentHeader]
}
