// Shop takes orders over HTTP, sends them to NATS through an outbox, consumes them again, and
// lists itself in Consul. Its API goes on answering while either of those is away.
//
//	nats-server -js & consul agent -dev &
//	curl -d tea http://127.0.0.1:8080/orders
package main

import (
	"context"
	"net/http"
	"time"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	app := lifecycle.New()
	nats, orders := broker(demo.Addr("NATS_ADDR", 4222)), newOutbox()

	app.Worker("consumer", nats.consume, lifecycle.RestartForever(), lifecycle.ReportsReady(), lifecycle.Optional())
	sender := app.Worker("outbox", func(ctx context.Context) error { return orders.send(ctx, nats) },
		lifecycle.RestartForever(), lifecycle.Optional())

	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", orders.accept)
	mux.Handle("GET /", health.Probes(app))
	api := lifecycle.Add(app, "api", httpserver.New(&http.Server{Addr: demo.Addr("HTTP_ADDR", 8080), Handler: mux}),
		lifecycle.StopBefore(sender))

	consul := registry(demo.Addr("CONSUL_ADDR", 8500))
	app.Announce("consul",
		func(ctx context.Context) error { return consul.register(ctx, api.Get(ctx).Addr()) },
		func(ctx context.Context) error { return consul.withdraw(ctx, api.Get(ctx).Addr()) },
		lifecycle.After(api), lifecycle.Retry(), lifecycle.Reannounce(5*time.Second))
	app.Main()
}
