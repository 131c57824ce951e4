// Cmux serves gRPC and HTTP on one port, each with its own server, behind cmux.
//
//	curl 'http://127.0.0.1:8080/?word=tea'
package main

import (
	"context"
	"net"
	"net/http"

	"github.com/soheilhy/cmux"
	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/examples/internal/demo"
	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

func main() { newApp().Main() }

func newApp() *lifecycle.App {
	app := lifecycle.New()
	db := lifecycle.Open(app, "db", demo.Open, demo.Close)

	var rpc, web net.Listener
	trunk := netserver.New(func(l net.Listener) error {
		mux := cmux.New(l)
		rpc = mux.MatchWithWriters(cmux.HTTP2MatchHeaderFieldPrefixSendSettings("content-type", "application/grpc"))
		web = mux.Match(cmux.Any())
		return mux.Serve()
	}, netserver.Address("127.0.0.1:8080"))
	port := lifecycle.Add(app, "port", trunk, lifecycle.After(db))

	lifecycle.Add(app, "grpc", grpcserver.Build(func(ctx context.Context, t *grpcserver.Tracker) (*grpc.Server, error) {
		srv := t.NewServer()
		demo.Register(srv, db.Get(ctx))
		return srv, nil
	}, grpcserver.Net(netserver.Behind(trunk, func() net.Listener { return rpc }))), lifecycle.After(port))
	lifecycle.Add(app, "web", httpserver.Build(func(ctx context.Context) (*http.Server, error) {
		return &http.Server{Handler: demo.Handler(db.Get(ctx))}, nil
	}, httpserver.Net(netserver.Behind(trunk, func() net.Listener { return web }))), lifecycle.After(port))
	return app
}
