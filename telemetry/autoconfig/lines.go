package autoconfig

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/redact"
)

// lines gives the bridge attributes that are flat and plain. By itself the bridge exports every
// level, prints all of a struct's fields, nests groups, and renames an error's key.
type lines struct {
	bridge slog.Handler
	own    bool // It takes the app's own lines, and not the program's.
	attrs  []slog.Attr
	prefix string
}

// Enabled keeps the app's lines from going out twice when its logger has the LogHandler.
func (h lines) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && h.own == (ctx.Value(door.OwnLine{}) != nil)
}

func (h lines) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = flatten(slices.Clone(h.attrs), h.prefix, attrs...)
	return h
}

func (h lines) WithGroup(name string) slog.Handler {
	h.prefix = nest(h.prefix, name)
	return h
}

func (h lines) Handle(ctx context.Context, line slog.Record) error {
	if !h.Enabled(ctx, line.Level) {
		return nil
	}
	attrs := flatten(slices.Clone(h.attrs), h.prefix, slices.Collect(line.Attrs)...)
	var ids trace.SpanContextConfig
	for _, a := range attrs {
		switch a.Key { // An id that does not parse stays invalid.
		case "trace_id":
			ids.TraceID, _ = trace.TraceIDFromHex(a.Value.String())
		case "span_id":
			ids.SpanID, _ = trace.SpanIDFromHex(a.Value.String())
		}
	}
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(ids))
	}
	flat := slog.NewRecord(line.Time, line.Level, line.Message, line.PC)
	flat.AddAttrs(attrs...)
	return h.bridge.Handle(ctx, flat)
}

func flatten(flat []slog.Attr, prefix string, attrs ...slog.Attr) []slog.Attr {
	for _, a := range attrs {
		if v := a.Value.Resolve(); v.Kind() == slog.KindGroup {
			flat = flatten(flat, nest(prefix, a.Key), v.Group()...)
		} else if a.Key != "" {
			flat = append(flat, slog.Attr{Key: prefix + a.Key, Value: plain(v)})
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

// plain has slog's JSON handler write any value that is not a primitive, so that it hides the same.
func plain(v slog.Value) slog.Value {
	overflows := v.Kind() == slog.KindUint64 && v.Uint64() > math.MaxInt64
	if v.Kind() != slog.KindAny && v.Kind() != slog.KindTime && !overflows {
		return v
	}
	var out bytes.Buffer
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "Value", v)
	var line struct{ Value json.RawMessage }
	_ = json.Unmarshal(out.Bytes(), &line) // The handler writes valid JSON.
	text := string(line.Value)
	_ = json.Unmarshal(line.Value, &text) // Only a string loses its quotation marks.
	if _, ok := v.Any().(error); ok {
		text = redact.Text(text)
	}
	return slog.StringValue(text)
}
