// Connect runs a Connect service, which is an http.Handler that speaks the Connect,
// gRPC and gRPC-Web protocols. It uses protobuf's ready-made messages; a generated
// handler is mounted the same way.
//
//	curl --json '"Ada"' http://127.0.0.1:8080/greeter.v1.Greeter/Greet
package main

import (
	"context"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	greetPath  = "/greeter.v1.Greeter/Greet"
	listenPath = "/greeter.v1.Greeter/Listen"
)

type text = wrapperspb.StringValue

func main() { newApp().Main() }

func newApp() *lifecycle.App {
	mux := http.NewServeMux()
	mux.Handle(greetPath, connect.NewUnaryHandler(greetPath, greet))
	mux.Handle(listenPath, connect.NewServerStreamHandler(listenPath, listen))

	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true) // for gRPC clients

	app := lifecycle.New()
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:8080", Handler: mux, Protocols: protocols}))
	return app
}

func greet(_ context.Context, req *connect.Request[text]) (*connect.Response[text], error) {
	return connect.NewResponse(wrapperspb.String("Hello, " + req.Msg.GetValue())), nil
}

// listen stays open until the drain, then tells its client to try elsewhere.
func listen(ctx context.Context, _ *connect.Request[text], stream *connect.ServerStream[text]) error {
	if err := stream.Send(wrapperspb.String("listening")); err != nil {
		return err
	}
	ctx = lifecycle.UntilDrain(ctx)
	<-ctx.Done()
	return connect.NewError(connect.CodeUnavailable, context.Cause(ctx))
}
