// Websocket runs an echo server whose clients get close code 1001 at the drain.
package main

import (
	"context"
	"net/http"

	"github.com/coder/websocket"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() { newApp().Main() }

func newApp() *lifecycle.App {
	app := lifecycle.New()
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:8080", Handler: http.HandlerFunc(echo)}))
	return app
}

func echo(w http.ResponseWriter, r *http.Request) {
	c, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer func() { _ = c.CloseNow() }()

	// Cancelling Read's context would drop the connection with no close frame.
	context.AfterFunc(lifecycle.UntilDrain(r.Context()), func() { _ = c.Close(websocket.StatusGoingAway, "restarting") })

	for {
		kind, message, err := c.Read(r.Context())
		if err != nil || c.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}
