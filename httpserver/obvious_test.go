package httpserver_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

type contextKey string

func TestRequestsHaveTheValuesOfASignalsContextAndOutliveIt(t *testing.T) {
	for name, tie := range map[string]func(*http.Server, context.Context){
		"BaseContext": func(srv *http.Server, ctx context.Context) {
			srv.BaseContext = func(net.Listener) context.Context { return ctx }
		},
		"ConnContext": func(srv *http.Server, ctx context.Context) {
			srv.ConnContext = func(context.Context, net.Conn) context.Context { return ctx }
		},
	} {
		t.Run(name, func(t *testing.T) {
			signalled, signal := context.WithCancel(context.WithValue(t.Context(), contextKey("both"), "Serve's"))
			srv := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				signal()
				ctx := r.Context()
				<-lifecycle.UntilDrain(ctx).Done()
				_, _ = fmt.Fprintln(w, ctx.Err(), ctx.Value(contextKey("both")), ctx.Value(contextKey("Serve")))
			})}
			tie(srv, context.WithValue(signalled, contextKey("both"), "hook's"))
			l, served := listen(t), make(chan error)
			go func() {
				served <- httpserver.Serve(context.WithValue(signalled, contextKey("Serve"), 1), srv, silent, httpserver.Listener(l))
			}()
			dial(t, "tcp", l.Addr().String(), nil).send(get).want("<nil> hook's 1\n", true)
			testkit.Must(t, <-served)
		})
	}
}

func TestConnContextMayStillEndItsRequests(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			return ctx
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.Context().Err()) }),
	}))
	s.dial().send(get).want("context canceled", false)
}

// timingOut serves inner behind http.TimeoutHandler, deep in the server's handler, and lets one request time out.
func timingOut(t *testing.T, inner http.Handler, opts ...lifecycle.Option) *site {
	entered, mux := make(chan struct{}), http.NewServeMux()
	mux.Handle("/", http.TimeoutHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		close(entered)
		inner.ServeHTTP(w, r)
	}), time.Millisecond, "late"))
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A tracer may set profiler labels of its own.
		pprof.Do(r.Context(), pprof.Labels("span", "1"), func(ctx context.Context) { mux.ServeHTTP(w, r.WithContext(ctx)) })
	})}), opts...)
	c := s.dial().send(get)
	c.want("late", false)
	testkit.Must(t, c.Close())
	<-entered
	return s
}

func descend(frames int, f func()) {
	if frames == 0 {
		f()
		return
	}
	descend(frames-1, f)
}

func TestHandlerBehindTimeoutHandlerIsWaitedFor(t *testing.T) {
	t.Parallel()
	for _, frames := range []int{0, 300} {
		var followedUp atomic.Bool
		s := timingOut(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			descend(frames, func() {
				<-core.ScopeOf(r.Context()).Draining().Done()
				time.Sleep(300 * time.Millisecond)
			})
			_ = lifecycle.Go(r.Context(), "follow-up", func(context.Context) error { followedUp.Store(true); return nil })
		}))
		s.wantQuiet()
		if !followedUp.Load() {
			t.Errorf("the shutdown ended under a handler that was %d frames deep", frames)
		}
	}
}

func TestStuckHandlerBehindTimeoutHandlerIsNamedOnce(t *testing.T) {
	testkit.Slow(t) // The grace period must leave time to find the handler.
	stuck := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	for name, inner := range map[string]http.Handler{"TimeoutHandler": stuck, "GET /": httpserver.Track(stuck)} {
		s := timingOut(t, inner, lifecycle.GracePeriod(2*time.Second), lifecycle.Timeout(lifecycle.PhaseForce, 50*time.Millisecond))
		start(t, httpserver.New(&http.Server{})).wantQuiet() // Another server does not wait for it.
		report := s.Stop()
		if len(report.CutWork) != 1 || !report.CutWork[0].Abandoned || !strings.Contains(report.CutWork[0].Path, name) || report.ExitCode() != 1 {
			t.Errorf("want %s named and abandoned:\n%v", name, report)
		}
	}
}

func TestCutWaitsForAHandlerBehindTimeoutHandler(t *testing.T) {
	testkit.Slow(t) // The grace period must leave time to find the handler.
	var finished atomic.Bool
	s := timingOut(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		<-lifecycle.UntilCut(r.Context()).Done()
		time.Sleep(100 * time.Millisecond)
		finished.Store(true)
	}), lifecycle.GracePeriod(2*time.Second), lifecycle.Timeout(lifecycle.PhaseForce, time.Minute))
	if report := s.Stop(); !finished.Load() || len(report.CutWork) != 1 || report.CutWork[0].Abandoned {
		t.Errorf("the handler had finished: %v\n%v", finished.Load(), report)
	}
}

// dialOwnProtocol starts a server whose function for the protocol waits before it answers.
func dialOwnProtocol(t *testing.T, protocol string, wait func(), opts ...lifecycle.Option) (*site, *client) {
	server, config := testcert.Pair(t)
	server.NextProtos, config.NextProtos = []string{protocol}, []string{protocol}
	entered := make(chan struct{})
	s := start(t, httpserver.New(&http.Server{TLSConfig: server, TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){
		protocol: func(_ *http.Server, c *tls.Conn, _ http.Handler) {
			_, _ = c.Read(make([]byte, 16))
			close(entered)
			go func() {
				wait()
				_, _ = io.WriteString(c, "answer\n")
			}()
			_, _ = c.Read(make([]byte, 16))
		},
	}}), opts...)
	s.tls = config
	c := s.dial().send("question\n")
	<-entered
	return s, c
}

func TestSlowRequestOnTheProgramsOwnProtocolIsAnswered(t *testing.T) {
	testkit.Slow(t) // It outwaits a stalled handshake.
	for _, protocol := range []string{"own/1", "h2"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			s, c := dialOwnProtocol(t, protocol, func() { time.Sleep(2500 * time.Millisecond) })
			s.beginDrain()
			if line, err := c.r.ReadString('\n'); line != "answer\n" {
				t.Errorf("got %q, %v", line, err)
			}
			testkit.Must(t, c.Close())
			s.wantClean()
		})
	}
}

func TestTheProgramsOwnProtocolIsNamedAtTheCut(t *testing.T) {
	s, _ := dialOwnProtocol(t, "own/1", func() { <-t.Context().Done() }, lifecycle.GracePeriod(50*time.Millisecond))
	if report := s.Stop(); len(report.CutWork) != 1 || report.CutWork[0].Path != "own/1" {
		t.Errorf("%v", report)
	}
}

func TestServerThatWasServedBeforeIsRefused(t *testing.T) {
	srv := &http.Server{Addr: "127.0.0.1:0", Handler: hello}
	start(t, httpserver.New(srv)).wantQuiet()
	for _, handler := range []http.Handler{srv.Handler, hello} {
		srv.Handler = handler
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		if err := httpserver.Serve(ctx, srv, silent); !strings.Contains(fmt.Sprint(err), "make a new one") {
			t.Errorf("Serve returned %v", err)
		}
		cancel()
	}
}

func TestServerThatIsAddedTwiceIsRefused(t *testing.T) {
	srv, app := &http.Server{Addr: "127.0.0.1:0", Handler: hello}, newApp()
	lifecycle.Add(app, "one", httpserver.New(srv))
	lifecycle.Add(app, "two", httpserver.New(srv))
	defer app.Shutdown()
	if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "make a new one") {
		t.Errorf("Start returned %v", err)
	}
}

// An unwrappable listener's connections show what they wrap.
type unwrappable struct{ net.Listener }

type unwrappableConn struct{ net.Conn }

func (c unwrappableConn) NetConn() net.Conn { return c.Conn }

func (l unwrappable) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return unwrappableConn{c}, err
}

func TestTLSListenerIsNotEncryptedAgain(t *testing.T) {
	server, client := testcert.Pair(t)
	for _, l := range []net.Listener{tls.NewListener(listen(t), server), unwrappable{tls.NewListener(listen(t), server)}} {
		s := start(t, httpserver.New(&http.Server{Handler: hello, TLSConfig: server}, httpserver.Listener(l)))
		s.tls = client
		c := s.dial().send(get)
		c.want("hello", false)
		testkit.Must(t, c.Close())
	}
}

func TestRefusedUploadIsAnsweredAtOnce(t *testing.T) {
	for name, upload := range map[string]struct {
		limit  int64
		status int
		rest   string
	}{
		"413":           {10, http.StatusRequestEntityTooLarge, "Content-Length: 100000\r\n\r\nmore than ten bytes"},
		"413 in chunks": {10, http.StatusRequestEntityTooLarge, "Transfer-Encoding: chunked\r\n\r\n13\r\nmore than ten bytes\r\n"},
		"400":           {8000, http.StatusBadRequest, "Content-Length: 100000\r\n\r\n" + strings.Repeat("x", 9000)},
	} {
		t.Run(name, func(t *testing.T) {
			plainAndTLS(t, func(t *testing.T, serve func(http.Handler, ...lifecycle.Option) *site) {
				s := serve(http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if _, err := io.ReadAll(r.Body); err != nil {
						w.WriteHeader(upload.status)
					}
				}), upload.limit))
				c := s.dial().send("POST / HTTP/1.1\r\nHost: test\r\n" + upload.rest)
				if resp := c.header(); resp.StatusCode != upload.status || !resp.Close {
					t.Errorf("got %s, close %v", resp.Status, resp.Close)
				}
				testkit.Must(t, c.Close())
			})
		})
	}
}

func TestRefusedUploadEndsWithAFINAndNotAReset(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, 10)
		_, _ = io.ReadAll(r.Body)
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})}))
	c := s.dial().send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 1000000\r\n\r\n" + strings.Repeat("x", 20000))
	c.want("", true)
	if _, err := c.r.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("the connection ended with %v", err)
	}
}

func TestIdleConnectionAfterAnOddRequestIsNoLoss(t *testing.T) {
	t.Parallel()
	s := start(t, httpserver.New(&http.Server{Handler: hello}))
	for _, request := range []string{
		"POST / HTTP/1.1\r\nHost: test\r\nContent-Length:\r\n 5\r\n\r\nabcde",
		"POST / HTTP/1.1\r\nHost: test\r\nContent-Length: " + strings.Repeat("0", 200) + "5\r\n\r\nabcde",
	} {
		s.dial().send(request).want("hello", false)
	}
	s.wantQuiet()
}

func TestFunctionRegisteredAfterTheStartRunsAtTheDrain(t *testing.T) {
	srv, ran := &http.Server{}, make(chan struct{})
	s := start(t, httpserver.New(srv))
	srv.RegisterOnShutdown(func() { close(ran) })
	s.wantQuiet()
	select {
	case <-ran:
	case <-time.After(30 * time.Second):
		t.Error("it did not run")
	}
}

// A response to HTTP/1.0 has no length, so only a broken connection can say that it was cut.
func TestCutResponseWithNoLengthBreaksItsConnection(t *testing.T) {
	for name, atCut := range map[string]func(r *http.Request){
		"returns":        func(r *http.Request) { <-r.Context().Done() },
		"ignores it all": func(*http.Request) { time.Sleep(500 * time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			plainAndTLS(t, func(t *testing.T, serve func(http.Handler, ...lifecycle.Option) *site) {
				s := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					hello(w, r)
					w.(http.Flusher).Flush()
					<-lifecycle.UntilDrain(r.Context()).Done()
					atCut(r)
				}), lifecycle.GracePeriod(20*time.Millisecond))
				resp := s.dial().send("GET / HTTP/1.0\r\n\r\n").header()
				s.Stop()
				if body, err := io.ReadAll(resp.Body); err == nil {
					t.Errorf("%q reads as a whole response", body)
				}
			})
		})
	}
}
