package upgrade_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/systemd"
	"github.com/lastcall/lastcall/upgrade"
)

// A release is a copy of the test binary, with this description in its last bytes.
type release struct {
	Name    string
	Fault   string // how it goes wrong
	Extra   string // the address of a further server, if any
	Timeout time.Duration

	ExtraName string // the further server's name, if it is not "extra"
	Optional  bool   // the further server is optional
	Late      bool   // and starts only once the file NAME.late exists
	UDP       string // an address for a worker to bind
	ReusePort bool
	Path, Dir string // for those options
	Systemd   string // "first" or "last": when to call systemd.Attach
}

const (
	releaseSize = 512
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
	binary, err := os.Open("/proc/self/exe")
	if err == nil {
		_, err = binary.Seek(-releaseSize, io.SeekEnd)
	}
	err = cmp.Or(err, json.NewDecoder(binary).Decode(&r), binary.Close())
	if err != nil {
		log.Fatal(err)
	}
	return r
}

// file returns a path in the site's directory, where the service notes what happens.
func file(name string) string { return filepath.Join(os.Getenv(asService), name) }

func (r release) note(event string) error {
	return os.WriteFile(file(r.Name+"."+event), fmt.Append(nil, os.Getpid()), 0o600)
}

func (r release) serve() {
	r.beforeAttach()
	app := lifecycle.New(lifecycle.GracePeriod(2*time.Second), lifecycle.FromEnv())
	if r.Systemd == "first" {
		systemd.Attach(app)
	}
	upgrader := upgrade.Attach(app, upgrade.PIDFile(" "+file("pid")+" "), upgrade.Timeout(cmp.Or(r.Timeout, time.Minute)),
		upgrade.Path(r.Path), upgrade.Dir(r.Dir))
	if r.Systemd == "last" {
		systemd.Attach(app)
	}
	if r.Fault == "changes directory" {
		door.To(app).Refuse(os.Chdir(os.Getenv(asService)))
	}
	web := httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: r.routes(app, upgrader)})
	bound := lifecycle.Add(app, "web", web)
	lifecycle.Add(app, "admin", httpserver.New(&http.Server{Addr: "unix:" + file("admin.sock"), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, web.Addr())
	})}))
	if r.Extra != "" {
		r.addExtra(app, r.routes(app, upgrader))
	}
	if r.UDP != "" {
		lifecycle.Open(app, "statsd", r.listenUDP, func(_ context.Context, c net.PacketConn) error { return c.Close() })
	}
	lifecycle.Open(app, "db", func(ctx context.Context) (int, error) { return 0, cmp.Or(r.note("starting"), r.openDB(ctx)) }, nil, lifecycle.After(bound))
	app.OnReload("config", func(context.Context) error { return r.note("reloaded") })
	app.Announce("registry", r.register, func(context.Context) error {
		_ = os.Remove(file("entry")) // The other process may have withdrawn it.
		return r.note("withdrawn")
	})
	app.Main()
}

func (r release) beforeAttach() {
	_ = r.note("launched") // The test waits for it in vain otherwise.
	switch r.Fault {
	case "crash":
		os.Exit(7)
	case "no Attach":
		time.Sleep(time.Minute)
	case "held":
		for !exists(file("attach")) {
			time.Sleep(5 * time.Millisecond)
		}
	case "relayed":
		divertChannel()
	}
}

func (r release) addExtra(app *lifecycle.App, routes http.Handler) {
	var opts []lifecycle.PartOption
	if r.Optional {
		opts = append(opts, lifecycle.Optional())
	}
	if r.Late {
		opts = append(opts, lifecycle.After(lifecycle.Open(app, "gate", func(context.Context) (int, error) {
			if !exists(file(r.Name + ".late")) {
				return 0, errors.New("not yet")
			}
			return 0, r.note("gate")
		}, nil, lifecycle.Optional(), lifecycle.Retry())))
	}
	lifecycle.Add(app, cmp.Or(r.ExtraName, "extra"), httpserver.New(&http.Server{Addr: r.Extra, Handler: routes}), opts...)
}

// listenUDP is as the manual has it.
func (r release) listenUDP(ctx context.Context) (net.PacketConn, error) {
	var binder net.ListenConfig
	if r.ReusePort {
		binder.Control = func(_, _ string, c syscall.RawConn) error {
			var err error
			controlErr := c.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
			return errors.Join(controlErr, err)
		}
	}
	return binder.ListenPacket(ctx, "udp", r.UDP)
}

func (r release) register(ctx context.Context) error {
	if r.Fault == "cannot register" {
		return errors.New("the registry refuses")
	}
	err := os.WriteFile(file("entry"), []byte(r.Name), 0o600)
	if r.Fault == "registers slowly" {
		_ = r.note("registering") // The test waits for it in vain otherwise.
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

func (r release) openDB(ctx context.Context) error {
	if r.Fault == "bad password" {
		return errors.New("bad password")
	}
	for r.Fault == "slow" && !exists(file("db.up")) && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}

func (r release) routes(app *lifecycle.App, upgrader *upgrade.Upgrader) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/readyz", health.Probes(app))
	mux.HandleFunc("/name", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, r.Name) })
	mux.HandleFunc("/upgrade", func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, upgrader.Upgrade(r.Context())) })
	mux.HandleFunc("/dir", func(w http.ResponseWriter, _ *http.Request) {
		dir, _ := syscall.Getwd()
		_, _ = fmt.Fprint(w, dir)
	})
	mux.HandleFunc("/slow", func(w http.ResponseWriter, req *http.Request) {
		_ = r.note("busy") // The test waits for it in vain otherwise.
		d, _ := time.ParseDuration(req.URL.RawQuery)
		select {
		case <-time.After(d):
			_, _ = fmt.Fprint(w, r.Name)
		case <-req.Context().Done():
		}
	})
	mux.Handle("/events", httpserver.EndAtDrain(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Context().Err() == nil {
			_, _ = fmt.Fprint(w, r.Name)
		}
	})))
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
