// Gateway puts grpc-gateway in front of a gRPC server in the same process. The
// gateway depends on that server, so it starts after it and drains before it.
//
//	curl -d '{"name": "Ada"}' http://127.0.0.1:8080/greeter.v1.Greeter/Greet
package main

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --plugin=protoc-gen-go-grpc=$(go tool -n protoc-gen-go-grpc) --plugin=protoc-gen-grpc-gateway=$(go tool -n protoc-gen-grpc-gateway) --go_out=. --go-grpc_out=. --grpc-gateway_out=generate_unbound_methods=true:. greeter.proto"

import (
	"context"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() { newApp().Main() }

func newApp() *lifecycle.App {
	app := lifecycle.New()
	backend := lifecycle.Add(app, "grpc", grpcserver.Build(func(_ context.Context, t *grpcserver.Tracker) (*grpc.Server, error) {
		srv := t.NewServer()
		RegisterGreeterServer(srv, greeter{})
		return srv, nil
	}, grpcserver.Address("127.0.0.1:0")))

	lifecycle.Add(app, "gateway", httpserver.Build(func(ctx context.Context) (*http.Server, error) {
		// The gateway closes its connection when ctx ends, which is after the drain.
		mux := runtime.NewServeMux()
		err := RegisterGreeterHandlerFromEndpoint(ctx, mux, backend.Get(ctx).Addr().String(),
			[]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())})
		return &http.Server{Addr: "127.0.0.1:8080", Handler: mux}, err
	}), lifecycle.After(backend))
	return app
}

type greeter struct{ UnimplementedGreeterServer }

func (greeter) Greet(_ context.Context, req *GreetRequest) (*GreetResponse, error) {
	return &GreetResponse{Greeting: "Hello, " + req.GetName()}, nil
}
