package upgrade_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/upgrade"
)

// A release is a copy of the test binary, with this description in its last bytes.
type release struct {
	Name    string
	Fault   string // how it goes wrong
	Extra   string // the address of a further server, if any
	Timeout time.Duration
}

const (
	releaseSize = 256
	asService   = "UPGRADE_TEST_SERVICE" // It holds the site's directory.
)

func TestMain(m *testing.M) {
	if os.Getenv(asService) != "" {
		ownRelease().serve()
	}
	// Successors become this process's children as their predecessors exit, so their exits can be seen.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m)
}

func ownRelease() (r release) {
	binary, err := os.ReadFile("/proc/self/exe")
	if err = cmp.Or(err, json.Unmarshal(binary[len(binary)-releaseSize:], &r)); err != nil {
		log.Fatal(err)
	}
	return r
}

// serve runs in the test's directory, and notes what happens in files there.
func (r release) serve() {
	note := func(event string) error { return os.WriteFile(r.Name+"."+event, fmt.Append(nil, os.Getpid()), 0o600) }
	switch r.Fault {
	case "crash":
		os.Exit(7)
	case "no Attach":
		time.Sleep(time.Minute)
	}
	app := lifecycle.New(lifecycle.GracePeriod(2 * time.Second))
	upgrader := upgrade.Attach(app, upgrade.PIDFile(" pid "), upgrade.Timeout(cmp.Or(r.Timeout, time.Minute)))
	if r.Fault == "changes directory" {
		app.Refuse(os.Chdir(os.Getenv(asService)))
	}
	web := httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: r.routes(app, upgrader)})
	bound := lifecycle.Add(app, "web", web)
	lifecycle.Add(app, "admin", httpserver.New(&http.Server{Addr: "unix:admin.sock", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, web.Addr())
	})}))
	if r.Extra != "" {
		lifecycle.Add(app, "extra", httpserver.New(&http.Server{Addr: r.Extra, Handler: r.routes(app, upgrader)}))
	}
	lifecycle.Open(app, "db", func(ctx context.Context) (int, error) { return 0, cmp.Or(note("starting"), r.openDB(ctx)) }, nil, lifecycle.After(bound))
	app.Announce("registry", func(context.Context) error { return nil }, func(context.Context) error { return note("withdrawn") })
	app.Main()
}

func (r release) openDB(ctx context.Context) error {
	if r.Fault == "bad password" {
		return errors.New("bad password")
	}
	for r.Fault == "slow" && !exists("db.up") && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}

func (r release) routes(app *lifecycle.App, upgrader *upgrade.Upgrader) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/readyz", health.Probes(app))
	mux.HandleFunc("/name", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, r.Name) })
	mux.HandleFunc("/upgrade", func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, upgrader.Upgrade(r.Context())) })
	mux.HandleFunc("/child", func(w http.ResponseWriter, _ *http.Request) {
		child := exec.Command("sh", "-c", "ls -l /proc/self/fd; env")
		child.Stdout = w
		_ = child.Run()
	})
	return mux
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
