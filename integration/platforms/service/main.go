// Service has the README's three ports and no settings. Unlike the README's program it speaks
// HTTP/2 too, and its calls take a given time. With MAX_CONNECTION_AGE, its connections retire.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/keepalive"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

type service struct {
	testpb.UnimplementedTestServiceServer
}

func (service) UnaryCall(_ context.Context, req *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	time.Sleep(time.Duration(req.GetResponseSize()) * time.Millisecond)
	return new(testpb.SimpleResponse), nil
}

func work(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	ms, _ := strconv.Atoi(r.URL.Query().Get("ms"))
	time.Sleep(time.Duration(ms) * time.Millisecond)
}

func main() { lifecycle.Main(wire) }

func wire(_ context.Context, app *lifecycle.App) error {
	var webOptions []httpserver.Option
	var rpcOptions []grpc.ServerOption
	if text := os.Getenv("MAX_CONNECTION_AGE"); text != "" {
		age, err := time.ParseDuration(text)
		if err != nil {
			return fmt.Errorf("MAX_CONNECTION_AGE: %w", err)
		}
		webOptions = append(webOptions, httpserver.MaxConnectionAge(age))
		rpcOptions = append(rpcOptions, grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: age}))
	}
	rpc := grpcserver.NewServer(rpcOptions...)
	testpb.RegisterTestServiceServer(rpc, service{})
	web := &http.Server{Addr: ":8080", Handler: http.HandlerFunc(work), Protocols: new(http.Protocols)}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)

	lifecycle.Add(app, "grpc", grpcserver.New(rpc, grpcserver.Address(":9090")))
	lifecycle.Add(app, "public", httpserver.New(web, webOptions...))
	lifecycle.Add(app, "admin", httpserver.New(&http.Server{Addr: ":8081", Handler: health.Probes(app)}), lifecycle.StopLast())
	return nil
}
