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
	sockets, err := systemd.Listeners("web")
	if err != nil {
		log.Fatal(err)
	}
	app := lifecycle.New()
	systemd.Attach(app)
	// Outside systemd there is no such socket, and the server binds its address.
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:0"}, httpserver.Listener(sockets["web"])))

	if err := app.Start(context.Background()); err != nil { // A program calls app.Main.
		log.Fatal(err)
	}
	defer app.Shutdown()
	fmt.Println("sockets from systemd:", len(sockets))
	fmt.Println("web is", app.Snapshot().Parts[0].State)
	// Output:
	// sockets from systemd: 0
	// web is up
}
