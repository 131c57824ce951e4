// Gozero serves the routes and middleware of a go-zero REST server.
//
//	curl 'http://127.0.0.1:8080/work?ms=8000'
package main

import (
	"context"
	"net/http"
	"time"

	"github.com/zeromicro/go-zero/core/conf"
	"github.com/zeromicro/go-zero/core/proc"
	"github.com/zeromicro/go-zero/rest"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	app := lifecycle.New()
	lifecycle.Add(app, "web", httpserver.Build(func(context.Context) (*http.Server, error) {
		handler, err := routes()
		// Go-zero repeats a signal after 5.5 s. The app ignores that for SIGTERM, but a second Ctrl-C
		// hurries it. Making go-zero's server resets this time.
		proc.SetTimeToForceQuit(app.MaxShutdown() + time.Second)
		return &http.Server{Addr: demo.Addr("HTTP_ADDR", 8080), Handler: handler}, err
	}))
	app.Main()
}

func routes() (http.Handler, error) {
	var config rest.RestConf
	if err := conf.LoadFromJsonBytes([]byte(`{"Name": "shop", "Port": 0, "Timeout": 30000, "CpuThreshold": 0, "Log": {"Level": "error"}}`), &config); err != nil {
		return nil, err
	}
	server, err := rest.NewServer(config)
	if err != nil {
		return nil, err
	}
	// Go-zero runs a handler that has a timeout on a goroutine of its own, which Track shows to the drain.
	server.Use(rest.ToMiddleware(httpserver.Track))
	server.AddRoute(rest.Route{Method: http.MethodPost, Path: "/work", Handler: work})
	server.AddRoute(rest.Route{Method: http.MethodGet, Path: "/work", Handler: work})

	// This gives the routes without go-zero's own listener and shutdown.
	handler, err := rest.NewServerless(server)
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(handler.Serve), nil
}

func work(w http.ResponseWriter, r *http.Request) {
	if err := demo.Work(r.Context(), r.URL.Query().Get("ms")); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
