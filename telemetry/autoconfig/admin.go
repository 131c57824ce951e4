package autoconfig

import (
	"cmp"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	promclient "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

// Prometheus puts the app's metrics, and those of [Providers.MeterProvider], into the program's
// own registry, which the program serves: see [AdminHandler]. No listener is opened for them, even
// if OTEL_METRICS_EXPORTER names prometheus. Of the variables, only OTEL_SDK_DISABLED turns it off.
func Prometheus(registry promclient.Registerer) Option {
	return Option{func(s *setup) { s.registry = registry }}
}

// AdminHandler returns the routes of an admin port: [health.Probes] at /livez and /readyz,
// [health.Snapshot] at /status, and the metrics in registry at /metrics. A nil registry is
// Prometheus's default one. The caller may add routes.
//
// Add its server with [lifecycle.StopLast], so that it is scraped to the end of the drain.
// A scrape counts as a probe, so it never prolongs the pre-stop delay.
func AdminHandler(app *lifecycle.App, registry promclient.Gatherer, opts ...health.Option) *http.ServeMux {
	if registry == nil {
		registry = promclient.DefaultGatherer
	}
	mux := http.NewServeMux()
	mux.Handle("/", health.Probes(app, opts...))
	mux.Handle("/status", health.Snapshot(app, opts...))
	mux.Handle("/metrics", scrapes(registry))
	return mux
}

func scrapes(registry promclient.Gatherer) http.HandlerFunc {
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return func(w http.ResponseWriter, r *http.Request) {
		lifecycle.MarkProbe(r.Context())
		metrics.ServeHTTP(w, r)
	}
}

// serveRegistry makes the Prometheus port a part of the app, so that an upgrade hands it over.
func (s *setup) serveRegistry() *promclient.Registry {
	host := cmp.Or(strings.Trim(value("OTEL_EXPORTER_PROMETHEUS_HOST"), "[]"), "localhost")
	port := strconv.Itoa(s.number("OTEL_EXPORTER_PROMETHEUS_PORT", 9464, 65535))
	registry, mux := promclient.NewRegistry(), http.NewServeMux()
	mux.Handle("/metrics", scrapes(registry))
	server := &http.Server{Addr: net.JoinHostPort(host, port), Handler: mux, ReadTimeout: 5 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	lifecycle.Add(s.app, "otel-prometheus", httpserver.New(server), lifecycle.StopLast(), lifecycle.Optional(), lifecycle.Retry())
	return registry
}
