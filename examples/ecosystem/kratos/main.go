// Kratos serves the HTTP and gRPC servers of Kratos, in place of its own App.
//
//	curl 'http://127.0.0.1:8080/work?ms=3000'
package main

import (
	"context"
	"net/http"
	"net/url"
	"time"

	kgrpc "github.com/go-kratos/kratos/v2/transport/grpc"
	khttp "github.com/go-kratos/kratos/v2/transport/http"
	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	web := khttp.NewServer(khttp.Timeout(5 * time.Second))
	web.HandleFunc("/work", func(w http.ResponseWriter, r *http.Request) {
		if err := demo.Work(r.Context(), r.URL.Query().Get("ms")); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})

	app := lifecycle.New()
	lifecycle.Add(app, "web", httpserver.New(web.Server, httpserver.Address(demo.Addr("HTTP_ADDR", 8080))))
	lifecycle.Add(app, "grpc", grpcserver.Build(newRPC, grpcserver.Address(demo.Addr("GRPC_ADDR", 9090))))
	app.Main()
}

func newRPC(_ context.Context, calls *grpcserver.Tracker) (*grpc.Server, error) {
	// Kratos learns its Endpoint only by binding the port itself, and a stream panics without one.
	endpoint := &url.URL{Scheme: "grpc", Host: demo.Addr("GRPC_ADDR", 9090)}
	rpc := kgrpc.NewServer(kgrpc.Endpoint(endpoint), kgrpc.Options(calls.ServerOptions()...))
	// Register your services on rpc here.
	return rpc.Server, nil
}
