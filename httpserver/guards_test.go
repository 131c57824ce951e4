package httpserver_test

import (
	"bufio"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/textproto"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	frameSettings = 4
	noSettings    = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	askForPing    = "\x00\x00\x08\x06\x00\x00\x00\x00\x00" + "12345678"
	upgradeToH2C  = "GET / HTTP/1.1\r\nHost: test\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"
)

func TestProgramsTLSConfigIsLeftAlone(t *testing.T) {
	config, _ := testcert.Pair(t)
	start(t, httpserver.New(&http.Server{TLSConfig: config})).wantQuiet()
	if len(config.NextProtos) > 0 {
		t.Errorf("NextProtos became %q", config.NextProtos)
	}
}

func TestLimitOfTheHandshakeEndsWithIt(t *testing.T) {
	t.Parallel()
	const limit = time.Second
	server, client := testcert.Pair(t)
	s := start(t, httpserver.New(&http.Server{TLSConfig: server, ReadHeaderTimeout: limit, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(limit)
		hello(w, r)
	})}))
	s.tls = client
	s.dial().send(get).want("hello", false)
}

func TestTunnelsAndUpgradesDoNotSayClose(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			w.WriteHeader(http.StatusOK)
			w.(http.Flusher).Flush()
			return
		}
		w.Header().Set("Connection", "Upgrade")
		w.WriteHeader(http.StatusSwitchingProtocols)
		w.(http.Flusher).Flush()
	})}))
	s.HoldAt(lifecycle.PhasePreStop)
	for _, request := range []string{"CONNECT test:1 HTTP/1.1\r\nHost: test\r\n\r\n", get} {
		c := s.dial().send(request)
		// ReadResponse would take a tunnel's 200, which may have no length, for one that says close.
		text := textproto.NewReader(c.r)
		status, err := text.ReadLine()
		testkit.Must(t, err)
		header, err := text.ReadMIMEHeader()
		testkit.Must(t, err)
		if header.Get("Connection") == "close" {
			t.Errorf("%s says close", status)
		}
		testkit.Must(t, c.Close())
	}
}

func TestOptionsForTheWholeServerIsNoTraffic(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{}))
	s.HoldAt(lifecycle.PhasePreStop)
	s.dial().send("OPTIONS * HTTP/1.1\r\nHost: test\r\nUser-Agent: any\r\n\r\n").want("", true)
	if report := s.wantClean(); !report.LastRequest.IsZero() {
		t.Errorf("%v", report)
	}
}

func TestHandlerIsNotCalledAfterTheDrain(t *testing.T) {
	var called atomic.Bool
	srv, second := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { called.Store(true) })}, listen(t)
	s := start(t, httpserver.New(srv))
	go func() { _ = srv.Serve(second) }()
	s.wantClean()
	if answer, _ := io.ReadAll(dial(t, "tcp", second.Addr().String(), nil).send(get).r); len(answer) > 0 || called.Load() {
		t.Errorf("got %q, and the handler was called: %v", answer, called.Load())
	}
}

// The cut does not close the connections of a listener that the program serves itself.
func TestCutResponseOnASecondListenerIsAborted(t *testing.T) {
	srv, second := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})}, listen(t)
	s := start(t, httpserver.New(srv), lifecycle.GracePeriod(20*time.Millisecond))
	go func() { _ = srv.Serve(second) }()
	resp := dial(t, "tcp", second.Addr().String(), nil).send(get).header()
	s.Stop()
	if _, err := io.ReadAll(resp.Body); err == nil {
		t.Error("it reads as a whole response")
	}
}

func TestErrorThatRefusesNoUploadKeepsTheConnection(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/half", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.CopyN(io.Discard, r.Body, 8000) })
	mux.HandleFunc("/413", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) })
	mux.HandleFunc("/whole", func(w http.ResponseWriter, r *http.Request) {
		for err := error(nil); err == nil; {
			_, err = r.Body.Read(make([]byte, 100)) // Small reads make net/http read ahead.
		}
		w.WriteHeader(http.StatusBadRequest)
	})
	post := func(path string) string {
		return "POST " + path + " HTTP/1.1\r\nHost: test\r\nContent-Length: 9000\r\n\r\n" + strings.Repeat("x", 9000)
	}
	c := start(t, httpserver.New(&http.Server{Handler: mux})).dial()
	c.send("GET /413 HTTP/1.1\r\nHost: test\r\n\r\n").want("", false)
	c.send(post("/half")).want("", false)
	c.send("POST /missing HTTP/1.1\r\nHost: test\r\nContent-Length: 1\r\n\r\nx").want("404 page not found\n", false)
	c.send(post("/whole") + post("/missing"))
	c.want("", false)
	c.want("404 page not found\n", false)
	testkit.Must(t, c.Close())
}

func TestClientThatAlwaysPipelinesIsSentAway(t *testing.T) {
	next := make(chan struct{})
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-next
		time.Sleep(20 * time.Millisecond) // net/http reads the first byte of the next request meanwhile.
		hello(w, r)
	})}))
	defer close(next)
	s.HoldAt(lifecycle.PhasePreStop)
	c := s.dial().send(get + get)
	for range 10 {
		c.send(get)
		next <- struct{}{}
		resp := c.header()
		if resp.Close {
			return
		}
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	t.Error("no response said close")
}

func TestBytesBehindAHijackAreNoLostRequest(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusOK)
		_, _ = io.ReadAll(r.Body)
		c, _, _ := w.(http.Hijacker).Hijack()
		_ = c.Close()
	})}))
	s.HoldAt(lifecycle.PhasePreStop)
	c := s.dial().send("POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n")
	time.Sleep(100 * time.Millisecond) // The response must say "close" before the other bytes come.
	_, _ = io.Copy(io.Discard, c.send("0\r\n\r\nanother protocol").r)
	testkit.Must(t, c.Close())
	if report := s.wantClean(); report.Lost > 0 {
		t.Errorf("%v", report)
	}
}

func TestClosedConnectionIsNotKeptUntilItsAge(t *testing.T) {
	accepted := make(chan weak.Pointer[net.TCPConn], 1)
	s := start(t, httpserver.New(&http.Server{Handler: hello, ConnContext: func(ctx context.Context, c net.Conn) context.Context {
		accepted <- weak.Make(c.(*net.TCPConn))
		return ctx
	}}, httpserver.MaxConnectionAge(time.Hour)))
	c := s.dial().send(get)
	c.want("hello", false)
	testkit.Must(t, c.Close())
	s.wantQuiet()
	socket := <-accepted
	testkit.Eventually(t, "the connection to be collected", func() bool {
		runtime.GC()
		return socket.Value() == nil
	})
}

func TestClientThatHasLeftIsNotWaitedFor(t *testing.T) {
	testkit.Slow(t) // It outwaits a client that does not answer.
	t.Parallel()
	closed := make(chan struct{}, 2)
	s := servingHTTP2(t, "cleartext")(&http.Server{Handler: hello, ConnState: onClosed(closed)}, lifecycle.GracePeriod(time.Minute))
	testkit.Must(t, s.dialHTTP2().Close())
	<-closed
	mute := s.dialHTTP2()
	s.beginDrain()
	mute.firstStep()
	mute.wantGoAway(1)
	testkit.Must(t, mute.Close())
	if report := s.Stop(); !strings.Contains(report.String(), "may lose a later request: 1") {
		t.Errorf("%v", report)
	}
}

func TestAnswerThatWasNotAskedForEndsNothing(t *testing.T) {
	t.Parallel()
	s := servingHTTP2(t, "cleartext")(&http.Server{Handler: hello})
	c := s.dialHTTP2().send("\x00\x00\x08\x06\x01\x00\x00\x00\x00" + "lastcall")
	time.Sleep(300 * time.Millisecond)
	c.send(getOn(3)).nextFrame(frameData)
	testkit.Must(t, c.Close())
}

func TestOldConnectionIsNotToldAgainAtTheDrain(t *testing.T) {
	t.Parallel()
	s := servingHTTP2(t, "cleartext", httpserver.MaxConnectionAge(shortAge))(&http.Server{Handler: hello})
	c := s.dial().send(greeting + getOn(1))
	answer := c.firstStep()
	s.beginDrain()
	c.send(answer).wantGoAway(1)
	testkit.Must(t, c.Close())
	s.wantQuiet()
}

// With a ReadTimeout, net/http clears the read deadline at each request.
func TestRequestBehindTheAnswerDoesNotStopTheRetirement(t *testing.T) {
	t.Parallel()
	s := servingHTTP2(t, "cleartext", httpserver.MaxConnectionAge(shortAge))(&http.Server{Handler: hello, ReadTimeout: time.Hour})
	c := s.dial().send(greeting + getOn(1))
	c.send(c.firstStep() + getOn(3)).framesUntil(frameGoAway)
	testkit.Must(t, c.Close())
}

func TestStreamsAfterAProtocolErrorAreNoLoss(t *testing.T) {
	t.Parallel()
	s := servingHTTP2(t, "cleartext")(&http.Server{Handler: hello, ErrorLog: log.New(io.Discard, "", 0)})
	c := s.dialHTTP2()
	s.beginDrain()
	c.firstStep()
	c.send(getOn(2)).nextFrame(frameGoAway) // A client may not open an even stream.
	_, _ = io.Copy(io.Discard, c.send(getOn(5)).r)
	_ = c.Close()
	if report := s.wantClean(); report.Lost > 0 {
		t.Errorf("%v", report)
	}
}

func TestClientWithAStreamOpenHasAsLongAsItNeedsToAnswer(t *testing.T) {
	testkit.Slow(t) // It outwaits the time that an idle client has.
	t.Parallel()
	release := make(chan struct{})
	busy := servingHTTP2(t, "cleartext")(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hello(w, r)
		w.(http.Flusher).Flush()
		<-release
	})}, lifecycle.GracePeriod(time.Minute))
	c := busy.dialHTTP2()
	busy.beginDrain()
	answer := c.firstStep()
	time.Sleep(5500 * time.Millisecond)
	c.send(getOn(3)).nextFrame(frameData)
	close(release)
	c.send(answer).wantGoAway(3)
	testkit.Must(t, c.Close())
	busy.wantQuiet()
}

// tunnelToH2C accepts an upgrade to HTTP/2 and copies bytes as a reverse proxy does. Its far side
// sends SETTINGS, and then passes on what it has heard.
func tunnelToH2C(heard io.Writer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(5 * shortAge)
		c, _, _ := w.(http.Hijacker).Hijack()
		defer c.Close()
		_, _ = io.WriteString(c, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
		_, _ = c.(io.ReaderFrom).ReadFrom(strings.NewReader(noSettings))
		_, _ = c.(io.WriterTo).WriteTo(heard)
	})
}

func TestTunnelThatCarriesHTTP2IsRetiredByAge(t *testing.T) {
	t.Parallel()
	near, far := net.Pipe()
	defer far.Close()
	testkit.Must(t, far.SetDeadline(time.Now().Add(30*time.Second)))
	s := start(t, httpserver.New(&http.Server{Handler: tunnelToH2C(near)}, httpserver.MaxConnectionAge(shortAge)))
	c := s.dial().send(upgradeToH2C)
	c.header()
	c.send(greeting).send(c.firstStep())
	backend := &client{far, t, bufio.NewReader(far)}
	_, err := backend.r.Discard(len(greeting))
	testkit.Must(t, err)
	backend.nextFrame(frameGoAway)
	testkit.Must(t, c.Close())
}

func TestUpgradeWithBytesReadAheadIsNotFollowed(t *testing.T) {
	t.Parallel()
	s := start(t, httpserver.New(&http.Server{Handler: tunnelToH2C(io.Discard)}, httpserver.MaxConnectionAge(shortAge)))
	c := s.dial().send(upgradeToH2C + greeting[:5])
	c.header()
	c.nextFrame(frameSettings)
	time.Sleep(100 * time.Millisecond)
	testkit.Must(t, c.Conn.(*net.TCPConn).CloseWrite())
	if rest, _ := io.ReadAll(c.r); len(rest) > 0 {
		t.Errorf("the frames %q were added", rest)
	}
}

func TestHTTP2OverTLSOutlastsTheLimitForItsPreface(t *testing.T) {
	testkit.Slow(t) // That limit is 10 s.
	t.Parallel()
	s := servingHTTP2(t, "TLSConfig")(&http.Server{Handler: hello})
	c := s.dialHTTP2()
	time.Sleep(10500 * time.Millisecond)
	c.send(getOn(3)).nextFrame(frameData)
	testkit.Must(t, c.Close())
}

// A lateCut leaves a handler that was cut the time to close its own connection.
type lateCut struct {
	*httpserver.Server
	closed <-chan struct{}
}

func (s lateCut) Cut(ctx context.Context) error {
	<-s.closed
	return s.Server.Cut(ctx)
}

func TestCutResponseGetsNoClosingAlertFromTLS(t *testing.T) {
	server, client := testcert.Pair(t)
	closed := make(chan struct{}, 1)
	srv := &http.Server{TLSConfig: server, ConnState: onClosed(closed), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})}
	s := start(t, lateCut{httpserver.New(srv), closed}, lifecycle.GracePeriod(20*time.Millisecond))
	s.tls = client
	resp := s.dial().send("GET / HTTP/1.0\r\n\r\n").header()
	s.Stop()
	if _, err := io.ReadAll(resp.Body); err == nil {
		t.Error("it reads as a whole response")
	}
}

func TestDeadlineOnTheAcceptedConnectionCanBeCleared(t *testing.T) {
	accepted := make(chan net.Conn, 1)
	onState := func(c net.Conn, state http.ConnState) {
		if state == http.StateNew {
			accepted <- c
		}
	}
	onContext := func(ctx context.Context, c net.Conn) context.Context {
		accepted <- c
		return ctx
	}
	for _, srv := range []*http.Server{{ConnState: onState}, {ConnContext: onContext}} {
		socket := sync.OnceValue(func() net.Conn { return <-accepted })
		srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = socket().SetWriteDeadline(time.Unix(1, 0))
			_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
			hello(w, r)
		})
		c := start(t, httpserver.New(srv)).dial()
		c.send(get).want("hello", false)
		c.send(get).want("hello", false)
		testkit.Must(t, c.Close())
	}
}
