// Xds runs grpc-go's xDS server, which takes its configuration from the management
// server that the file at GRPC_XDS_BOOTSTRAP names.
package main

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/xds"

	"github.com/lastcall/lastcall/examples/internal/demo"
	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() { newApp().Main() }

func newApp(opts ...grpc.ServerOption) *lifecycle.App {
	app := lifecycle.New()
	db := lifecycle.Open(app, "db", demo.Open, demo.Close)

	// The server hangs up on every client while it has no configuration, so readiness follows that.
	var part lifecycle.Part
	onMode := xds.ServingModeCallback(func(_ net.Addr, change xds.ServingModeChangeArgs) { part.SetHealth(change.Err) })
	part = lifecycle.Add(app, "grpc", grpcserver.BuildCustom(func(ctx context.Context, t *grpcserver.Tracker) (*xds.GRPCServer, error) {
		srv, err := xds.NewGRPCServer(t.ServerOptions(append(opts, onMode)...)...)
		if err == nil {
			demo.Register(srv, db.Get(ctx))
		}
		return srv, err
	}, grpcserver.Address("127.0.0.1:9090")), lifecycle.After(db))
	part.SetHealth(errors.New("no configuration from the management server yet"))
	return app
}
