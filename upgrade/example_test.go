package upgrade_test

import (
	"fmt"
	"net/http"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/upgrade"
)

// To upgrade this service, move the new binary over the old one and run
//
//	kill -USR2 $(cat /run/shop/shop.pid)
func ExampleAttach() {
	app := lifecycle.New(lifecycle.FromEnv())
	upgrade.Attach(app, upgrade.PIDFile("/run/shop/shop.pid"))
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: ":8080", Handler: http.FileServer(http.Dir("public"))}))
	app.Main()
}

// A deploy script that posts to the admin socket learns whether the upgrade worked, and why not.
func ExampleUpgrader_Upgrade() {
	app := lifecycle.New()
	upgrader := upgrade.Attach(app)

	admin := http.NewServeMux()
	admin.HandleFunc("POST /upgrade", func(w http.ResponseWriter, r *http.Request) {
		if err := upgrader.Upgrade(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_, _ = fmt.Fprintln(w, "upgraded")
	})
	lifecycle.Add(app, "admin", httpserver.New(&http.Server{Addr: "unix:/run/shop/admin.sock", Handler: admin}))
	app.Main()
}
