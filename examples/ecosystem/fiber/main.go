// Fiber serves a Fiber application, which is built on fasthttp and so is no http.Handler.
//
//	curl 'http://127.0.0.1:8080/work?ms=3000'
package main

import (
	"context"
	"net"

	"github.com/gofiber/fiber/v3"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

func main() {
	app := lifecycle.New()
	web := fiber.New()
	web.Use(drained(app))
	web.All("/work", func(c fiber.Ctx) error {
		if err := demo.Work(c.Context(), c.Query("ms")); err != nil {
			return err
		}
		return c.SendString("done\n")
	})

	// Fiber's Shutdown is never called, since that closes idle connections at once.
	serve := func(l net.Listener) error { return web.Listener(l, fiber.ListenConfig{DisableStartupMessage: true}) }
	lifecycle.Add(app, "web", netserver.New(serve, netserver.Address(demo.Addr("HTTP_ADDR", 8080))))
	app.Main()
}

// drained must be the first middleware. It shows each request to the drain, and tells clients
// to leave once the app is stopping.
func drained(app *lifecycle.App) fiber.Handler {
	return func(c fiber.Ctx) (err error) {
		// The method and path are copied, since Fiber uses their memory again.
		request := c.RequestCtx()
		refusal := netserver.Handle(request.Conn(), string(request.Method()), string(request.Path()), func(ctx context.Context) {
			c.SetContext(ctx)
			err = c.Next()
		})
		if app.Stopping().Err() != nil {
			request.SetConnectionClose()
		}
		if refusal != nil {
			return fiber.ErrServiceUnavailable
		}
		return err
	}
}
