package telemetry

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	promexporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/internal/warning"
	"github.com/lastcall/lastcall/lifecycle"
)

// promtool tests the rules on made-up series, so it cannot tell if a name is wrong.
func TestAlertRulesUseTheNamesThatPrometheusGets(t *testing.T) {
	registry := prometheus.NewRegistry()
	reader, err := promexporter.New(promexporter.WithRegisterer(registry))
	testkit.Must(t, err)
	app := lifecycle.New()
	app.Lease("leader", nil)
	app.Every("report", time.Hour, nil)
	m, err := newMetrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)).Meter(scope), app)
	testkit.Must(t, err)
	for _, e := range []lifecycle.Event{
		lifecycle.Step{Phase: lifecycle.PhasePreStop}, lifecycle.Step{Part: "public", Cut: 1, Lost: 1}, lifecycle.Restarting{Part: "worker"},
		lifecycle.Failure{Err: warning.New("pre-stop delay too short", os.ErrClosed)},
		&lifecycle.Report{Steps: []lifecycle.Step{{Phase: lifecycle.PhaseShutdown}}, LastRequest: time.Now()},
	} {
		m.observe(t.Context(), e)
	}
	families, err := registry.Gather()
	testkit.Must(t, err)
	exported := make(map[string]bool)
	for _, family := range families {
		exported[family.GetName()] = true
		for _, label := range family.GetMetric()[0].GetLabel() {
			exported[label.GetName()] = true
		}
	}
	rules, err := os.ReadFile("alerts.yaml")
	testkit.Must(t, err)
	for _, name := range regexp.MustCompile(`lastcall_\w+`).FindAllString(string(rules), -1) {
		if !exported[name] {
			t.Errorf("%s is not among %v", name, exported)
		}
	}
}
