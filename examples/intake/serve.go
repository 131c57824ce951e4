package main

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/telemetry"
)

// serve returns only if there is no logger. Otherwise Main exits the process.
func serve(c config) error {
	logger, err := zap.NewProduction()
	if err != nil {
		return err
	}
	lines := zapslog.NewHandler(logger.Core(), zapslog.AddStacktraceAt(slog.LevelError+1))
	lifecycle.Main(func(ctx context.Context, app *lifecycle.App) error { return wire(ctx, app, c, logger) }, lifecycle.Logger(slog.New(lines)))
	return nil
}

func wire(ctx context.Context, app *lifecycle.App, c config, logger *zap.Logger) error {
	tracers, err := newTracerProvider(ctx, c.traceURL)
	if err != nil {
		return err
	}
	// This was "defer tracers.Shutdown(ctx)". It comes after the closers, which are traced too.
	telemetry.Attach(app, telemetry.TracerProvider(tracers), telemetry.Flush(tracers.Shutdown))

	db, err := openDatabase(ctx, c.database)
	if err != nil {
		return err
	}
	lifecycle.Defer(app, "db", db.Close)

	// The pool stops after the servers that feed it, and before the database closes.
	writers := newPool(db, logger)
	lifecycle.Component(app, "writers", writers.Start, writers.Stop)

	mux := http.NewServeMux()
	mux.Handle("POST /orders", otelhttp.NewHandler(takeOrder(writers), "orders", otelhttp.WithTracerProvider(tracers)))
	mux.Handle("GET /healthz/ready", health.Gate(app, pingDatabase(db)))
	mux.Handle("GET /healthz/live", health.Live(app))
	lifecycle.Add(app, "http", httpserver.New(&http.Server{Addr: c.httpAddr, Handler: mux, ReadHeaderTimeout: 10 * time.Second}))

	rpc := grpcserver.NewServer(grpc.StatsHandler(otelgrpc.NewServerHandler(otelgrpc.WithTracerProvider(tracers))))
	status := grpchealth.NewServer()
	status.SetServingStatus("intake", healthpb.HealthCheckResponse_SERVING)
	healthpb.RegisterHealthServer(rpc, status)
	lifecycle.Add(app, "grpc", grpcserver.New(rpc, grpcserver.Address(c.grpcAddr)))
	return nil
}

func newTracerProvider(ctx context.Context, url string) (*sdktrace.TracerProvider, error) {
	// One request in a hundred is traced, and every start and shutdown.
	sampler := sdktrace.WithSampler(telemetry.Sampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.01))))
	if url == "" {
		return sdktrace.NewTracerProvider(sampler), nil
	}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url))
	if err != nil {
		return nil, err
	}
	return sdktrace.NewTracerProvider(sampler, sdktrace.WithBatcher(exporter)), nil
}
