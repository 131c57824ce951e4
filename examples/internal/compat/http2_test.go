package compat

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/h2c" //nolint:staticcheck // Programs still use it.

	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

func sayProtocol(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }

func wantBody(t *testing.T, resp *http.Response, want string) {
	t.Helper()
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func get(t *testing.T, transport *http.Transport, url string) *http.Response {
	t.Helper()
	t.Cleanup(transport.CloseIdleConnections)
	resp, err := (&http.Client{Transport: transport}).Get(url)
	testkit.Must(t, err)
	return resp
}

// ConfigureServer leaves a TLSConfig with no certificate.
func TestConfigureServerWithoutTLS(t *testing.T) {
	srv := &http.Server{Handler: http.HandlerFunc(sayProtocol)}
	testkit.Must(t, http2.ConfigureServer(srv, nil)) //nolint:staticcheck // Programs still use it.
	h := serve(t, newApp(), srv)
	wantBody(t, get(t, new(http.Transport), "http://"+h.Addr("web")), "HTTP/1.1")
}

func TestConfigureServerWithTLS(t *testing.T) {
	app := newApp()
	server, client := testcert.Pair(t)
	srv := &http.Server{TLSConfig: server, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			_ = http.NewResponseController(w).Flush()
			<-app.Draining().Done()
			time.Sleep(400 * time.Millisecond) // Long enough for a wrong drain to give up on it.
		}
		sayProtocol(w, r)
	})}
	testkit.Must(t, http2.ConfigureServer(srv, nil)) //nolint:staticcheck // Programs still use it.
	h := serve(t, app, srv)
	newTransport := func() *http.Transport {
		return &http.Transport{TLSClientConfig: client.Clone(), ForceAttemptHTTP2: true}
	}
	wantBody(t, get(t, newTransport(), "https://"+h.Addr("web")), "HTTP/2.0") // Only a GOAWAY ends this idle connection.
	slow := get(t, newTransport(), "https://"+h.Addr("web")+"/slow")
	if report := h.Stop(); len(report.Failures) > 0 {
		t.Error(report)
	}
	wantBody(t, slow, "HTTP/2.0")
}

// A framer is an HTTP/2 client that does nothing by itself.
type framer struct {
	*http2.Framer
	t *testing.T
}

func greet(t *testing.T, c net.Conn, in io.Reader) framer {
	t.Cleanup(func() { _ = c.Close() })
	testkit.Must(t, c.SetDeadline(time.Now().Add(30*time.Second)))
	_, err := io.WriteString(c, http2.ClientPreface)
	f := framer{http2.NewFramer(c, in), t}
	testkit.Must(t, errors.Join(err, f.WriteSettings()))
	return f
}

func (f framer) get(stream uint32) {
	const getRoot = "\x82\x87\x84"
	testkit.Must(f.t, f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte(getRoot), EndStream: true, EndHeaders: true}))
}

// next skips to the next frame of type F.
func next[F http2.Frame](f framer) F {
	f.t.Helper()
	for {
		frame, err := f.ReadFrame()
		testkit.Must(f.t, err)
		if wanted, ok := frame.(F); ok {
			return wanted
		}
	}
}

// wantTwoGoAways sends a request that crosses the first GOAWAY, and checks that the second includes it.
func (f framer) wantTwoGoAways(stream uint32) {
	f.t.Helper()
	if last := next[*http2.GoAwayFrame](f).LastStreamID; last != math.MaxInt32 {
		f.t.Fatalf("the first GOAWAY refuses the streams after %d", last)
	}
	ping := next[*http2.PingFrame](f).Data
	f.get(stream)
	next[*http2.DataFrame](f)
	testkit.Must(f.t, f.WritePing(true, ping))
	if last := next[*http2.GoAwayFrame](f).LastStreamID; last != stream {
		f.t.Errorf("the final GOAWAY names stream %d, want %d", last, stream)
	}
}

func TestConfigureServerSendsTwoGoAways(t *testing.T) {
	for _, when := range []string{"before the drain", "in the drain"} {
		app := newApp()
		server, client := testcert.Pair(t)
		client.NextProtos = []string{"h2"}
		srv := &http.Server{TLSConfig: server, Handler: http.HandlerFunc(sayProtocol)}
		testkit.Must(t, http2.ConfigureServer(srv, nil)) //nolint:staticcheck // Programs still use it.
		h := serve(t, app, srv)
		c, err := tls.Dial("tcp", h.Addr("web"), client)
		testkit.Must(t, err)
		if when == "in the drain" {
			app.Stop(nil)
			<-app.Draining().Done()
		}
		f := greet(t, c, c)
		if when == "before the drain" {
			f.get(1)
			next[*http2.DataFrame](f)
			app.Stop(nil)
		}
		f.wantTwoGoAways(3)
		testkit.Must(t, c.Close())
		if report := h.Stop(); len(report.Failures) > 0 {
			t.Errorf("with a client that came %s:\n%v", when, report)
		}
	}
}

// behindH2C puts h2c.NewHandler behind a middleware, where no type shows it.
func behindH2C(h http.HandlerFunc) *http.Server {
	inner := h2c.NewHandler(h, new(http2.Server)) //nolint:staticcheck // Programs still use it.
	return &http.Server{Handler: http.HandlerFunc(inner.ServeHTTP)}
}

// dialH2C returns a client that has sent a request on stream 1.
func dialH2C(t *testing.T, addr string, upgrade bool) (net.Conn, framer) {
	c, err := net.Dial("tcp", addr)
	testkit.Must(t, err)
	in := bufio.NewReader(c)
	if !upgrade {
		f := greet(t, c, in)
		f.get(1)
		return c, f
	}
	_, err = io.WriteString(c, "GET / HTTP/1.1\r\nHost: test\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n\r\n")
	testkit.Must(t, err)
	_, err = http.ReadResponse(in, nil)
	testkit.Must(t, err)
	return c, greet(t, c, in)
}

func TestH2CHandlersClientIsSentAway(t *testing.T) {
	for _, upgrade := range []bool{false, true} {
		app := newApp()
		h := serve(t, app, behindH2C(sayProtocol))
		c, f := dialH2C(t, h.Addr("web"), upgrade)
		next[*http2.DataFrame](f)
		app.Stop(nil)
		f.wantTwoGoAways(3)
		testkit.Must(t, c.Close())
		if report := h.Stop(); len(report.Failures) > 0 {
			t.Errorf("upgrade %v:\n%v", upgrade, report)
		}
	}
}

func TestH2CHandlersClientThatNeverAnswersIsSentAway(t *testing.T) {
	t.Parallel()
	app := newApp(lifecycle.GracePeriod(3 * time.Second))
	h := serve(t, app, behindH2C(sayProtocol))
	c, f := dialH2C(t, h.Addr("web"), false)
	next[*http2.DataFrame](f)
	app.Stop(nil)
	next[*http2.GoAwayFrame](f)
	next[*http2.GoAwayFrame](f)
	testkit.Must(t, c.Close())
	if report := h.Stop(); report.ExitCode() != 0 {
		t.Error(report)
	}
}

func TestH2CHandlerThatOutlivesItsClientIsWaitedFor(t *testing.T) {
	var finished atomic.Bool
	app, entered := newApp(), make(chan struct{})
	h := serve(t, app, behindH2C(func(http.ResponseWriter, *http.Request) {
		close(entered)
		<-app.Draining().Done()
		time.Sleep(300 * time.Millisecond)
		finished.Store(true)
	}))
	c, _ := dialH2C(t, h.Addr("web"), false)
	<-entered
	testkit.Must(t, c.Close())
	if report := h.Stop(); !finished.Load() || len(report.Failures) > 0 {
		t.Errorf("the handler had finished: %v\n%v", finished.Load(), report)
	}
}

func TestH2CHandlersRequestsAreTraffic(t *testing.T) {
	h := serve(t, newApp(), behindH2C(sayProtocol))
	c, f := dialH2C(t, h.Addr("web"), false)
	next[*http2.DataFrame](f)
	h.HoldAt(lifecycle.PhasePreStop)
	f.get(3)
	next[*http2.DataFrame](f)
	testkit.Must(t, c.Close())
	if report := h.Stop(); report.LastRequest.IsZero() {
		t.Errorf("the delay saw no request:\n%v", report)
	}
}
