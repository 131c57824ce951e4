// Wsproxy is a reverse proxy that ends the WebSockets it carries at the drain, and lets
// other requests finish. Its backend is the example websocket.
package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() { newApp(&url.URL{Scheme: "http", Host: "127.0.0.1:8080"}).Main() }

func newApp(backend *url.URL) *lifecycle.App {
	app := lifecycle.New()
	proxy := httputil.NewSingleHostReverseProxy(backend)
	tunnels := httpserver.EndAtDrain(proxy)
	srv := &http.Server{Addr: "127.0.0.1:8000", Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			tunnels.ServeHTTP(w, r)
		} else {
			proxy.ServeHTTP(w, r) // Under EndAtDrain it would be cancelled, and get a 502.
		}
	})}
	lifecycle.Add(app, "proxy", httpserver.New(srv))
	return app
}
