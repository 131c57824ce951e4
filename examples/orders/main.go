// Orders is a small service: orders over gRPC and HTTP, probes and metrics on an admin port,
// and one SQL pool that a worker and a job share with them. See README.md.
package main

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --plugin=protoc-gen-go-grpc=$(go tool -n protoc-gen-go-grpc) --go_out=. --go-grpc_out=. orders.proto"

import (
	"cmp"
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry/autoconfig"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == "probe" { // The image has no curl, so the service is its own health check.
		if err := health.Probe(context.Background(), os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	if len(os.Args) == 2 && os.Args[1] == "verify" {
		if err := verify(context.Background(), os.Stdin); err != nil {
			log.Fatal(err)
		}
		return
	}
	app := newApp()
	app.Observe(narrate(app, os.Stdout))
	app.Main()
}

func newApp() *lifecycle.App {
	app := lifecycle.New(lifecycle.TerminationLog(os.Getenv("TERMINATION_LOG")))
	metrics := newRegistry()
	otel := autoconfig.Attach(app, "orders", autoconfig.Prometheus(metrics))
	db := lifecycle.Open(app, "db", openStore, closeStore, lifecycle.Retry())
	app.Check("db-ping", func(ctx context.Context) error { return db.Get(ctx).ping(ctx) }, lifecycle.After(db), lifecycle.Thresholds(3, 1))
	schema := lifecycle.Open(app, "migrate", func(ctx context.Context) (int, error) { return migrate(ctx, db.Get(ctx)) }, nil, lifecycle.After(db), lifecycle.Retry())

	lifecycle.Add(app, "grpc", grpcserver.Build(func(ctx context.Context, t *grpcserver.Tracker) (*grpc.Server, error) {
		return newGRPCServer(t, db.Get(ctx), otel), nil
	}, grpcserver.Address(env("GRPC_ADDR", "127.0.0.1:9090"))), lifecycle.After(schema))
	mux := publicRoutes(db.Get)
	public := newHTTPServer(env("HTTP_ADDR", "127.0.0.1:8080"), traced(mux, otel))
	lifecycle.Add(app, "public", httpserver.New(public, httpserver.RouteOf(patternIn(mux))), lifecycle.After(schema))
	lifecycle.Add(app, "admin", httpserver.New(newHTTPServer(env("ADMIN_ADDR", "127.0.0.1:8081"), autoconfig.AdminHandler(app, metrics))), lifecycle.StopLast())

	app.Worker("shipper", func(ctx context.Context) error { return ship(ctx, db.Get(ctx)) }, lifecycle.After(schema), lifecycle.Optional(), lifecycle.Restart(60, time.Minute))
	app.Every("tally", time.Minute, func(ctx context.Context) error { return tally(ctx, db.Get(ctx)) }, lifecycle.After(schema))
	return app
}

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func env(name, fallback string) string { return cmp.Or(strings.TrimSpace(os.Getenv(name)), fallback) }
