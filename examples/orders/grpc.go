package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/telemetry/autoconfig"
)

func newGRPCServer(t *grpcserver.Tracker, s *store, otel autoconfig.Providers) *grpc.Server {
	srv := t.NewServer(
		grpc.ChainStreamInterceptor(grpcserver.EndAtDrain()),
		grpc.StatsHandler(otelgrpc.NewServerHandler(otelgrpc.WithTracerProvider(otel.TracerProvider),
			otelgrpc.WithMeterProvider(otel.MeterProvider), otelgrpc.WithPropagators(otel.Propagator))),
	)
	RegisterOrdersServer(srv, &service{store: s})
	reflection.Register(srv)
	return srv
}

type service struct {
	UnimplementedOrdersServer
	store *store
}

func (s *service) Place(ctx context.Context, req *PlaceRequest) (*Order, error) {
	order, err := s.store.place(ctx, req.GetItem())
	return order, asStatus(err)
}

func (s *service) Get(ctx context.Context, req *GetRequest) (*Order, error) {
	order, err := s.store.get(ctx, req.GetId())
	return order, asStatus(err)
}

func (s *service) Watch(_ *WatchRequest, stream grpc.ServerStreamingServer[Totals]) error {
	return asStatus(watchTotals(stream.Context(), s.store, stream.Send))
}

func asStatus(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errBadItem):
		return status.Error(codes.InvalidArgument, err.Error())
	case errors.Is(err, sql.ErrNoRows):
		return status.Error(codes.NotFound, "no such order")
	}
	slog.Warn("database", "error", err)
	return status.Error(codes.Unavailable, "the database is unavailable")
}
