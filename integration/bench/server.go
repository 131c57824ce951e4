package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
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
}

func serve(mode string) {
	web := &http.Server{Addr: anyPort, Handler: http.HandlerFunc(work), Protocols: new(http.Protocols)}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	if mode == bare {
		serveBare(web)
		return
	}
	tracker := new(grpcserver.Tracker)
	rpc := tracker.NewServer()
	testpb.RegisterTestServiceServer(rpc, service{})
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)))
	h, g := httpserver.New(web), grpcserver.New(rpc, tracker, grpcserver.Address(anyPort))
	lifecycle.Add(app, "http", h)
	lifecycle.Add(app, "grpc", g)
	app.Observe(func(_ context.Context, e lifecycle.Event) error {
		if e == (lifecycle.HealthChanged{Healthy: true}) {
			go answer(h.Addr(), g.Addr())
		}
		return nil
	})
	app.Main()
}

// serveBare is the usual recipe.
func serveBare(web *http.Server) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	rpc, status := grpc.NewServer(), grpchealth.NewServer()
	testpb.RegisterTestServiceServer(rpc, service{})
	healthpb.RegisterHealthServer(rpc, status)
	h, err := net.Listen("tcp", anyPort)
	check(err)
	g, err := net.Listen("tcp", anyPort)
	check(err)
	go func() { _ = web.Serve(h) }()
	go func() { _ = rpc.Serve(g) }()
	go answer(h.Addr(), g.Addr())

	<-ctx.Done()
	status.Shutdown()
	grace, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	context.AfterFunc(grace, rpc.Stop)
	var wg sync.WaitGroup
	wg.Go(func() { _ = web.Shutdown(grace) })
	wg.Go(rpc.GracefulStop)
	wg.Wait()
}

// answer talks to the parent, and ends the process if that has gone.
func answer(web, rpc net.Addr) {
	out := json.NewEncoder(os.Stdout)
	check(out.Encode(addresses{web.String(), rpc.String()}))
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		if in.Text() == "collect" {
			for range 3 { // Pools empty, and stacks shrink, a step at a time.
				runtime.GC()
			}
		}
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		check(out.Encode(usage{m.Mallocs, m.HeapAlloc + m.StackInuse, runtime.NumGoroutine()}))
	}
	os.Exit(1)
}

// work sleeps for the duration that is its path, if it has one.
func work(w http.ResponseWriter, r *http.Request) {
	if len(r.URL.Path) > 1 {
		d, _ := time.ParseDuration(r.URL.Path[1:])
		time.Sleep(d)
	}
	_, _ = io.WriteString(w, "ok")
}

type service struct {
	testpb.UnimplementedTestServiceServer
}

func (service) UnaryCall(_ context.Context, req *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	time.Sleep(time.Duration(req.GetResponseSize()) * time.Millisecond)
	return &testpb.SimpleResponse{}, nil
}
