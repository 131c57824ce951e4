package grpcserver_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

type tenantKey struct{}

func TestServePassesItsValuesOnAndRefusesToServeTwice(t *testing.T) {
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), tenantKey{}, "acme"))
	defer cancel()
	var tenant any
	srv := grpcserver.NewServer(grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		cancel()
		if ctx.Err() == nil {
			tenant = ctx.Value(tenantKey{})
		}
		return next(ctx, req)
	}))
	l, quiet := listen(t), grpcserver.Lifecycle(lifecycle.Logger(slog.New(slog.DiscardHandler)))
	client := healthpb.NewHealthClient(dial(t, l.Addr().String()))
	go func() { _, _ = client.Check(t.Context(), new(healthpb.HealthCheckRequest)) }()
	testkit.Must(t, grpcserver.Serve(ctx, srv, grpcserver.Listener(l), quiet))
	if tenant != "acme" {
		t.Errorf("the call had the value %v", tenant)
	}
	if err := grpcserver.Serve(t.Context(), srv, grpcserver.Listener(listen(t)), quiet); !errors.Is(err, grpc.ErrServerStopped) {
		t.Errorf("the second Serve returned %v", err)
	}
}

func TestServeFlipsHealthWhenItsContextEnds(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	served := make(chan error, 1)
	go func() {
		served <- grpcserver.Serve(ctx, grpcserver.NewServer(), grpcserver.Listener(l), grpcserver.Lifecycle(lifecycle.Logger(slog.New(slog.DiscardHandler))))
	}()
	conn, err := grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	watch, err := healthpb.NewHealthClient(conn).Watch(t.Context(), new(healthpb.HealthCheckRequest))
	if err != nil {
		t.Fatal(err)
	}
	var heard []string
	for update, err := watch.Recv(); err == nil; update, err = watch.Recv() {
		heard = append(heard, update.GetStatus().String())
		if update.GetStatus() == healthpb.HealthCheckResponse_SERVING {
			cancel()
		}
	}
	if err := <-served; err != nil || !strings.HasSuffix(" "+strings.Join(heard, " "), " SERVING NOT_SERVING") {
		t.Errorf("the watch heard %q, and Serve returned %v", heard, err)
	}
}
