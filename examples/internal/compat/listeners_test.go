package compat

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/examples/internal/demo"
	"github.com/lastcall/lastcall/examples/internal/load"
	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
	"github.com/lastcall/lastcall/netserver"
)

func proxyProtocol(l net.Listener) net.Listener { return &proxyproto.Listener{Listener: l} }

// limit is below the number of clients, so that some are always in the accept queue. It is above
// the number of those that keep their connections, so that all are served.
func limit(l net.Listener) net.Listener { return netutil.LimitListener(l, 5) }

// behindProxy begins each connection with a header that names a client at 192.0.2.1:1234.
func behindProxy(protocol load.Protocol) load.Protocol {
	return func(conn net.Conn) (load.Ask, func() error) {
		_, _ = io.WriteString(conn, "PROXY TCP4 192.0.2.1 192.0.2.2 1234 80\r\n") // A failure shows in the first request.
		return protocol(conn)
	}
}

func TestWrappedListeners(t *testing.T) {
	for name, c := range map[string]struct {
		wrappers []netserver.Option
		proxied  bool
	}{
		"PROXY":            {[]netserver.Option{netserver.Wrap(proxyProtocol)}, true},
		"limit":            {[]netserver.Option{netserver.Wrap(limit)}, false},
		"PROXY over limit": {[]netserver.Option{netserver.Wrap(limit), netserver.Wrap(proxyProtocol)}, true},
		"limit over PROXY": {[]netserver.Option{netserver.Wrap(proxyProtocol), netserver.Wrap(limit)}, true},
	} {
		web, rpc := load.Protocol(load.HTTP), load.Protocol(load.GRPC)
		if c.proxied {
			web, rpc = behindProxy(web), behindProxy(rpc)
		}
		known := func(client string) bool { return c.proxied == (client == "192.0.2.1:1234") }
		t.Run(name+"/HTTP", func(t *testing.T) {
			t.Parallel()
			load.Stop(t, func() *lifecycle.App { return webApp(known, c.wrappers) }, "web", web)
		})
		t.Run(name+"/gRPC", func(t *testing.T) {
			t.Parallel()
			load.Stop(t, func() *lifecycle.App { return rpcApp(known, c.wrappers) }, "grpc", rpc)
		})
	}
}

func TestSilentClientsBehindThePROXYProtocol(t *testing.T) {
	t.Parallel()
	srv := &http.Server{Handler: http.NotFoundHandler()}
	app := newApp(lifecycle.GracePeriod(8 * time.Second)) // The wrapper itself gives up after 10 s.
	lifecycle.Add(app, "web", httpserver.New(srv, httpserver.Net(netserver.Wrap(proxyProtocol))))
	h := lifecycletest.Start(t, app)
	for _, text := range []string{"", "PROXY TCP4 ", "PROXY TCP4 192.0.2.1 192.0.2.2 1234 80\r\n"} {
		c, err := net.Dial("tcp", h.Addr("web"))
		testkit.Must(t, err)
		defer c.Close()
		_, err = io.WriteString(c, text)
		testkit.Must(t, err)
	}
	if report := h.Stop(); report.Lost > 0 || slices.ContainsFunc(report.Steps, func(s lifecycle.Step) bool { return s.Phase == lifecycle.PhaseForce }) {
		t.Error(report)
	}
}

// webApp answers only the clients whose addresses are known.
func webApp(known func(string) bool, opts []netserver.Option) *lifecycle.App {
	app := newApp()
	db := lifecycle.Open(app, "db", demo.Open, demo.Close)
	srv := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !known(r.RemoteAddr) {
			http.Error(w, r.RemoteAddr, http.StatusForbidden)
			return
		}
		demo.Handler(db.Get(r.Context())).ServeHTTP(w, r)
	})}
	lifecycle.Add(app, "web", httpserver.New(srv, httpserver.Net(opts...)), lifecycle.After(db))
	return app
}

// rpcApp is like webApp.
func rpcApp(known func(string) bool, opts []netserver.Option) *lifecycle.App {
	app := newApp()
	db := lifecycle.Open(app, "db", demo.Open, demo.Close)
	guard := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if client, _ := peer.FromContext(ctx); !known(client.Addr.String()) {
			return nil, status.Error(codes.PermissionDenied, client.Addr.String())
		}
		return next(ctx, req)
	}
	lifecycle.Add(app, "grpc", grpcserver.Build(func(ctx context.Context, t *grpcserver.Tracker) (*grpc.Server, error) {
		srv := t.NewServer(grpc.ChainUnaryInterceptor(guard))
		demo.Register(srv, db.Get(ctx))
		return srv, nil
	}, grpcserver.Address("127.0.0.1:0"), grpcserver.Net(opts...)), lifecycle.After(db))
	return app
}
