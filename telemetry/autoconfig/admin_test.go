package autoconfig_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
	"github.com/lastcall/lastcall/telemetry/autoconfig"
)

func get(t *testing.T, addr, path string) string {
	t.Helper()
	resp, err := http.Get("http://" + addr + path)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	page, _ := io.ReadAll(resp.Body)
	return string(page)
}

func listen(t *testing.T, host string) (l net.Listener, port string) {
	l, err := net.Listen("tcp", host+":0")
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	_, port, _ = net.SplitHostPort(l.Addr().String())
	return l, port
}

func TestAdminPortHasEveryMetricAndNoOtherListener(t *testing.T) {
	_, port := listen(t, "127.0.0.1")
	for _, env := range []string{"", "METRICS_EXPORTER=prometheus;EXPORTER_PROMETHEUS_HOST=127.0.0.1;EXPORTER_PROMETHEUS_PORT=" + port} {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector())
		app, _ := attach(t, env, autoconfig.Prometheus(registry))
		lifecycle.Add(app, "admin", httpserver.New(&http.Server{Addr: ":8081", Handler: autoconfig.AdminHandler(app, registry)}), lifecycle.StopLast())
		h := lifecycletest.Start(t, app)
		if parts := app.Snapshot().Parts; len(parts) != 1 {
			t.Errorf("the parts are %+v", parts)
		}
		h.HoldAt(lifecycle.PhasePreStop)
		for path, wanted := range map[string][]string{
			"/metrics": {"go_goroutines", "lastcall_app_ready"}, "/readyz": {"shutdown in progress"}, "/livez": {"ok"}, "/status": {`"pre-stop"`},
		} {
			for _, want := range wanted {
				if page := get(t, h.Addr("admin"), path); !strings.Contains(page, want) {
					t.Errorf("%s has no %q: %s", path, want, page)
				}
			}
		}
		if report := h.Stop(); len(report.Failures) > 0 || !report.LastRequest.IsZero() {
			t.Errorf("the last request came at %v: %v", report.LastRequest, report)
		}
	}
}

func TestEmptyPrometheusHostIsLocalhost(t *testing.T) {
	_, port := listen(t, "127.0.0.2") // Binding every interface would clash with this.
	app, _ := attach(t, "METRICS_EXPORTER=prometheus;EXPORTER_PROMETHEUS_HOST= ;EXPORTER_PROMETHEUS_PORT="+port)
	if err := app.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	defer app.Shutdown()
	if page := get(t, "localhost:"+port, "/metrics"); app.Snapshot().Degraded || !strings.Contains(page, "target_info") {
		t.Errorf("the page has %q, and the app is %+v", page, app.Snapshot())
	}
}
