package grpcserver_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

// startAndProbe starts app, prints its gRPC health and shuts it down.
func startAndProbe(app *lifecycle.App) {
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	cc, err := grpc.NewClient(app.Snapshot().Parts[0].Addr.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	defer app.Shutdown()
	defer cc.Close()
	resp, err := healthpb.NewHealthClient(cc).Check(context.Background(), &healthpb.HealthCheckRequest{})
	if err != nil {
		panic(err)
	}
	fmt.Println("health:", resp.GetStatus())
}

// A whole program, which serves until SIGTERM or Ctrl-C.
func Example() {
	srv := grpcserver.NewServer() // It takes your grpc.ServerOptions.
	reflection.Register(srv)      // Register your own services here too.
	app := lifecycle.New()
	lifecycle.Add(app, "grpc", grpcserver.New(srv, grpcserver.Address(":9090")))
	app.Main()
}

func ExampleBuild() {
	app := lifecycle.New()
	lifecycle.Add(app, "grpc", grpcserver.Build(func(_ context.Context, t *grpcserver.Tracker) (*grpc.Server, error) {
		srv := t.NewServer(grpc.ChainStreamInterceptor(grpcserver.EndAtDrain()))
		reflection.Register(srv)
		return srv, nil
	}, grpcserver.Address("127.0.0.1:0")))

	startAndProbe(app)
	// Output: health: SERVING
}

func ExampleNewServer() {
	srv := grpcserver.NewServer(grpc.MaxRecvMsgSize(1 << 20))
	app := lifecycle.New()
	lifecycle.Add(app, "grpc", grpcserver.New(srv, grpcserver.Address("127.0.0.1:0")))

	startAndProbe(app)
	// Output: health: SERVING
}

func ExampleHandler() {
	app := lifecycle.New()
	lifecycle.Add(app, "web", httpserver.Build(func(ctx context.Context) (*http.Server, error) {
		both, err := grpcserver.Handler(ctx, grpcserver.NewServer(), health.Probes(app))
		srv := &http.Server{Addr: "127.0.0.1:0", Handler: both, Protocols: new(http.Protocols)}
		srv.Protocols.SetHTTP1(true)
		srv.Protocols.SetUnencryptedHTTP2(true)
		return srv, err
	}))

	startAndProbe(app)
	// Output: health: SERVING
}

func ExampleServe() {
	ctx, stop := context.WithTimeout(context.Background(), 10*time.Millisecond) // A service uses signal.NotifyContext.
	defer stop()
	srv := grpcserver.NewServer() // Register your services on it.
	fmt.Println(grpcserver.Serve(ctx, srv, grpcserver.Address("127.0.0.1:0")))
	// Output: <nil>
}
