package grpcserver_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// ownStart embeds the adapter and replaces its start.
type ownStart struct {
	*grpcserver.Server
	start func() error
}

func (s ownStart) Start(context.Context) error { return s.start() }

// A deafListener ignores Close.
type deafListener struct{ net.Listener }

func (deafListener) Close() error { return nil }

// waysIn are the ways to give the app a server. Each returns a client of it.
var waysIn = map[string]func(*testing.T, *service) (lifecycle.Server, func() *grpc.ClientConn){
	"ready-made with a tracker": func(t *testing.T, svc *service) (lifecycle.Server, func() *grpc.ClientConn) {
		var tracker grpcserver.Tracker
		s := grpcserver.New(svc.on(grpc.NewServer(tracker.ServerOptions()...)), &tracker, grpcserver.Address("127.0.0.1:0"))
		return s, func() *grpc.ClientConn { return dial(t, s.Addr().String()) }
	},
	"ready-made": func(t *testing.T, svc *service) (lifecycle.Server, func() *grpc.ClientConn) {
		s := grpcserver.New(svc.on(grpcserver.NewServer()), grpcserver.Address("127.0.0.1:0"))
		return s, func() *grpc.ClientConn { return dial(t, s.Addr().String()) }
	},
	"unix": func(t *testing.T, svc *service) (lifecycle.Server, func() *grpc.ClientConn) {
		address := "unix://" + filepath.Join(t.TempDir(), "s")
		return grpcserver.Build(svc.build(), grpcserver.Address(address)), func() *grpc.ClientConn { return dial(t, address) }
	},
	"in memory": func(t *testing.T, svc *service) (lifecycle.Server, func() *grpc.ClientConn) {
		l := bufconn.Listen(1 << 16)
		return grpcserver.Build(svc.build(), grpcserver.Listener(l)), func() *grpc.ClientConn {
			return dial(t, "passthrough:///", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }))
		}
	},
	"listener ignores Close": func(t *testing.T, svc *service) (lifecycle.Server, func() *grpc.ClientConn) {
		l := deafListener{listen(t)}
		return grpcserver.Build(svc.build(), grpcserver.Listener(l)), func() *grpc.ClientConn { return dial(t, l.Addr().String()) }
	},
	"adopted": func(t *testing.T, svc *service) (lifecycle.Server, func() *grpc.ClientConn) {
		srv, l := svc.on(grpc.NewServer()), listen(t)
		go func() { _ = srv.Serve(l) }()
		return grpcserver.Adopt(srv), func() *grpc.ClientConn { return dial(t, l.Addr().String()) }
	},
	"start replaced": func(t *testing.T, svc *service) (lifecycle.Server, func() *grpc.ClientConn) {
		srv, l := svc.on(grpc.NewServer()), listen(t)
		return ownStart{
			grpcserver.Build(func(context.Context, *grpcserver.Tracker) (*grpc.Server, error) { return srv, nil }),
			func() error { go func() { _ = srv.Serve(l) }(); return nil },
		}, func() *grpc.ClientConn { return dial(t, l.Addr().String()) }
	},
}

func TestEveryWayInDrainsAndCuts(t *testing.T) {
	for name, wayIn := range waysIn {
		for _, grace := range []time.Duration{time.Minute, 100 * time.Millisecond} {
			t.Run(fmt.Sprint(name, " ", grace), func(t *testing.T) {
				t.Parallel()
				svc, app := newService(), newApp(lifecycle.GracePeriod(grace))
				server, connect := wayIn(t, svc)
				lifecycle.Add(app, "grpc", server)
				testkit.Must(t, app.Start(t.Context()))
				result := svc.begin(t, connect())
				if grace == time.Minute {
					time.AfterFunc(600*time.Millisecond, func() { close(svc.finish) })
					wantClean(t, app.Shutdown())
					testkit.Must(t, <-result)
				} else if err := app.Shutdown().Err(); !errors.Is(err, lifecycle.ErrCut) || errors.Is(err, lifecycle.ErrAbandoned) || <-result == nil {
					t.Errorf("the shutdown's error is %v", err)
				}
			})
		}
	}
}

type standIn struct{ *grpc.Server }

func TestStartErrors(t *testing.T) {
	free := grpcserver.Address("127.0.0.1:0")
	stopped := grpcserver.NewServer()
	stopped.Stop()
	used := new(grpcserver.Tracker)
	start(t, grpcserver.New(used.NewServer(), used))
	foreign := newApp().OnClose("foreign", nil)
	for want, server := range map[string]*grpcserver.Server{
		"got nil":          grpcserver.Build(nil, free),
		"no address":       grpcserver.New(grpcserver.NewServer()),
		"has been stopped": grpcserver.New(stopped, free),
		"another server":   grpcserver.New(used.NewServer(), free),
		"grpcserver.NewServer(opts...) in place of": grpcserver.New(grpc.NewServer(), used, free),
		"that BuildCustom gives":                    grpcserver.BuildCustom(func(context.Context, *grpcserver.Tracker) (standIn, error) { return standIn{grpc.NewServer()}, nil }, free),
		"always follows":                            grpcserver.New(grpcserver.NewServer(), free, grpcserver.ServiceHealth("liveness")),
		"is not in this app":                        grpcserver.New(grpcserver.NewServer(), free, grpcserver.ServiceHealth("x", foreign)),
	} {
		app := newApp()
		lifecycle.Add(app, "grpc", server)
		if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Start: %v; want %q", err, want)
		}
	}
}

func TestHandlerErrors(t *testing.T) {
	for want, opts := range map[string][]grpcserver.Option{"no address": {grpcserver.Address(":0")}, "lifecycle.App": nil} {
		if _, err := grpcserver.Handler(t.Context(), grpc.NewServer(), http.NotFoundHandler(), opts...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Handler: %v; want %q", err, want)
		}
	}
}

func TestStopFromOutsideIsADeath(t *testing.T) {
	srv := grpcserver.NewServer()
	app, h := start(t, grpcserver.New(srv))
	srv.Stop()
	<-app.Stopping().Done()
	if report := h.Stop(); report.Reason != "failure" || report.ExitCode() != 1 {
		t.Errorf("%v", report)
	}
}
