package grpcserver_test

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// BenchmarkCall is for profiles and allocation counts, which include the client's.
func BenchmarkCall(b *testing.B) {
	bare := func(opts ...grpc.ServerOption) func(*testing.B) {
		return func(b *testing.B) {
			srv, l := newService().on(grpc.NewServer(opts...)), listen(b)
			defer srv.Stop()
			go func() { _ = srv.Serve(l) }()
			callInLoop(b, l.Addr().String())
		}
	}
	b.Run("bare", bare())
	b.Run("empty interceptor", bare(grpc.ChainUnaryInterceptor(
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			return next(ctx, req)
		})))
	b.Run("lastcall", func(b *testing.B) {
		app := newApp()
		lifecycle.Add(app, "grpc", grpcserver.Build(newService().build()))
		callInLoop(b, lifecycletest.Start(b, app).Addr("grpc"))
	})
}

func callInLoop(b *testing.B, addr string) {
	client := testpb.NewTestServiceClient(dial(b, addr))
	b.ReportAllocs()
	for b.Loop() {
		_, err := client.UnaryCall(context.Background(), &testpb.SimpleRequest{})
		testkit.Must(b, err)
	}
}
