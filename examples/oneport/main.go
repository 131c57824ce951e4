// Oneport serves gRPC, HTTP and the probes on the one port that Cloud Run gives.
package main

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() { newApp().Main() }

func newApp() *lifecycle.App {
	app := lifecycle.New()
	lifecycle.Add(app, "web", httpserver.Build(func(ctx context.Context) (*http.Server, error) {
		rpc := grpcserver.NewServer(grpc.ChainStreamInterceptor(grpcserver.EndAtDrain()))
		reflection.Register(rpc) // Your services go here.
		both, err := grpcserver.Handler(ctx, rpc, health.Probes(app))

		protocols := new(http.Protocols)
		protocols.SetHTTP1(true)
		protocols.SetUnencryptedHTTP2(true)
		return &http.Server{Addr: ":" + cmp.Or(strings.TrimSpace(os.Getenv("PORT")), "8080"), Handler: both, Protocols: protocols}, err
	}))
	return app
}
