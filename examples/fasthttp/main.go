// Fasthttp runs a fasthttp server through package netserver.
//
//	curl 'http://127.0.0.1:8080/?word=tea'
package main

import (
	"context"

	"github.com/valyala/fasthttp"

	"github.com/lastcall/lastcall/examples/internal/demo"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

func main() { newApp().Main() }

func newApp() *lifecycle.App {
	app := lifecycle.New()
	db := lifecycle.Open(app, "db", demo.Open, demo.Close)
	srv := &fasthttp.Server{Handler: func(r *fasthttp.RequestCtx) {
		err := netserver.Handle(r.Conn(), string(r.Method()), string(r.Path()), func(ctx context.Context) {
			query(ctx, db.Get(ctx), r)
		})
		if err != nil {
			r.Error("shutting down", fasthttp.StatusServiceUnavailable) // Not an empty 200.
		}
		if app.Stopping().Err() != nil {
			r.SetConnectionClose() // Or a busy client would hold the drain until the deadline.
		}
	}}
	// Its Shutdown is never called, since that closes idle connections at once.
	lifecycle.Add(app, "web", netserver.New(srv.Serve, netserver.Address("127.0.0.1:8080")), lifecycle.After(db))
	return app
}

func query(ctx context.Context, db *demo.Pool, r *fasthttp.RequestCtx) {
	answer, err := db.Query(ctx, string(r.FormValue("word")))
	if err != nil {
		r.Error(err.Error(), fasthttp.StatusServiceUnavailable)
		return
	}
	r.SetBodyString(answer)
}
