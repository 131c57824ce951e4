package httpserver_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

const post = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 3\r\n\r\ntea"

// eachWayToHTTP1 runs a test in cleartext, with the server's own TLS, and with the listener's.
func eachWayToHTTP1(t *testing.T, test func(*testing.T, serveFunc)) {
	t.Parallel()
	var all sync.WaitGroup
	defer all.Wait()
	for _, way := range []string{"cleartext", "TLSConfig", "listener"} {
		all.Go(func() {
			t.Run(way, func(t *testing.T) {
				test(t, func(h http.Handler, opts ...lifecycle.Option) *site {
					server, client := testcert.Pair(t)
					srv := &http.Server{Handler: h}
					var wrap func(net.Listener) net.Listener
					switch way {
					case "cleartext":
						client = nil
					case "TLSConfig":
						srv.TLSConfig = server
					case "listener":
						wrap = func(l net.Listener) net.Listener { return tls.NewListener(l, server) }
					}
					s := start(t, httpserver.New(srv, httpserver.Net(netserver.Wrap(wrap))), opts...)
					s.tls = client
					return s
				})
			})
		})
	}
}

func TestSpareLineEndsNeitherHoldTheDrainNorCount(t *testing.T) {
	eachWayToHTTP1(t, func(t *testing.T, serve serveFunc) {
		s := serve(hello)
		for _, spare := range []string{"\r\n", "\n", "\r\n\r\n"} {
			s.dial().send(post+spare).want("hello", false)
			later := s.dial().send(post)
			later.want("hello", false)
			time.Sleep(20 * time.Millisecond)
			later.send(spare)
		}
		s.wantQuiet()
	})
}

func TestHalfAPipelinedRequest(t *testing.T) {
	for _, first := range []string{get, post, "POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ntea\r\n0\r\n\r\n"} {
		t.Run("is answered", func(t *testing.T) {
			eachWayToHTTP1(t, func(t *testing.T, serve serveFunc) {
				s, clients := serve(hello), make(map[int]*client)
				for _, half := range []int{1, 16, 20} {
					clients[half] = s.dial().send(first + get[:half])
					clients[half].want("hello", false)
				}
				s.beginDrain()
				time.Sleep(700 * time.Millisecond)
				for half, c := range clients {
					c.send(get[half:]).want("hello", true)
				}
				s.wantQuiet()
			})
		})
	}
	t.Run("or counted", func(t *testing.T) {
		eachWayToHTTP1(t, func(t *testing.T, serve serveFunc) {
			s := serve(hello, lifecycle.GracePeriod(600*time.Millisecond))
			s.dial().send(get+get[:16]).want("hello", false)
			if report := s.Stop(); report.Lost != 1 || report.ExitCode() != 0 {
				t.Errorf("%v", report)
			}
		})
	})
}

func TestRequestsPipelinedBehindOneInFlight(t *testing.T) {
	eachWayToHTTP1(t, func(t *testing.T, serve serveFunc) {
		entered := make(chan struct{}, 4)
		s := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			entered <- struct{}{}
			<-lifecycle.UntilDrain(r.Context()).Done()
			hello(w, r)
		}))
		c := s.dial().send(get + get[:5])
		<-entered
		s.beginDrain()
		c.want("hello", false)
		c.send(get[5:]+get).want("hello", true) // The third had not begun at the first response.
		if report := s.wantClean(); report.Lost != 1 {
			t.Errorf("%v", report)
		}
	})
}

// A trickle holds back what is written while it is shut.
type trickle struct {
	net.Conn
	shut bool
	held []byte
}

func (c *trickle) Write(p []byte) (int, error) {
	if !c.shut {
		return c.Conn.Write(p)
	}
	c.held = append(c.held, p...)
	return len(p), nil
}

func TestPartOfATLSRecordHoldsTheDrain(t *testing.T) {
	t.Parallel()
	server, config := testcert.Pair(t)
	s := start(t, httpserver.New(&http.Server{Handler: hello, TLSConfig: server}))
	c := s.dial()
	raw := &trickle{Conn: c.Conn}
	c.Conn = tls.Client(raw, config)
	c.r.Reset(c.Conn)
	c.send(get).want("hello", false)
	raw.shut = true
	c.send(get)
	_, err := raw.Conn.Write(raw.held[:3])
	testkit.Must(t, err)
	s.beginDrain()
	time.Sleep(700 * time.Millisecond)
	_, err = raw.Conn.Write(raw.held[3:])
	testkit.Must(t, err)
	c.want("hello", true)
	s.wantQuiet()
}

func TestOptionsForTheWholeServer(t *testing.T) {
	t.Parallel()
	const options = "OPTIONS * HTTP/1.1\r\nHost: test\r\n"
	for body, disabled := range map[string]bool{"": false, "hello": true} {
		s := start(t, httpserver.New(&http.Server{Handler: hello, DisableGeneralOptionsHandler: disabled}))
		c := s.dial()
		c.send(options+"\r\n").want(body, false)
		if !disabled {
			s.dial().send(options+"Content-Length: 5000\r\n\r\n"+strings.Repeat("x", 5000)).want("", true)
		}
		s.HoldAt(lifecycle.PhasePreStop)
		c.send(options+"\r\n").want(body, true)
		s.wantQuiet()
	}
}

// A greeter's connections read a line before they give an address, as those of the PROXY protocol do.
type greeter struct{ net.Listener }

type greeted struct {
	net.Conn
	once sync.Once
}

func (l greeter) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return &greeted{Conn: c}, err
}

func (c *greeted) RemoteAddr() net.Addr {
	c.once.Do(func() { _, _ = fmt.Fscanln(c.Conn, new(string)) })
	return c.Conn.RemoteAddr()
}

func TestSilentClientBehindAWrapperThatWaitsForIt(t *testing.T) {
	t.Parallel()
	wrap := netserver.Wrap(func(l net.Listener) net.Listener { return greeter{l} })
	s := start(t, httpserver.New(&http.Server{Handler: hello}, httpserver.Net(wrap)))
	s.dial()
	s.dial().send("half")
	s.dial().send("whole\n")
	if report := s.wantClean(); report.Lost > 0 || !strings.Contains(report.String(), "no complete request on them: 3") {
		t.Errorf("%v", report)
	}
}

// A lineLog sends each line that is logged.
type lineLog chan string

func (l lineLog) Write(p []byte) (int, error) { l <- string(p); return len(p), nil }

func TestTLSHandshakeBehavesAsOnABareServer(t *testing.T) {
	t.Parallel()
	type key struct{}
	server, config := testcert.Pair(t)
	logged, closed := make(lineLog, 8), make(chan struct{}, 8)
	server.NextProtos = []string{"tea"}
	server.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		ctx := hello.Context()
		if ctx.Value(key{}) == nil || ctx.Value(http.ServerContextKey) == nil || ctx.Value(http.LocalAddrContextKey) == nil {
			return nil, errors.New("the context lacks a value")
		}
		if hello.ServerName == "panic" {
			panic("out of order")
		}
		return nil, nil
	}
	srv := &http.Server{
		Handler: hello, TLSConfig: server, ErrorLog: log.New(logged, "", 0), Protocols: new(http.Protocols),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context { return context.WithValue(ctx, key{}, true) },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				closed <- struct{}{}
			}
		},
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){
			"tea": func(_ *http.Server, c *tls.Conn, _ http.Handler) { _, _ = io.WriteString(c, "poured") },
		},
	}
	srv.Protocols.SetHTTP1(true)
	srv.Protocols.SetHTTP2(true)
	s := start(t, httpserver.New(srv))
	secure := func(name, protocol string) *client {
		config := config.Clone()
		config.ServerName, config.NextProtos = cmp.Or(name, config.ServerName), []string{protocol}
		return dial(t, "tcp", s.Addr("web"), config)
	}
	for _, c := range []struct {
		client      func() *client
		reads, logs string
	}{
		{func() *client { return secure("", "tea") }, "poured", ""},
		{func() *client { return s.dial().send(get) }, "HTTP request to an HTTPS server", "TLS handshake error"},
		{func() *client { return secure("panic", "h2") }, "", "out of order"},
		{func() *client { return secure("", "h2").send(get) }, "", "bogus greeting"},
	} {
		if got, _ := io.ReadAll(c.client().r); !strings.Contains(string(got), c.reads) {
			t.Errorf("the client read %q, want %q", got, c.reads)
		}
		<-closed
		if c.logs != "" {
			if got := <-logged; !strings.Contains(got, c.logs) {
				t.Errorf("the log has %q, want %q", got, c.logs)
			}
		}
	}
	s.wantQuiet()
}

// This has a server of its own, since its timeout would also end another test's handshake on a busy machine.
func TestTLSHandshakeTimesOutAsOnABareServer(t *testing.T) {
	t.Parallel()
	server, _ := testcert.Pair(t)
	logged, closed := make(lineLog, 8), make(chan struct{}, 8)
	s := start(t, httpserver.New(&http.Server{
		TLSConfig: server, ReadHeaderTimeout: 100 * time.Millisecond, ErrorLog: log.New(logged, "", 0), ConnState: onClosed(closed),
	}))
	if got, err := io.ReadAll(s.dial().r); len(got) > 0 || err != nil {
		t.Fatalf("a silent client read %q and %v, want a hang-up", got, err)
	}
	<-closed
	if got := <-logged; !strings.Contains(got, "TLS handshake error") || !strings.Contains(got, "i/o timeout") {
		t.Errorf("the log has %q, want the handshake's timeout", got)
	}
	s.wantQuiet()
}

func TestEventStreamThatHasSentNothingIsToldToReconnect(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		method, accept, sets string
		want                 int
	}{
		{"GET", "text/event-stream", "", http.StatusOK},
		{"POST", "*/*", "Text/Event-Stream; charset=utf-8", http.StatusOK},
		{"GET", "text/event-stream", "application/json", http.StatusServiceUnavailable},
		{"POST", "application/json, text/event-stream", "", http.StatusServiceUnavailable},
	} {
		entered := make(chan struct{})
		s := start(t, httpserver.New(&http.Server{Handler: httpserver.EndAtDrain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			close(entered)
			if c.sets != "" {
				w.Header().Set("Content-Type", c.sets)
			}
			<-r.Context().Done()
		}))}))
		client := s.dial().send(c.method + " / HTTP/1.1\r\nHost: test\r\nAccept: " + c.accept + "\r\n\r\n")
		<-entered
		s.wantQuiet()
		if resp := client.header(); resp.StatusCode != c.want || (resp.Header.Get("Content-Type") == "text/event-stream") != (c.want == http.StatusOK) {
			t.Errorf("%+v: got %s with %v", c, resp.Status, resp.Header)
		}
	}
}
