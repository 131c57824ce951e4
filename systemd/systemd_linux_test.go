package systemd_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
	"github.com/lastcall/lastcall/systemd"
)

func TestMain(m *testing.M) {
	if os.Getenv("LISTEN_FDS") != "" { // This is the child of TestListeners.
		_ = os.Setenv("LISTEN_PID", fmt.Sprint(os.Getpid()))
		listeners, err := systemd.Listeners()
		for name, l := range listeners {
			fmt.Println(name, l.Addr())
		}
		fmt.Println(err)
		return
	}
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newApp() *lifecycle.App { return lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler))) }

func TestNotifications(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notify")
	socket, err := net.ListenPacket("unixgram", path)
	must(t, err)
	defer socket.Close()
	must(t, socket.SetDeadline(time.Now().Add(30*time.Second)))
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "100000")
	var heard string
	await := func(want string) {
		t.Helper()
		for buf := make([]byte, 4096); ; {
			n, _, err := socket.ReadFrom(buf)
			must(t, err)
			if heard += string(buf[:n]) + "\n"; strings.Contains(string(buf[:n]), want) {
				return
			}
		}
	}

	app := newApp()
	nothing := func(context.Context) error { return nil }
	db, cache := app.OnClose("db", nothing), app.OnClose("cache", nothing, lifecycle.Optional())
	systemd.Attach(app)
	h := lifecycletest.New(t, app)
	h.HoldAt(lifecycle.PhaseStartup)
	await("STATUS=starting")
	if await("WATCHDOG=1"); strings.Contains(heard, "READY") {
		t.Errorf("READY before the app was: %q", heard)
	}
	h.AwaitReady()
	await("READY=1")
	cache.SetHealth(errors.New("down"))
	await("STATUS=degraded: cache")
	db.SetHealth(errors.New("down"))
	await("STATUS=not ready: db, cache")
	h.HoldAt(lifecycle.PhasePreStop)
	await("STOPPING=1")
	await("WATCHDOG=1")
	h.Stop()
	await("STATUS=stopped cleanly")
}

func TestBadWatchdogIsRefused(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "soon")
	app := newApp()
	systemd.Attach(app)
	if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "WATCHDOG_USEC") {
		t.Errorf("Start: %v", err)
	}
}

func TestListeners(t *testing.T) {
	if listeners, err := systemd.Listeners(); len(listeners) > 0 || err != nil {
		t.Errorf("outside systemd: %v, %v", listeners, err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	socket, err := l.(*net.TCPListener).File()
	must(t, err)
	notSocket, err := os.Open(os.DevNull)
	must(t, err)
	defer func() { _, _ = socket.Close(), notSocket.Close() }()

	for _, test := range []struct {
		names  string
		second *os.File
		want   string
	}{{"a:b", socket, "b " + l.Addr().String()}, {"a:a", socket, `several sockets named "a"`}, {"a:b", notSocket, `socket "b" from systemd`}} {
		child := exec.CommandContext(t.Context(), os.Args[0], os.Args[1:]...)
		child.Env = append(os.Environ(), "LISTEN_FDS=2", "LISTEN_FDNAMES="+test.names)
		child.ExtraFiles = []*os.File{socket, test.second}
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), test.want) {
			t.Errorf("%s: %v, %s; want %q", test.names, err, out, test.want)
		}
	}
}
