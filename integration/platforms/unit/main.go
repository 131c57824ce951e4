// Unit is the service of docs/systemd.md and docs/upgrade.md. Files in /etc/lab make it misbehave. They are
// files, not variables, because a successor inherits the old environment.
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/systemd"
	"github.com/lastcall/lastcall/upgrade"
)

func main() {
	app := lifecycle.New(lifecycle.FromEnv())
	upgrade.Attach(app, upgrade.PIDFile(os.Getenv("PID_FILE")))
	sockets, err := systemd.Listeners(strings.Fields(cmp.Or(os.Getenv("SOCKETS"), "web admin"))...)
	if err != nil {
		log.Fatal(err)
	}
	systemd.Attach(app)

	db := lifecycle.Open(app, "db",
		func(ctx context.Context) (int, error) { return 0, fault(ctx, "open") },
		func(ctx context.Context, _ int) error { return fault(ctx, "close") })
	app.Check("ping", func(ctx context.Context) error { return fault(ctx, "ping") }, lifecycle.After(db))
	app.Check("alive", func(ctx context.Context) error { return fault(ctx, "alive") }, lifecycle.Liveness())
	app.OnReload("config", func(ctx context.Context) error { return fault(ctx, "reload") })

	web := &http.Server{Addr: ":8080", Handler: routes()}
	admin := &http.Server{Addr: "127.0.0.1:8081", Handler: health.Probes(app)}
	lifecycle.Add(app, "web", httpserver.New(web, httpserver.Listener(sockets["web"])), lifecycle.After(db))
	lifecycle.Add(app, "admin", httpserver.New(admin, httpserver.Listener(sockets["admin"])))
	app.Main()
}

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		ms, _ := strconv.Atoi(r.URL.Query().Get("ms"))
		if sleep(r.Context(), time.Duration(ms)*time.Millisecond) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("/env", func(w http.ResponseWriter, r *http.Request) {
		env := exec.CommandContext(r.Context(), "env")
		env.Stdout = w
		if err := env.Run(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	return mux
}

// fault waits if /etc/lab/name holds a duration, and fails if it holds other text.
func fault(ctx context.Context, name string) error {
	data, _ := os.ReadFile("/etc/lab/" + name)
	text := strings.TrimSpace(string(data))
	if text == "" {
		return nil
	}
	if d, err := time.ParseDuration(text); err == nil {
		return sleep(ctx, d)
	}
	return errors.New(text)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
