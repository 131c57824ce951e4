package autoconfig

import (
	"context"
	"log/slog"
	"os"
	"reflect"
	"strings"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry/internal/otlplog"
)

func (s *setup) setUpLogs(res *resource.Resource, exporters []exporter) {
	var handlers []slog.Handler
	for _, e := range exporters {
		if e == console {
			handlers = append(handlers, slog.NewJSONHandler(os.Stdout, nil))
		} else if logs, err := otlplog.New(res, e == otlpGRPC); err != nil {
			s.warnOfExporter(signalLogs, e, err)
		} else {
			handlers = append(handlers, logs.Handler())
			s.app.OnFlush(logs.Shutdown)
		}
	}
	if len(handlers) > 0 {
		all := slog.NewMultiHandler(handlers...)
		s.app.LogTo(all)
		s.LogHandler = programLines{all}
	}
}

// programLines drops the app's own lines. They are exported already, and come here too if
// the program has put its LogHandler in the logger that the app uses.
type programLines struct{ slog.Handler }

func (h programLines) Handle(ctx context.Context, r slog.Record) error {
	if source := r.Source(); source != nil && strings.HasPrefix(source.Function, reflect.TypeFor[lifecycle.App]().PkgPath()+".") {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h programLines) WithAttrs(attrs []slog.Attr) slog.Handler {
	return programLines{h.Handler.WithAttrs(attrs)}
}

func (h programLines) WithGroup(name string) slog.Handler {
	return programLines{h.Handler.WithGroup(name)}
}
