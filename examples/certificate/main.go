// Certificate serves HTTPS, and reads its certificate again on SIGHUP.
//
//	certificate cert.pem key.pem
package main

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: certificate cert.pem key.pem")
	}
	newApp(os.Args[1], os.Args[2]).Main()
}

func newApp(certFile, keyFile string) *lifecycle.App {
	app := lifecycle.New()
	var current atomic.Pointer[tls.Certificate]
	load := func(context.Context) error {
		cert, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err == nil { // A failed reload keeps the old one.
			current.Store(&cert)
		}
		return err
	}
	app.OnReload("certificate", load)

	lifecycle.Add(app, "web", httpserver.Build(func(ctx context.Context) (*http.Server, error) {
		secure := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }}
		return &http.Server{Addr: "127.0.0.1:8443", Handler: http.HandlerFunc(hello), TLSConfig: secure}, load(ctx)
	}))
	return app
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello\n") }
