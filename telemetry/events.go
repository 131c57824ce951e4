package telemetry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/lifecycle"
)

const (
	partKey  = attribute.Key("lastcall.part")
	phaseKey = attribute.Key("lastcall.phase")
	pauseKey = attribute.Key("lastcall.pause")
)

// addException adds the event that backends show as an error. RecordError would give the
// observer's stack, and would let invalid UTF-8 through.
func addException(span trace.Span, f lifecycle.Failure) {
	attrs := []attribute.KeyValue{
		attribute.String("exception.type", exceptionType(f.Err)), attribute.String("exception.message", text(f.Err)),
		attribute.Bool("lastcall.fatal", f.Fatal),
	}
	span.AddEvent("exception", trace.WithAttributes(append(attrs, nonEmpty(partKey.String(f.Part), attribute.String("exception.stacktrace", f.Stack))...)...))
}

func addCut(span trace.Span, w lifecycle.Work) {
	attrs := []attribute.KeyValue{
		partKey.String(w.Part), attribute.String("lastcall.work.method", w.Method),
		attribute.String("lastcall.work.path", w.Path), attribute.Float64("lastcall.work.age", w.Age.Seconds()),
		attribute.Bool("lastcall.work.abandoned", w.Abandoned), attribute.String("code.stacktrace", w.Stack),
	}
	known := nonEmpty(attribute.String("lastcall.work.route", w.Route), attribute.String("lastcall.work.trace_id", w.TraceID))
	span.AddEvent("cut", trace.WithAttributes(append(attrs, known...)...))
}

func addRetry(span trace.Span, r lifecycle.Retrying) {
	span.AddEvent("retrying", trace.WithAttributes(
		partKey.String(r.Part), attribute.Int("lastcall.attempt", r.Attempt), pauseKey.Float64(r.Pause.Seconds()),
		attribute.String("exception.message", text(r.Err)),
	))
}

func addRestart(span trace.Span, r lifecycle.Restarting) {
	addException(span, lifecycle.Failure{Part: r.Part, Err: r.Err, Stack: r.Stack})
	span.AddEvent("restarting", trace.WithAttributes(partKey.String(r.Part), pauseKey.Float64(r.Pause.Seconds())))
}

func setError(span trace.Span, err error) {
	span.SetStatus(codes.Error, text(err))
	span.SetAttributes(attribute.String("error.type", errorType(err)))
}

func nonEmpty(attrs ...attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(attrs, func(a attribute.KeyValue) bool { return a.Value.AsString() == "" })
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

// exceptionType looks under the wrapping of fmt.Errorf and of this library, whose types say nothing of the error.
func exceptionType(err error) string {
	for slices.Contains([]string{"*fmt.wrapError", "*redact.redacted", "*warning.named"}, fmt.Sprintf("%T", err)) {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("%T", err)
}

// maxText is the most of an error's text that a span gets.
const maxText = 16 << 10

// text keeps one error that is huge, or is not UTF-8, from costing a whole batch of spans.
func text(err error) string {
	whole := fmt.Sprint(err)
	return strings.ToValidUTF8(whole[:min(len(whole), maxText)], "\uFFFD")
}
