package autoconfig_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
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
			all = append(all, r.GetBody().GetStringValue())
			if slices.Equal(r.GetTraceId(), shutdown) {
				traced = append(traced, r.GetBody().GetStringValue())
			}
		}
	}
	slices.Sort(all)
	if strings.Join(all, ",") != "closed,closing,not ready,ready,starting,stopped,stopping" || strings.Join(traced, ",") != "stopping,closed,stopped" {
		t.Errorf("exported %q, and %q with the shutdown's trace", all, traced)
	}
}

func TestBufferedLoggerKeepsTheLastLine(t *testing.T) {
	var written strings.Builder
	buffer := bufio.NewWriter(&written)
	app := newApp(lifecycle.Logger(slog.New(slog.NewTextHandler(buffer, nil))))
	app.OnFlush(func(context.Context) error { return buffer.Flush() })
	run(t, app)
	if !strings.Contains(written.String(), "msg=stopped") {
		t.Errorf("the log has %q", written.String())
	}
}

type secret struct{ password string }

func (s secret) MarshalText() ([]byte, error) { return bytes.Repeat([]byte("*"), len(s.password)), nil }

type account struct {
	Name     string
	Password secret
	Token    string `json:"-"`
	key      string
}

func TestWhatALineBecomes(t *testing.T) {
	c := newCollector(t)
	app, providers := attach(t, "EXPORTER_OTLP_LOGS_CERTIFICATE=missing.pem;EXPORTER_OTLP_LOGS_ENDPOINT="+c.url+"/v1/logs")
	logger := slog.New(providers.LogHandler).With("twice", 1)
	logger.Debug("hidden")
	logger.With("twice", 2).WithGroup("a").WithGroup("b").Info("shapes", "key\xff", "value", "error", io.EOF,
		"secret", secret{"hunter2"}, "none", (*secret)(nil), "took", time.Second, "at", time.Unix(0, 0).UTC(), "big", uint64(1<<63),
		"struct", account{"ann", secret{"hunter2"}, "hunter2", "hunter2"}, "nested", map[string][]*account{"a": {{Token: "hunter2"}}},
		"unwritable", struct {
			account
			C chan int
		}{account: account{Token: "hunter2"}})
	logger.Info("bad \xff")
	var direct log.Record
	direct.SetBody(attribute.MapValue(attribute.Slice("list", attribute.StringValue("\xff"), attribute.StringSliceValue([]string{"direct\xff"}))))
	providers.LoggerProvider.Logger("zap").Emit(t.Context(), direct)
	if warnings := run(t, app); warnings != "" || c.got("/v1/logs", "hidden") || c.got("/v1/logs", "hunter2") || !c.got("/v1/logs", "direct\xff") || !c.got("/v1/logs", "bad \xff") {
		t.Errorf("warnings: %s; exported: %q", warnings, c.bodies)
	}

	var logs logspb.LogsData
	var got []string
	c.decode(t, "/v1/logs", &logs)
	for _, batch := range logs.GetResourceLogs() {
		for _, scope := range batch.GetScopeLogs() {
			if r := scope.GetLogRecords()[0]; r.GetBody().GetStringValue() == "shapes" {
				for _, a := range r.GetAttributes() {
					got = append(got, fmt.Sprintf("%s=%.40s", a.GetKey(), cmp.Or(a.GetValue().GetStringValue(), fmt.Sprint(a.GetValue().GetIntValue()))))
				}
			}
		}
	}
	want := "twice=2,a.b.key\uFFFD=value,a.b.error=EOF,a.b.secret=*******,a.b.none=null,a.b.took=1000000000," +
		"a.b.at=1970-01-01T00:00:00Z,a.b.big=9223372036854775808," +
		`a.b.struct={"Name":"ann","Password":"*******"},a.b.nested={"a":[{"Name":"","Password":""}]},a.b.unwritable=!ERROR:json: unsupported type: chan int`
	if strings.Join(got, ",") != want {
		t.Errorf("the attributes are %q", got)
	}
}

func TestOwnLinesSurviveTheProgramsAndLossesAreReported(t *testing.T) {
	for name, test := range map[string]struct {
		env         string
		lines, size int
	}{
		"one huge line":    {"", 1, 5 << 20},
		"many large lines": {"", 500, 20 << 10},
		"a full queue":     {"BLRP_MAX_QUEUE_SIZE= 2 ", 5000, 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCollector(t)
			app, providers := attach(t, test.env+";BLRP_SCHEDULE_DELAY=600000;EXPORTER_OTLP_LOGS_ENDPOINT="+c.url+"/v1/logs")
			app.OnClose("db", func(context.Context) error {
				for range test.lines {
					slog.New(providers.LogHandler).Info(strings.Repeat("x", test.size))
				}
				return nil
			})
			warnings := run(t, app)
			if !c.got("/v1/logs", "starting") || !c.got("/v1/logs", "stopped") || strings.Contains(warnings, "app's own") {
				t.Errorf("the app's own lines were lost: %s", warnings)
			}
			if !strings.Contains(warnings, "of the program's lines of log were dropped") {
				t.Errorf("the warnings are %q", warnings)
			}
		})
	}
}
