// Http3 serves HTTP/3 with quic-go. It has no net.Listener, so it is a lifecycle.Server of its own.
//
// It needs the files that TLS_CERT and TLS_KEY name.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/quic-go/quic-go/http3"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	cert, err := tls.LoadX509KeyPair(os.Getenv("TLS_CERT"), os.Getenv("TLS_KEY"))
	if err != nil {
		log.Fatal(err)
	}
	work := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("handled")
		if err := demo.Work(r.Context(), r.URL.Query().Get("ms")); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	app := lifecycle.New()
	lifecycle.Add(app, "h3", newServer(demo.Addr("HTTP_ADDR", 8443), &tls.Config{Certificates: []tls.Certificate{cert}}, work))
	app.Main()
}

type server struct {
	http3   http3.Server
	handler http.Handler
	stopped chan error
}

func newServer(addr string, secure *tls.Config, handler http.Handler) *server {
	return &server{http3: http3.Server{Addr: addr, TLSConfig: secure}, handler: handler, stopped: make(chan error, 1)}
}

func (s *server) Start(ctx context.Context) error {
	socket, err := net.ListenPacket("udp", s.http3.Addr)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() }) // The context ends once the part has closed.
	host := lifecycle.HostOf(ctx)
	host.SetAddr(socket.LocalAddr())

	s.http3.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Do makes the request a piece of this part's work, and traffic for the pre-stop delay.
		err := lifecycle.Do(host.Attach(r.Context()), r.Method+" "+r.URL.Path, func(ctx context.Context) error {
			s.handler.ServeHTTP(w, r.WithContext(ctx))
			return host.Cut().Err()
		})
		if err != nil {
			panic(http.ErrAbortHandler) // A request that was refused or cut must not look answered.
		}
	})
	go func() {
		if err := s.http3.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			lifecycle.Fail(ctx, err)
		}
	}()
	return nil
}

// StopAdmitting sends each client a GOAWAY. Shutdown also waits, so it runs beside the drain.
func (s *server) StopAdmitting(ctx context.Context) error {
	go func() { s.stopped <- s.http3.Shutdown(ctx) }()
	return nil
}

func (s *server) Drain(ctx context.Context) error {
	select {
	case err := <-s.stopped:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *server) Cut(context.Context) error { return s.http3.Close() }
