package httpserver_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

type serveFunc = func(http.Handler, ...lifecycle.Option) *site

func TestRequestWhoseFirstByteHasArrivedIsServed(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, serve serveFunc) {
		s := serve(hello)
		reused := s.dial()
		reused.send(get).want("hello", false)
		time.Sleep(300 * time.Millisecond) // Long idle.
		reused.send(get[:1])
		fresh := s.dial().send(get[:1]) // Over TLS, right behind the handshake.
		s.beginDrain()
		time.Sleep(600 * time.Millisecond)
		reused.send(get[1:]).want("hello", true)
		fresh.send(get[1:]).want("hello", true)
		s.wantClean()
	})
}

func TestConnectionStaysOpenAfterAKeepAliveResponse(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, serve serveFunc) {
		s := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			<-lifecycle.UntilDrain(r.Context()).Done()
			time.Sleep(400 * time.Millisecond)
		}))
		c := s.dial().send(get)
		download := c.header()
		s.beginDrain()
		_, err := io.ReadAll(download.Body)
		testkit.Must(t, err)
		c.send(get).want("", true)
		s.wantClean()
	})
}

func TestResponsesSayCloseFromStopping(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"nothing":     func(http.ResponseWriter) {},
		"Write":       func(w http.ResponseWriter) { _, _ = w.Write(nil) },
		"WriteString": func(w http.ResponseWriter) { _, _ = io.WriteString(w, "") },
		"WriteHeader": func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) },
		"ReadFrom":    func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("")) },
		"Flush":       func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
	} {
		t.Run(name, func(t *testing.T) {
			entered, finish := make(chan struct{}), make(chan struct{})
			s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				close(entered)
				<-finish
				answer(w)
			})}))
			c := s.dial().send(get)
			<-entered
			s.HoldAt(lifecycle.PhasePreStop)
			close(finish)
			c.want("", true)
		})
	}
}

func TestHalfARequestAtTheDeadlineIsOnlyAWarning(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, serve serveFunc) {
		s := serve(hello, lifecycle.GracePeriod(100*time.Millisecond))
		s.dial().send(get[:5])
		if report := s.Stop(); report.ExitCode() != 0 || !strings.Contains(report.String(), "no complete request on them: 1") {
			t.Errorf("%v", report)
		}
	})
}

func TestStalledBodyThatNobodyReads(t *testing.T) {
	const stalled = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 1000\r\n\r\nabc"
	plainAndTLS(t, func(t *testing.T, serve serveFunc) {
		entered := make(chan struct{})
		s := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { hello(w, r); close(entered) }))
		c := s.dial().send(stalled)
		<-entered
		s.wantClean()
		c.want("hello", true)
	})
	t.Run("cancelled at the cut", func(t *testing.T) {
		entered := make(chan struct{})
		s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			close(entered)
			<-r.Context().Done()
		})}), lifecycle.GracePeriod(0))
		s.dial().send(stalled)
		<-entered
		if err := s.Stop().Err(); !errors.Is(err, lifecycle.ErrCut) || errors.Is(err, lifecycle.ErrAbandoned) {
			t.Errorf("%v", err)
		}
	})
}

// upgrade hijacks the connection, hands it over and returns.
func upgrade(to chan<- net.Conn) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "Upgrade")
		w.WriteHeader(http.StatusSwitchingProtocols)
		c, _, _ := w.(http.Hijacker).Hijack()
		to <- c
	})
}

func TestHijackedConnectionOutlivesItsHandler(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, serve serveFunc) {
		hijacked := make(chan net.Conn, 1)
		s := serve(upgrade(hijacked))
		s.HoldAt(lifecycle.PhasePreStop)
		c := s.dial().send(get)
		if got := c.header().Header.Get("Connection"); got != "Upgrade" {
			t.Errorf("an upgrade during the delay has Connection: %s", got)
		}
		go func() {
			conn := <-hijacked
			time.Sleep(600 * time.Millisecond)
			_, _ = io.WriteString(conn, "bye")
			_ = conn.Close()
		}()
		s.wantClean()
		if got, _ := io.ReadAll(c.r); string(got) != "bye" {
			t.Errorf("got %q", got)
		}
	})
}

func TestHijackedConnectionIsCutAndNamed(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, serve serveFunc) {
		s := serve(upgrade(make(chan net.Conn, 1)), lifecycle.GracePeriod(100*time.Millisecond))
		c := s.dial().send("GET /so%0Acket%ff?token=hunter2 HTTP/1.1\r\nHost: test\r\n\r\n")
		c.header()
		if report := s.Stop(); report.ExitCode() != 1 || len(report.CutWork) != 1 || report.CutWork[0].Path != `/so\ncket\xff` {
			t.Errorf("%v", report)
		}
		if _, err := c.r.ReadByte(); !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the client read %v", err)
		}
	})
}

func TestTrafficAtTheEndOfTheDelayIsWarnedOf(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: hello}), lifecycle.PreStopDelay(2*time.Second))
	s.app.Stop(nil)
	for began := time.Now(); time.Since(began) < 1600*time.Millisecond; time.Sleep(100 * time.Millisecond) {
		s.dial().send(get).want("hello", true)
	}
	s.dial().send(get).want("hello", true)
	if report := s.wantClean(); !strings.Contains(report.String(), "too short") {
		t.Errorf("%v", report)
	}
}

func TestCutResponseNeverLooksComplete(t *testing.T) {
	const clients = 100
	entered := make(chan struct{}, clients)
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		entered <- struct{}{}
		<-r.Context().Done()
	})}), lifecycle.GracePeriod(0))
	var waiting []*client
	for range clients {
		waiting = append(waiting, s.dial().send(get))
		<-entered
	}
	s.Stop()
	for _, c := range waiting {
		if got, _ := io.ReadAll(c.r); len(got) > 0 {
			t.Fatalf("a request that was cut got %q", got)
		}
	}
}

func TestZeroForceLimitIsCleanWithNoWork(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{}), lifecycle.GracePeriod(50*time.Millisecond), lifecycle.Timeout(lifecycle.PhaseForce, 0))
	s.dial().send(get[:5])
	testkit.Must(t, s.Stop().Err())
}

func TestHijackedConnectionClosedBehindOurBack(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: upgrade(make(chan net.Conn, 1)), ConnState: func(c net.Conn, state http.ConnState) {
		if state == http.StateHijacked {
			_ = c.Close()
		}
	}}))
	s.dial().send(get).header()
	s.wantClean()
}

func TestCutRequestCarriesItsRoute(t *testing.T) {
	entered := make(chan struct{}, 1)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(_ http.ResponseWriter, r *http.Request) {
		entered <- struct{}{}
		<-r.Context().Done()
	})
	hidden := http.HandlerFunc(mux.ServeHTTP)
	for want, server := range map[string]*httpserver.Server{
		"GET /orders/{id}": httpserver.New(&http.Server{Handler: mux}),
		"":                 httpserver.New(&http.Server{Handler: hidden}),
		"GET on test":      httpserver.New(&http.Server{Handler: hidden}, httpserver.RouteOf(func(r *http.Request) string { return r.Method + " on " + r.Host })),
	} {
		s := start(t, server, lifecycle.GracePeriod(0))
		s.dial().send("GET /orders/7 HTTP/1.1\r\nHost: test\r\n\r\n")
		<-entered
		if cut := s.Stop().CutWork; len(cut) != 1 || cut[0].Route != want || cut[0].Path != "/orders/7" {
			t.Errorf("got %+v, want the route %q", cut, want)
		}
	}
}
