package httphook

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/lastcall/lastcall/internal/testcert"
)

// warnings counts the errors that say that net/http has changed.
type warnings int

func (w *warnings) add(err error) {
	if errors.Is(err, ErrChanged) {
		*w++
	}
}

func setUp(t *testing.T) *http.Server {
	srv := new(http.Server)
	if err := SetUp(srv); err != nil {
		t.Fatal(err)
	}
	return srv
}

// This is the test that fails first on a version of Go that has changed.
func TestEveryMechanismHoldsOnThisGo(t *testing.T) {
	config, _ := testcert.Pair(t)
	srv, warn := &http.Server{TLSConfig: config}, func(err error) { t.Error(err) }
	if _, err := SetUpTLS(srv, warn); err != nil {
		t.Fatal(err)
	}
	SplitShutdown(srv, warn)
	if RouteHTTP2(srv, nil, warn)() == NoRoute {
		t.Error("there is no route to HTTP/2")
	}
	if n, err := (Strays{Server: t.Name()}).Count(); n != 0 || err != nil {
		t.Errorf("Count: %d, %v", n, err)
	}
}

func TestFunctionsRunOnceWhetherOrNotTheirListIsFound(t *testing.T) {
	for field, want := range map[string]warnings{"onShutdown": 0, "renamed": 1, "listeners": 1} {
		synctest.Test(t, func(t *testing.T) {
			var runs atomic.Int32
			var got warnings
			srv := setUp(t)
			srv.RegisterOnShutdown(func() { runs.Add(1) })
			s := splitShutdown(srv, field, got.add)
			s.RunFunctions(t.Context())
			s.GoAway()
			s.GoAway()
			synctest.Wait()
			usedShutdown := errors.Is(srv.Serve(new(feeder)), http.ErrServerClosed)
			if runs.Load() != 1 || got != want || usedShutdown != (want > 0) {
				t.Errorf("field %s: %d runs and %d warnings; used Shutdown: %v", field, runs.Load(), got, usedShutdown)
			}
		})
	}
}

func TestGoAwayThatIsNotRecognisedIsReported(t *testing.T) {
	var got warnings
	srv := setUp(t)
	functions := *listOf(srv, "onShutdown").functions
	goAway := functions[0]
	functions[0] = func() { goAway() }
	SplitShutdown(srv, got.add)
	if got != 1 {
		t.Errorf("%d warnings", got)
	}
}

func TestRouteThatDoesNotWorkIsNotTaken(t *testing.T) {
	for name, entry := range map[string]protocolFunc{
		"hangs up": func(*http.Server, *tls.Conn, http.Handler) {},
		"panics":   func(*http.Server, *tls.Conn, http.Handler) { panic("changed") },
		"ignores GOAWAY": func(_ *http.Server, c *tls.Conn, _ http.Handler) {
			for err := error(nil); err == nil; {
				_, err = c.NetConn().Read(make([]byte, 64))
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var got warnings
			srv := &http.Server{TLSNextProto: map[string]protocolFunc{"h2": entry, CleartextEntry: entry}}
			route := RouteHTTP2(srv, nil, got.add)
			if first, second := route(), route(); first != NoRoute || second != NoRoute || got != 1 {
				t.Errorf("an entry that %s gave the routes %d and %d, and %d warnings", name, first, second, got)
			}
		})
	}
}

func TestProgramsOwnFunctionIsNotBypassed(t *testing.T) {
	srv := setUp(t)
	srv.TLSNextProto["h2"] = func(*http.Server, *tls.Conn, http.Handler) {}
	if route := RouteHTTP2(srv, nil, func(err error) { t.Error(err) })(); route != NoRoute {
		t.Errorf("got the route %d", route)
	}
}

func TestListenerThatDoesNotEncryptIsNotUsed(t *testing.T) {
	var got warnings
	feed := new(feeder)
	encrypt := encrypterOf(feed, feed, new(tls.Config), got.add)
	c, _ := net.Pipe()
	if encrypted := encrypt(c); encrypted == nil || encrypted.NetConn() != c || got != 1 {
		t.Errorf("got %v and %d warnings", encrypted, got)
	}
}

func TestProfileThatHidesHandlersIsReported(t *testing.T) {
	if _, err := (Strays{Server: t.Name()}).count("renamed"); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
}
