package httpserver_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"math"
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

const framePing = 6

// nextFrame returns the payload of the next frame of the given type. No GOAWAY may come before it.
func (c *client) nextFrame(kind byte) []byte {
	c.t.Helper()
	for {
		var header [9]byte
		_, err := io.ReadFull(c.r, header[:])
		testkit.Must(c.t, err)
		payload := make([]byte, binary.BigEndian.Uint32(header[:])>>8)
		_, err = io.ReadFull(c.r, payload)
		testkit.Must(c.t, err)
		switch header[3] {
		case kind:
			return payload
		case frameGoAway:
			c.t.Fatalf("got the GOAWAY %x before a frame of type %d", payload, kind)
		}
	}
}

func (c *client) wantGoAway(last uint32) {
	c.t.Helper()
	if got := c.nextFrame(frameGoAway); binary.BigEndian.Uint64(got) != uint64(last)<<32 {
		c.t.Fatalf("got the GOAWAY %x, want the last stream %d and no error", got, last)
	}
}

// firstStep reads the first GOAWAY, and returns the answer to its PING.
func (c *client) firstStep() (answer string) {
	c.t.Helper()
	c.wantGoAway(math.MaxInt32)
	return "\x00\x00\x08\x06\x01\x00\x00\x00\x00" + string(c.nextFrame(framePing))
}

// getOn is a GET on one stream. Its scheme is https.
func getOn(stream byte) string {
	return "\x00\x00\x03\x01\x05\x00\x00\x00" + string([]byte{stream}) + "\x82\x87\x84"
}

type serveHTTP2 func(*http.Server, ...lifecycle.Option) *site

// eachWayToHTTP2 runs a test in cleartext, with the server's own TLS, and with the listener's.
func eachWayToHTTP2(t *testing.T, test func(*testing.T, serveHTTP2)) {
	t.Parallel()
	var all sync.WaitGroup
	defer all.Wait()
	for _, way := range []string{"cleartext", "TLSConfig", "listener"} {
		all.Go(func() {
			t.Run(way, func(t *testing.T) { test(t, servingHTTP2(t, way)) })
		})
	}
}

func servingHTTP2(t *testing.T, way string, own ...httpserver.Option) serveHTTP2 {
	return func(srv *http.Server, opts ...lifecycle.Option) *site {
		server, client := testcert.Pair(t)
		server.ClientAuth, client.NextProtos = tls.RequireAndVerifyClientCert, []string{"h2"}
		var wrap func(net.Listener) net.Listener
		switch way {
		case "cleartext":
			srv.Protocols, client = new(http.Protocols), nil
			srv.Protocols.SetUnencryptedHTTP2(true)
		case "TLSConfig":
			srv.TLSConfig = server
		case "listener":
			server.NextProtos = client.NextProtos
			wrap = func(l net.Listener) net.Listener { return tls.NewListener(l, server) }
		}
		s := start(t, httpserver.New(srv, append(own, httpserver.Net(netserver.Wrap(wrap)))...), opts...)
		s.tls = client
		return s
	}
}

// dialHTTP2 returns a client whose request on stream 1 has been answered.
func (s *site) dialHTTP2() *client {
	s.t.Helper()
	c := s.dial().send(greeting + getOn(1))
	c.nextFrame(frameData)
	return c
}

func (s *site) wantQuiet() {
	s.t.Helper()
	if report := s.wantClean(); len(report.Failures) > 0 || report.Lost > 0 {
		s.t.Errorf("%v", report)
	}
}

func TestFinalGoAwayWaitsForTheAnswer(t *testing.T) {
	eachWayToHTTP2(t, func(t *testing.T, serve serveHTTP2) {
		s := serve(&http.Server{Handler: hello, ReadTimeout: time.Minute})
		paused, prompt := s.dialHTTP2(), s.dialHTTP2()
		s.beginDrain()

		// A request right behind the answer is still taken, and another client's silence delays nothing.
		prompt.send(prompt.firstStep() + getOn(3))
		prompt.framesUntil(frameGoAway)
		testkit.Must(t, prompt.Close())

		time.Sleep(1500 * time.Millisecond)
		answer := paused.send(getOn(3)).firstStep()
		paused.nextFrame(frameData)
		paused.send(strings.Replace(answer, answer[9:], "not ours", 1))
		time.Sleep(200 * time.Millisecond)
		paused.send(getOn(5)).nextFrame(frameData)
		paused.send(answer).wantGoAway(5)
		testkit.Must(t, paused.Close())
		s.wantQuiet()
	})
}

func TestStreamsThatTheFinalGoAwayRefusesAreCounted(t *testing.T) {
	eachWayToHTTP2(t, func(t *testing.T, serve serveHTTP2) {
		// With no stream open, net/http would stop reading a second after its GOAWAY, however late this client is.
		sent := make(chan struct{})
		s := serve(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			hello.ServeHTTP(w, r)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-sent:
			case <-r.Context().Done():
			}
		})})
		c := s.dialHTTP2()
		s.beginDrain()
		c.send(c.firstStep()).wantGoAway(1)
		c.send(getOn(3) + getOn(101))
		close(sent)
		_, _ = io.Copy(io.Discard, c.r)
		_ = c.Close()
		if report := s.wantClean(); report.Lost != 2 {
			t.Errorf("%v", report)
		}
	})
}

func TestClientThatNeverAnswersGetsTheFinalGoAwayInTime(t *testing.T) {
	for name, stall := range map[string]string{"between frames": "", "inside a frame": getOn(3)[:4]} {
		t.Run(name, func(t *testing.T) {
			eachWayToHTTP2(t, func(t *testing.T, serve serveHTTP2) {
				s := serve(&http.Server{Handler: hello}, lifecycle.GracePeriod(3*time.Second))
				c := s.dialHTTP2().send(stall)
				s.beginDrain()
				c.firstStep()
				c.wantGoAway(1)
				testkit.Must(t, c.Close())
				if report := s.wantClean(); report.Lost > 0 || !strings.Contains(report.String(), "did not answer their GOAWAY in time, and may lose a later request: 1") {
					t.Errorf("%v", report)
				}
			})
		})
	}
}

func TestLateHandshakeGetsBothGoAways(t *testing.T) {
	eachWayToHTTP2(t, func(t *testing.T, serve serveHTTP2) {
		s := serve(&http.Server{Handler: hello})
		c := s.dial().send(greeting[:10])
		s.beginDrain()
		answer := c.send(greeting[10:]).firstStep()
		c.send(getOn(1)).nextFrame(frameData)
		c.send(answer).wantGoAway(1)
		testkit.Must(t, c.Close())
		s.wantQuiet()
	})
}

func TestHTTP2HandlersAndHooksSeeTheirTLS(t *testing.T) {
	type key struct{}
	for _, way := range []string{"TLSConfig", "listener"} {
		states := make(chan string, 16)
		var first net.Conn
		s := servingHTTP2(t, way)(&http.Server{
			ConnContext: func(ctx context.Context, c net.Conn) context.Context {
				first = c
				return context.WithValue(ctx, key{}, c.(*tls.Conn).ConnectionState().HandshakeComplete)
			},
			ConnState: func(c net.Conn, state http.ConnState) { states <- fmt.Sprint(state, c == first) },
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = fmt.Fprint(w, r.TLS.NegotiatedProtocol, len(r.TLS.PeerCertificates), r.Context().Value(key{}))
			}),
		})
		c := s.dial().send(greeting + getOn(1))
		if got := string(c.nextFrame(frameData)); got != "h21 false" {
			t.Errorf("%s: the handler saw %q", way, got)
		}
		testkit.Must(t, c.Close())
		for _, want := range []string{"new", "active", "idle", "active", "idle", "closed"} {
			if got := <-states; got != want+" true" {
				t.Errorf("%s: ConnState got %q, want %s on the first *tls.Conn", way, got, want)
			}
		}
		s.wantQuiet()
	}
}

func TestProgramsOwnFunctionForHTTP2IsCalledAndWarnedOf(t *testing.T) {
	t.Parallel()
	srv := &http.Server{Handler: hello}
	sentAway := make(chan struct{})
	srv.RegisterOnShutdown(func() { close(sentAway) })
	srv.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": func(srv *http.Server, c *tls.Conn, _ http.Handler) {
		srv.ConnState(c, http.StateActive)
		srv.ConnState(c, http.StateIdle)
		_, _ = io.WriteString(c, "own\n")
		<-sentAway
	}}
	s := servingHTTP2(t, "TLSConfig")(srv)
	for range 2 {
		c := s.dial()
		if line, err := c.r.ReadString('\n'); line != "own\n" {
			t.Fatalf("got %q, %v", line, err)
		}
		testkit.Must(t, c.Close())
	}
	if report := s.wantClean(); strings.Count(report.String(), "only one GOAWAY") != 1 {
		t.Errorf("%v", report)
	}
}

func TestHTTP2OnASecondListenerIsSentAway(t *testing.T) {
	t.Parallel()
	srv, second := &http.Server{Handler: hello}, listen(t)
	s := servingHTTP2(t, "cleartext")(srv)
	go func() { _ = srv.Serve(second) }()
	holder, c := s.dial().send(greeting[:10]), dial(t, "tcp", second.Addr().String(), nil).send(greeting+getOn(1))
	c.nextFrame(frameData)
	s.beginDrain()
	c.wantGoAway(1)
	holder.send(greeting[10:]).firstStep() // The drain is still under way.
	testkit.Must(t, holder.Close())
	s.wantClean()
}
