package autoconfig_test

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
	"github.com/lastcall/lastcall/telemetry/autoconfig"
)

// firstBytes returns an address, and a function that gives how each connection to it began.
func firstBytes(t *testing.T) (string, func() string) {
	l, _ := listen(t, "127.0.0.1")
	var first []byte
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			b, _ := io.ReadAll(io.LimitReader(conn, 1))
			first = append(first, b...)
			_ = conn.Close()
		}
	})
	return l.Addr().String(), func() string { _ = l.Close(); accepting.Wait(); return string(first) }
}

func TestNothingIsSentInPlainTextUnasked(t *testing.T) {
	const handshake = "\x16"
	for _, test := range []struct{ protocol, scheme, insecure string }{
		{"grpc", "https://", "true"}, {"http/protobuf", "https://", "true"},
		{"grpc", "dns:///", ""}, {"grpc", "", ""},
	} {
		t.Run(test.protocol+" "+test.scheme, func(t *testing.T) {
			addr, began := firstBytes(t)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", test.scheme+addr)
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", test.protocol)
			t.Setenv("OTEL_EXPORTER_OTLP_INSECURE", test.insecure)
			for _, sig := range []string{"TRACES", "METRICS", "LOGS"} {
				t.Setenv("OTEL_"+sig+"_EXPORTER", "otlp")
			}
			app := newApp(lifecycle.Timeout(lifecycle.PhaseFlush, time.Second))
			autoconfig.Attach(app, "orders")
			run(t, app)
			if got := began(); got == "" || strings.Trim(got, handshake) != "" {
				t.Errorf("the connections began with %q", got)
			}
		})
	}
}

func TestNothingIsSentWithAnUnusableCertificate(t *testing.T) {
	for _, setting := range []string{"CERTIFICATE=missing.pem", "CERTIFICATE=otlp_test.go", "CLIENT_CERTIFICATE=otlp_test.go", "CLIENT_KEY=missing.pem"} {
		for _, protocol := range []string{"grpc", "http/protobuf"} {
			t.Run(setting+" "+protocol, func(t *testing.T) {
				addr, began := firstBytes(t)
				app, _ := attach(t, "LOGS_EXPORTER=otlp;EXPORTER_OTLP_PROTOCOL="+protocol+";EXPORTER_OTLP_ENDPOINT=https://"+addr+";EXPORTER_OTLP_"+setting)
				name, _, _ := strings.Cut(setting, "=")
				if warnings, sent := run(t, app), began(); sent != "" || !strings.Contains(warnings, name) || strings.Contains(warnings, "\n") {
					t.Errorf("sent %q, with the warnings %q", sent, warnings)
				}
			})
		}
	}
}

func TestExportersErrorsHideSecrets(t *testing.T) {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "forwarding to https://me:hunter2@backend/v1?key=hunter2 failed", http.StatusBadRequest)
	}))
	defer srv.Close()
	printed := make(chan error, 1000)
	defer otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Print(err) }))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		select {
		case printed <- err:
		default:
		}
	}))
	app, _ := attach(t, "LOGS_EXPORTER=otlp;BSP_SCHEDULE_DELAY=10;BLRP_SCHEDULE_DELAY=10;METRIC_EXPORT_INTERVAL=50;EXPORTER_OTLP_ENDPOINT="+
		strings.Replace(srv.URL, "//", "//me:hunter2@", 1)+"?key=hunter2")
	lifecycletest.Start(t, app)
	for awaited := []string{"/v1/traces", "/v1/metrics", "/v1/logs"}; len(awaited) > 0; {
		select {
		case err := <-printed:
			if strings.Contains(err.Error(), "hunter2") {
				t.Fatal(err)
			}
			awaited = slices.DeleteFunc(awaited, func(path string) bool { return strings.Contains(err.Error(), path) })
		case <-time.After(time.Minute):
			t.Fatalf("no error came for %q", awaited)
		}
	}
	app.Shutdown()
}

func TestErrorsLeaveWithoutSecretsOrBulk(t *testing.T) {
	c := newCollector(t)
	app, providers := attach(t, "LOGS_EXPORTER=otlp;EXPORTER_OTLP_ENDPOINT="+c.url)
	leaky := &url.Error{Op: "Get", URL: "https://me:hunter2@billing/pay?key=hunter2", Err: io.ErrUnexpectedEOF}
	tried := false
	lifecycle.Open(app, "db", func(context.Context) (int, error) {
		if tried {
			return 0, nil
		}
		tried = true
		return 0, leaky
	}, func(context.Context, int) error { return leaky }, lifecycle.Retry())
	app.OnClose("huge", func(context.Context) error { return errors.New(strings.Repeat("\xffx", 3<<20)) })
	if err := app.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	slog.New(providers.LogHandler).Error("payment failed", "error", leaky)
	app.Warn(leaky)
	app.Stop(leaky)
	app.Shutdown()
	for path, last := range map[string]string{"/v1/traces": "lastcall.exit_code", "/v1/logs": "stopped"} {
		if c.got(path, "hunter2") || !c.got(path, "https://billing/pay") || !c.got(path, last) {
			t.Errorf("%s has the secret: %v; has %q: %v", path, c.got(path, "hunter2"), last, c.got(path, last))
		}
	}
	if !c.got("/v1/traces", "*url.Error") {
		t.Error("the exception has lost its type")
	}
}

func TestBusyCollectorAtTheExitLosesNothing(t *testing.T) {
	var mu sync.Mutex
	refused, accepted := make(map[string]bool), ""
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if !refused[string(body)] {
			refused[string(body)] = true
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if r.Header.Get("Api-Key") == "a b" {
			accepted += string(body)
		}
	}))
	defer srv.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", srv.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", " api-key = a%20b ,")
	t.Setenv("OTEL_LOGS_EXPORTER", "otlp")
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)), lifecycle.Timeout(lifecycle.PhaseFlush, 2400*time.Millisecond))
	autoconfig.Attach(app, "orders") // The SDK's own first pause is at least 2.5 s.
	warnings := run(t, app)
	mu.Lock()
	defer mu.Unlock()
	for _, want := range []string{"stopped", "lastcall.exit_code", "lastcall.phase.duration"} {
		if !strings.Contains(accepted, want) || warnings != "" {
			t.Errorf("%q came: %v; warnings: %s", want, strings.Contains(accepted, want), warnings)
		}
	}
}
