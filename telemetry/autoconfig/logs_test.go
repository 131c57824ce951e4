package autoconfig_test

import (
	"bufio"
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry/autoconfig"
)

// decode reads all that came to a path as one message, which protobuf allows.
func (c *collector) decode(t *testing.T, path string, into proto.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := proto.Unmarshal([]byte(c.bodies[path]), into); err != nil {
		t.Fatal(err)
	}
}

func TestLinesAreExportedOnceWithTheShutdownsTrace(t *testing.T) {
	c := newCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.url)
	t.Setenv("OTEL_LOGS_EXPORTER", "otlp")
	logger := new(slog.Logger) // It is filled in late, as the default logger would be.
	app := newApp(lifecycle.Logger(logger))
	*logger = *slog.New(autoconfig.Attach(app, "orders").LogHandler).With("team", "shop").WithGroup("g")
	app.OnClose("db", func(context.Context) error { logger.Info("closing"); return nil })
	if warnings := run(t, app); warnings != "" {
		t.Error(warnings)
	}

	var traces tracepb.TracesData
	var shutdown []byte
	c.decode(t, "/v1/traces", &traces)
	for _, batch := range traces.GetResourceSpans() {
		for _, span := range batch.GetScopeSpans()[0].GetSpans() {
			if span.GetName() == "shutdown" {
				shutdown = span.GetTraceId()
			}
		}
	}
	var logs logspb.LogsData
	var all, traced []string
	c.decode(t, "/v1/logs", &logs)
	for _, batch := range logs.GetResourceLogs() {
		for _, r := range batch.GetScopeLogs()[0].GetLogRecords() {
			if all = append(all, r.GetBody().GetStringValue()); slices.Equal(r.GetTraceId(), shutdown) {
				traced = append(traced, r.GetBody().GetStringValue())
			}
		}
	}
	if slices.Sort(all); strings.Join(all, ",") != "closing,not ready,ready,starting,stopped,stopping" || strings.Join(traced, ",") != "stopping,stopped" {
		t.Errorf("exported %q, and %q with the shutdown's trace", all, traced)
	}
}

func TestBufferedLoggerKeepsTheLastLine(t *testing.T) {
	var written strings.Builder
	buffer := bufio.NewWriter(&written)
	app := newApp(lifecycle.Logger(slog.New(slog.NewTextHandler(buffer, nil))))
	app.OnFlush(func(context.Context) error { return buffer.Flush() })
	if run(t, app); !strings.Contains(written.String(), "msg=stopped") {
		t.Errorf("the log has %q", written.String())
	}
}
