package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

// TestMain lets the test binary be the command, and each of the servers that it checks.
func TestMain(m *testing.M) {
	switch args := os.Args[1:]; {
	case len(args) > 0 && args[0] == "check":
		main()
	case len(args) == 4 && args[0] == "serve":
		fmt.Println("serving as process", os.Getpid())
		s := &server{trait: args[1], web: args[2], rpc: args[3]}
		if trait, ok := strings.CutPrefix(s.trait, "lastcall"); ok {
			s.trait = strings.TrimPrefix(trait, ", ")
			s.serveWithLastcall()
		} else {
			s.serveBare()
		}
		if strings.HasSuffix(s.trait, "raises the signal") {
			signal.Reset()
			_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
			time.Sleep(time.Hour)
		}
		syscall.Exit(0) // The race detector would wait a second first.
	default:
		m.Run()
	}
}

// pastLag is when a server that waits begins to stop. It is well after the tests' lag.
const pastLag = 1500 * time.Millisecond

// A server is a small program with one trait. It waits for pastLag after the signal if the trait begins with "waits".
type server struct {
	trait, web, rpc string
	delay           time.Duration
	stopping        context.Context
	hanging         atomic.Int64
}

func (s *server) prepare() *http.Server {
	if trait, ok := strings.CutPrefix(s.trait, "waits"); ok {
		s.trait, s.delay = strings.TrimPrefix(trait, ", "), pastLag
	}
	srv := &http.Server{Addr: s.web, Protocols: new(http.Protocols)}
	srv.Protocols.SetHTTP1(true)
	srv.Protocols.SetHTTP2(true)
	srv.Protocols.SetUnencryptedHTTP2(true)
	if file, ok := strings.CutPrefix(s.trait, "TLS "); ok {
		pair, err := tls.LoadX509KeyPair(file, file)
		if err != nil {
			log.Fatal(err)
		}
		srv.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
		srv.TLSConfig.ClientCAs.AddCert(pair.Leaf)
	}
	return srv
}

// serveWithLastcall drains properly, apart from the trait.
func (s *server) serveWithLastcall() {
	srv := s.prepare()
	app := lifecycle.New(lifecycle.PreStopDelay(s.delay))
	s.stopping = app.Stopping()
	mux := s.routes()
	mux.Handle("/readyz", health.Probes(app))
	srv.Handler = mux
	lifecycle.Add(app, "web", httpserver.New(srv))
	calls := grpcserver.NewServer()
	s.register(calls)
	lifecycle.Add(app, "rpc", grpcserver.New(calls, grpcserver.Address(s.rpc)))
	if s.trait == "child" {
		_ = exec.Command("sleep", "60").Start()
	}
	report := app.Run(context.Background())
	switch {
	case report.ExitCode() != 0 || s.trait == "exit code":
		syscall.Exit(3)
	case s.trait == "exit 143":
		syscall.Exit(143)
	}
}

// A stallingListener leaves connections in the kernel's queue once stopping has ended.
type stallingListener struct {
	net.Listener
	stopping context.Context
}

func (l stallingListener) Accept() (net.Conn, error) {
	if l.stopping.Err() != nil {
		time.Sleep(time.Hour)
	}
	return l.Listener.Accept()
}

func (s *server) listen(addr string) net.Listener {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		log.Fatal(err)
	}
	if s.trait == "stops accepting" {
		return stallingListener{l, s.stopping}
	}
	return l
}

// serveBare stops as programs do without the library.
func (s *server) serveBare() {
	srv := s.prepare()
	s.stopping = context.Background()
	restore := func() {}
	if s.trait != "no handler" {
		s.stopping, restore = signal.NotifyContext(s.stopping, syscall.SIGTERM)
	}
	srv.Handler = s.routes()
	var open atomic.Int64
	srv.ConnState = func(_ net.Conn, state http.ConnState) {
		open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	calls := grpc.NewServer(grpc.UnaryInterceptor(s.intercept))
	s.register(calls)
	status := grpchealth.NewServer()
	if s.trait != "no health" {
		healthpb.RegisterHealthServer(calls, status)
	}
	web := s.listen(s.web)
	go func() { _ = srv.Serve(web) }()
	go func() { _ = calls.Serve(s.listen(s.rpc)) }()

	<-s.stopping.Done()
	if s.trait != "health stays" {
		status.Shutdown()
	}
	time.Sleep(s.delay)
	switch s.trait {
	case "hangs":
		restore() // A second signal ends it, as in many programs.
		time.Sleep(time.Hour)
	case "exits over handlers": // A request that came at the last moment would be another fault.
		for s.hanging.Swap(0) > 0 {
			time.Sleep(pastLag)
		}
	case "needs every connection closed":
		_ = web.Close()
		for open.Load() > 0 {
			time.Sleep(10 * time.Millisecond)
		}
	case "Shutdown", "Shutdown, raises the signal":
		_ = srv.Shutdown(context.Background())
		if s.trait != "Shutdown" {
			time.Sleep(windDown)
		}
	case "GracefulStop", "health stays":
		calls.GracefulStop()
	}
}

// windDown is the time that a runtime takes to wind down. It is too short to pass for a drain by itself.
const windDown = 200 * time.Millisecond
