package httpserver_test

import (
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// requester returns a function that makes a request on one connection, and allocates nothing.
func requester(t testing.TB, addr string) func() {
	c, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	request, response := []byte(get), make([]byte, 1024)
	return func() {
		_, _ = c.Write(request)
		if _, err := c.Read(response); err != nil {
			t.Fatal(err)
		}
	}
}

func serveInApp(t testing.TB, h http.Handler) (*lifecycle.App, string) {
	app := newApp()
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Handler: h}))
	return app, lifecycletest.Start(t, app).Addr("web")
}

func TestRequestCostsOneAllocation(t *testing.T) {
	// The server may allocate after its client has the response, so only an average is true. Other
	// goroutines can only add to that, so the least of several counts.
	least := func(request func()) float64 {
		const requests = 200
		many := func() {
			for range requests {
				request()
			}
		}
		n := math.Inf(1)
		for range 5 {
			n = min(n, testing.AllocsPerRun(1, many)/requests)
		}
		return n
	}
	bare := httptest.NewServer(hello)
	defer bare.Close()
	_, addr := serveInApp(t, hello)
	if without, with := least(requester(t, bare.Listener.Addr().String())), least(requester(t, addr)); with > without+1.5 {
		t.Errorf("a request allocates %v times, and %v on a bare server", with, without)
	}
}

func TestConnectionIsTheOnlyRecordOfARequest(t *testing.T) {
	_, addr := serveInApp(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		task, app := core.TaskOf(r.Context()), core.ScopeOf(r.Context()).App().(*lifecycle.App)
		if inFlight := app.Snapshot().Parts[0].InFlight; task.Entry.Linked() || inFlight != 1 {
			t.Errorf("linked is %v, with %d in flight", task.Entry.Linked(), inFlight)
		}
	}))
	request := requester(t, addr)
	request()
	request()
}

func TestHandlerMayCallItsServersHandlerAgain(t *testing.T) {
	var outer context.Context
	app, addr := serveInApp(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if outer != nil {
			_, _ = io.WriteString(w, "rewritten")
			return
		}
		outer = r.Context()
		outer.Value(http.ServerContextKey).(*http.Server).Handler.ServeHTTP(w, r)
		if n := core.ScopeOf(outer).App().(*lifecycle.App).Snapshot().Parts[0].InFlight; n != 1 {
			t.Errorf("%d in flight", n)
		}
	}))
	requester(t, addr)()
	if report := app.Shutdown(); len(report.Failures) > 0 {
		t.Errorf("%v", report)
	}
}
