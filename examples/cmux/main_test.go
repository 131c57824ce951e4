package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/lastcall/lastcall/examples/internal/load"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestStopUnderLoad(t *testing.T) { load.Stop(t, newApp, "port", load.HTTP, load.GRPC) }

func dial(t *testing.T, h *lifecycletest.Harness, greeting string) net.Conn {
	conn, err := net.Dial("tcp", h.Addr("port"))
	testkit.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, greeting)
	testkit.Must(t, err)
	return conn
}

func wantOnlyDropped(t *testing.T, h *lifecycletest.Harness) {
	t.Helper()
	if report := h.Stop(); report.ExitCode() != 0 || len(report.Failures) != 1 || !strings.Contains(report.String(), "no complete request on them: 1") {
		t.Error(report)
	}
}

// A client that says nothing stays inside cmux, which hands its connection on once the drain has closed that.
func TestSilentClientIsNotTakenForAnother(t *testing.T) {
	for others := range 3 {
		app := newApp()
		h := lifecycletest.Start(t, app)
		silent := dial(t, h, "")
		var slow []net.Conn
		for range others {
			slow = append(slow, dial(t, h, "P")) // That could still be HTTP/2's preface.
		}
		app.Stop(nil)
		_, _ = io.Copy(io.Discard, silent)
		time.Sleep(100 * time.Millisecond) // The silent one must come out first.
		for _, conn := range slow {
			_, err := io.WriteString(conn, "OST /?word=tea HTTP/1.1\r\nHost: test\r\nContent-Length: 0\r\n\r\n")
			testkit.Must(t, err)
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			testkit.Must(t, err)
			testkit.Must(t, resp.Body.Close())
		}
		wantOnlyDropped(t, h)
	}
}

// cmux holds a gRPC client until its first call.
func TestClientThatHasMadeNoCallHoldsNothingUp(t *testing.T) {
	testkit.Slow(t)
	h := lifecycletest.Start(t, newApp())
	conn := dial(t, h, http2.ClientPreface)
	testkit.Must(t, http2.NewFramer(conn, conn).WriteSettings())
	wantOnlyDropped(t, h)
}
