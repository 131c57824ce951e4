package httpserver_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// HTTP/2 on the wire, for a client that does nothing by itself.
const (
	greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	getRoot  = "\x00\x00\x03\x01\x05\x00\x00\x00\x01" + "\x82\x86\x84" // on stream 1

	frameData, frameGoAway = 0, 7
)

func startHTTP2(t *testing.T, h http.Handler) *site {
	srv := &http.Server{Handler: h, Protocols: new(http.Protocols)}
	srv.Protocols.SetUnencryptedHTTP2(true)
	return start(t, httpserver.New(srv))
}

// framesUntil returns the types of the frames that come before one of type last.
func (c *client) framesUntil(last byte) (before string) {
	c.t.Helper()
	for {
		var header [9]byte
		_, err := io.ReadFull(c.r, header[:])
		if err != nil {
			c.t.Fatalf("no frame of type %d after %q: %v", last, before, err)
		}
		_, err = c.r.Discard(int(header[0])<<16 | int(header[1])<<8 | int(header[2]))
		testkit.Must(c.t, err)
		if header[3] == last {
			return before
		}
		before += string(header[3:4])
	}
}

func TestGoAwayComesAtTheDrain(t *testing.T) {
	t.Parallel()
	s := startHTTP2(t, hello)
	c := s.dial().send(greeting)
	s.HoldAt(lifecycle.PhasePreStop)
	c.send(getRoot)
	if strings.Contains(c.framesUntil(frameData), string(rune(frameGoAway))) {
		t.Error("a GOAWAY came during the delay")
	}
	go s.Stop()
	c.framesUntil(frameGoAway)
	testkit.Must(t, c.Close())
	s.wantClean()
}

func TestConnectionThatMissedTheGoAwayGetsItsOwn(t *testing.T) {
	testkit.Slow(t) // Its client does not answer the first GOAWAY.
	t.Parallel()
	for name, request := range map[string]string{"with a request": getRoot, "with none": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startHTTP2(t, hello)
			c := s.dial().send(greeting[:10])
			s.beginDrain()
			c.send(greeting[10:] + request)
			if request != "" {
				c.framesUntil(frameData)
			}
			c.framesUntil(frameGoAway)
			testkit.Must(t, c.Close())
			s.wantClean()
		})
	}
}

func TestEarlyHintsDuringTheDelay(t *testing.T) {
	for _, major := range []int{1, 2} {
		srv := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			hello(w, r)
		})}
		srv.Protocols.SetHTTP1(major == 1)
		srv.Protocols.SetUnencryptedHTTP2(major == 2)
		s := start(t, httpserver.New(srv))
		s.HoldAt(lifecycle.PhasePreStop)

		var hints []textproto.MIMEHeader
		var dials atomic.Int32
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
			hints = append(hints, h)
			return nil
		}})
		transport := &http.Transport{Protocols: srv.Protocols, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, addr)
		}}
		for range 3 {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Addr("web"), nil)
			testkit.Must(t, err)
			resp, err := transport.RoundTrip(req)
			testkit.Must(t, err)
			_, err = io.ReadAll(resp.Body)
			testkit.Must(t, errors.Join(err, resp.Body.Close()))
		}
		// Only HTTP/1.1 is sent away during the delay, and only by its final response.
		if want := map[int]int32{1: 3, 2: 1}[major]; len(hints) != 3 || hints[0].Get("Connection") != "" || dials.Load() != want {
			t.Errorf("HTTP/%d: hints %v on %d connections", major, hints, dials.Load())
		}
		transport.CloseIdleConnections()
		s.wantClean()
	}
}

func TestShutdownFunctionsRunOnce(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"never", "during the delay", "after the drain"} {
		var runs atomic.Int32
		srv := &http.Server{Handler: hello}
		srv.RegisterOnShutdown(func() { runs.Add(1) })
		s := start(t, httpserver.New(srv))
		s.HoldAt(lifecycle.PhasePreStop)
		if when == "during the delay" {
			testkit.Must(t, srv.Shutdown(t.Context()))
		}
		s.wantClean()
		if when == "after the drain" {
			testkit.Must(t, srv.Shutdown(t.Context()))
		}
		time.Sleep(200 * time.Millisecond) // net/http runs them on goroutines that nobody can wait for.
		if n := runs.Load(); n != 1 {
			t.Errorf("with the program's own Shutdown %s, the function ran %d times", when, n)
		}
	}
}
