// Aged is a gRPC service with the fixture's ports and /work, whose connections last no longer than
// MAX_CONNECTION_AGE.
package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"time"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/keepalive"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

type service struct {
	testpb.UnimplementedTestServiceServer
}

func (service) UnaryCall(_ context.Context, req *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	time.Sleep(time.Duration(req.GetResponseSize()) * time.Millisecond)
	return new(testpb.SimpleResponse), nil
}

func main() {
	age, err := time.ParseDuration(os.Getenv("MAX_CONNECTION_AGE"))
	if err != nil {
		log.Fatalf("MAX_CONNECTION_AGE: %v", err)
	}
	app := lifecycle.New(lifecycle.FromEnv())
	calls := new(grpcserver.Tracker)
	rpc := calls.NewServer(grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: age}))
	testpb.RegisterTestServiceServer(rpc, service{})
	lifecycle.Add(app, "grpc", grpcserver.New(rpc, calls, grpcserver.Address(os.Getenv("GRPC_ADDR"))))

	work := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	lifecycle.Add(app, "public", httpserver.New(&http.Server{Addr: os.Getenv("HTTP_ADDR"), Handler: work}))
	lifecycle.Add(app, "admin", httpserver.New(&http.Server{Addr: os.Getenv("ADMIN_ADDR"), Handler: health.Probes(app)}))
	app.Main()
}
