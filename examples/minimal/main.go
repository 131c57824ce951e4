// Minimal gives a whole shutdown to servers and a pool that a program already has.
package main

import (
	"database/sql"
	"fmt"
	"log"
	"net/http"

	"google.golang.org/grpc"
	_ "modernc.org/sqlite"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	rpc := grpcserver.NewServer() // It stands in for grpc.NewServer.
	newApp(db, &http.Server{Addr: "127.0.0.1:8080", Handler: clock(db)}, rpc).Main()
}

func newApp(db *sql.DB, web *http.Server, rpc *grpc.Server) *lifecycle.App {
	app := lifecycle.New()
	lifecycle.Add(app, "web", httpserver.New(web))
	lifecycle.Add(app, "grpc", grpcserver.New(rpc, grpcserver.Address("127.0.0.1:9090")))
	lifecycle.Add(app, "admin", httpserver.New(&http.Server{Addr: "127.0.0.1:8081", Handler: health.Probes(app)}))
	lifecycle.Defer(app, "db", db.Close)
	return app
}

func clock(db *sql.DB) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var now string
		if err := db.QueryRowContext(r.Context(), "SELECT datetime()").Scan(&now); err != nil {
			http.Error(w, "the database is unavailable", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, now)
	})
}
