// Fx runs the servers inside an fx application, which owns the signals and the exit.
//
//	curl -d tea http://127.0.0.1:8080/
package main

import (
	"context"
	"io"
	"net/http"

	"go.uber.org/fx"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() { fx.New(module(lifecycle.New(lifecycle.FromEnv()))).Run() }

func module(app *lifecycle.App) fx.Option {
	return fx.Options(
		fx.Supply(app),
		fx.StopTimeout(app.MaxShutdown()+fx.DefaultTimeout), // The run, and fx's own hooks after it.
		fx.Provide(newServer),
		fx.Invoke(addServers),
		fx.Invoke(runApp), // Last, so that it stops before the hooks that close pools.
	)
}

func newServer() *http.Server {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(io.LimitReader(r.Body, 1<<10))
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = w.Write(body)
	})
	return &http.Server{Addr: "127.0.0.1:8080", Handler: echo}
}

func addServers(app *lifecycle.App, srv *http.Server) { lifecycle.Add(app, "web", httpserver.New(srv)) }

func runApp(app *lifecycle.App, hooks fx.Lifecycle, shutdowner fx.Shutdowner) {
	// A server that dies begins the run by itself, and fx must hear of that.
	forget := context.AfterFunc(app.Stopping(), func() { _ = shutdowner.Shutdown() })
	hooks.Append(fx.Hook{
		OnStart: app.Start,
		OnStop: func(context.Context) error {
			forget()
			return app.Shutdown().Err()
		},
	})
}
