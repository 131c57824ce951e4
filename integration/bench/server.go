package main

import (
	"bufio"
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	bare     = "bare"
	lastcall = "lastcall"
	anyPort  = "127.0.0.1:0"
)

// addresses is a server's first line of output.
type addresses struct{ HTTP, GRPC string }

// usage is its answer to each line of input.
type usage struct {
	Mallocs, Bytes uint64
	Goroutines     int
	CPU            time.Duration
}

// rpcOptions leaves otelgrpc with no provider, which is the least that it can cost.
func rpcOptions(otel bool) []grpc.ServerOption {
	if !otel {
		return nil
	}
	return []grpc.ServerOption{grpc.StatsHandler(otelgrpc.NewServerHandler())}
}

func serve(mode string, at addresses, opts []grpc.ServerOption) {
	if mode == bare {
		serveBare(at, opts)
		return
	}
	app, bound := newApp(at, opts...)
	app.Observe(func(_ context.Context, e lifecycle.Event) error {
		if e == (lifecycle.HealthChanged{Healthy: true}) {
			go answer(bound(), func() {
				check(door.To(app).HandOver(func(string) (int, error) { return os.Getppid(), nil }))
			})
		}
		return nil
	})
	app.Main()
}

// newApp also returns a function that gives the addresses once the app has started.
func newApp(at addresses, opts ...grpc.ServerOption) (*lifecycle.App, func() addresses) {
	handlers := service{untilStop: lifecycle.UntilDrain}
	rpc := grpcserver.NewServer(opts...)
	testpb.RegisterTestServiceServer(rpc, handlers)
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)))
	h, g := httpserver.New(newWeb(at.HTTP, handlers)), grpcserver.New(rpc, grpcserver.Address(at.GRPC))
	lifecycle.Add(app, "http", h)
	lifecycle.Add(app, "grpc", g)
	return app, func() addresses { return addresses{h.Addr().String(), g.Addr().String()} }
}

func newWeb(addr string, handler http.Handler) *http.Server {
	web := &http.Server{Addr: addr, Handler: handler, Protocols: new(http.Protocols)}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	return web
}

func serveBare(at addresses, opts []grpc.ServerOption) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	h, err := net.Listen("tcp", at.HTTP)
	check(err)
	g, err := net.Listen("tcp", at.GRPC)
	check(err)
	shutDown := startBare(h, g, opts...)
	go answer(addresses{h.Addr().String(), g.Addr().String()}, func() {})
	<-ctx.Done()
	shutDown()
}

// startBare returns a function that stops the servers by the usual recipe.
func startBare(h, g net.Listener, opts ...grpc.ServerOption) (shutDown func()) {
	streams, endStreams := context.WithCancel(context.Background())
	handlers := service{untilStop: func(context.Context) context.Context { return streams }}
	web, rpc, status := newWeb("", handlers), grpc.NewServer(opts...), grpchealth.NewServer()
	testpb.RegisterTestServiceServer(rpc, handlers)
	healthpb.RegisterHealthServer(rpc, status)
	go func() { _ = web.Serve(h) }()
	go func() { _ = rpc.Serve(g) }()
	return func() {
		status.Shutdown()
		endStreams()
		grace, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		context.AfterFunc(grace, rpc.Stop)
		var wg sync.WaitGroup
		wg.Go(func() { _ = web.Shutdown(grace) })
		wg.Go(rpc.GracefulStop)
		wg.Wait()
	}
}

// answer talks to the parent, and ends the process if that has gone.
func answer(at addresses, handOver func()) {
	out := json.NewEncoder(os.Stdout)
	check(out.Encode(at))
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		switch in.Text() {
		case "exit":
			os.Exit(0)
		case "hand over":
			handOver()
		case "collect":
			for range 3 { // Pools empty, and stacks shrink, a step at a time.
				debug.FreeOSMemory()
			}
		}
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		check(out.Encode(usage{m.Mallocs, m.HeapAlloc + m.StackInuse, runtime.NumGoroutine(), processorTime()}))
	}
	os.Exit(1)
}
