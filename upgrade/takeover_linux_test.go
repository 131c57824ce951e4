package upgrade

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// A pipe has no buffer, so the stop comes while the successor is in the middle of saying "serving".
func TestStopInTheMiddleOfTheTakeoverServesTheQueue(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	passed, err := duplicate(l)
	testkit.Must(t, err)
	fd, err := syscall.Dup(int(passed.Fd()))
	testkit.Must(t, errors.Join(err, passed.Close(), l.Close()))
	queued, err := net.Dial("tcp", l.Addr().String())
	testkit.Must(t, err)
	defer queued.Close()
	_, err = io.WriteString(queued, "GET / HTTP/1.0\r\n\r\n")
	testkit.Must(t, errors.Join(err, queued.SetDeadline(time.Now().Add(time.Minute))))

	app, pid := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler))), filepath.Join(t.TempDir(), "pid")
	ours, theirs := net.Pipe()
	old := newChannel(ours)
	u := Attach(app, PIDFile(pid))
	successor := &takeover{channel: newChannel(theirs), permitted: make(chan struct{})}
	successor.offer.Sockets = []socketRecord{{Name: "web", Owned: true, FDs: []int{fd}}}
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Handler: http.NotFoundHandler()}))
	go func() {
		successor.attach(u)
		_ = app.Start(t.Context()) // The stop may come before it returns.
	}()

	for m := (message{}); m.Type != typeReady; {
		m, err = old.receive()
		testkit.Must(t, err)
	}
	testkit.Must(t, old.send(message{Type: typeGo}))
	for limit := time.Now().Add(time.Minute); time.Now().Before(limit); time.Sleep(time.Millisecond) {
		if _, err := os.Stat(pid); err == nil {
			break
		}
	}
	app.Stop(nil)
	go func() { _, _ = io.Copy(io.Discard, ours) }()
	if answer, err := io.ReadAll(queued); !strings.Contains(string(answer), "404") {
		t.Errorf("the queued client got %q, %v", answer, err)
	}
	if report := app.Shutdown(); report.ExitCode() != 0 {
		t.Error(report)
	}
}
