package systemd_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/systemd"
)

func Example() {
	sockets, err := systemd.Listeners()
	if err != nil {
		log.Fatal(err)
	}
	app := lifecycle.New()
	systemd.Attach(app)
	// Outside systemd there is no such socket, and the server binds its address.
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:0"}, httpserver.Listener(sockets["web"])))

	fmt.Println(app.Start(context.Background()), app.Shutdown().Err())
	// Output: <nil> <nil>
}
