package otlplog

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
)

// A handler turns lines into records. Groups become dotted prefixes, as in OpenTelemetry's own names.
type handler struct {
	emit   func(*logspb.LogRecord)
	attrs  []*commonpb.KeyValue
	prefix string
}

func (handler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = flatten(slices.Clone(h.attrs), h.prefix, attrs...)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.prefix = nest(h.prefix, name)
	return h
}

func (h handler) Handle(ctx context.Context, line slog.Record) error {
	// Both scales have four steps from one named level to the next.
	severity := logspb.SeverityNumber_SEVERITY_NUMBER_INFO + logspb.SeverityNumber(line.Level)
	r := &logspb.LogRecord{
		ObservedTimeUnixNano: uint64(time.Now().UnixNano()), Body: text(line.Message), Attributes: slices.Clone(h.attrs),
		SeverityText:   line.Level.String(),
		SeverityNumber: min(max(severity, logspb.SeverityNumber_SEVERITY_NUMBER_TRACE), logspb.SeverityNumber_SEVERITY_NUMBER_FATAL4),
	}
	if !line.Time.IsZero() {
		r.TimeUnixNano = uint64(line.Time.UnixNano())
	}
	for a := range line.Attrs {
		r.Attributes = flatten(r.Attributes, h.prefix, a)
	}
	if span := spanOf(ctx, r.Attributes); span.IsValid() {
		traceID, spanID := span.TraceID(), span.SpanID()
		r.TraceId, r.SpanId, r.Flags = traceID[:], spanID[:], uint32(span.TraceFlags())
	}
	h.emit(r)
	return nil
}

// spanOf falls back on the attributes, which is where the app's own lines name their span.
func spanOf(ctx context.Context, attrs []*commonpb.KeyValue) trace.SpanContext {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		return span
	}
	var ids trace.SpanContextConfig
	for _, a := range attrs {
		switch a.GetKey() { // An id that does not parse stays invalid.
		case "trace_id":
			ids.TraceID, _ = trace.TraceIDFromHex(a.GetValue().GetStringValue())
		case "span_id":
			ids.SpanID, _ = trace.SpanIDFromHex(a.GetValue().GetStringValue())
		}
	}
	return trace.NewSpanContext(ids)
}

func flatten(flat []*commonpb.KeyValue, prefix string, attrs ...slog.Attr) []*commonpb.KeyValue {
	for _, a := range attrs {
		if v := a.Value.Resolve(); v.Kind() == slog.KindGroup {
			flat = flatten(flat, nest(prefix, a.Key), v.Group()...)
		} else if a.Key != "" {
			flat = append(flat, &commonpb.KeyValue{Key: valid(prefix + a.Key), Value: convert(v)})
		}
	}
	return flat
}

func nest(prefix, group string) string {
	if group == "" {
		return prefix
	}
	return prefix + group + "."
}

// convert gives durations in nanoseconds, as slog's JSON does.
func convert(v slog.Value) *commonpb.AnyValue {
	switch v.Kind() {
	case slog.KindBool:
		return &commonpb.AnyValue{Value: &commonpb.AnyValue_BoolValue{BoolValue: v.Bool()}}
	case slog.KindFloat64:
		return &commonpb.AnyValue{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: v.Float64()}}
	case slog.KindInt64:
		return integer(v.Int64())
	case slog.KindUint64:
		if v.Uint64() <= math.MaxInt64 {
			return integer(int64(v.Uint64()))
		}
	case slog.KindDuration:
		return integer(v.Duration().Nanoseconds())
	case slog.KindTime:
		return text(v.Time().Format(time.RFC3339Nano))
	case slog.KindAny:
		return text(fmt.Sprintf("%+v", v.Any()))
	}
	return text(v.String())
}

func integer(n int64) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: n}}
}

func text(s string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: valid(s)}}
}

// valid keeps one string with invalid UTF-8 from making a whole batch unencodable.
func valid(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
