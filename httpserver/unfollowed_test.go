package httpserver_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"golang.org/x/net/http2"
	"golang.org/x/net/netutil"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// In these tests the program or its listener does a part of what the server otherwise would.

// startBehindTLS also hides the sockets, so that the kernel cannot tell the drain what has been read.
func startBehindTLS(t *testing.T, srv *http.Server) *site {
	server, client := testcert.Pair(t)
	s := start(t, httpserver.New(srv, httpserver.Listener(tls.NewListener(netutil.LimitListener(listen(t), 10), server))))
	s.tls = client
	return s
}

func TestRequestThatHasBeenReadFromTheListenersTLSHoldsTheDrain(t *testing.T) {
	t.Parallel()
	read, proceed := make(chan struct{}), make(chan struct{})
	s := startBehindTLS(t, &http.Server{Handler: hello, ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateActive {
			close(read)
			<-proceed
		}
	}})
	c := s.dial().send(get)
	<-read
	s.beginDrain()
	time.Sleep(time.Second) // That is well past the hold.
	close(proceed)
	c.want("hello", true)
	testkit.Must(t, c.Close())
	s.wantClean()
}

func TestClosedConnectionOfTheListenersTLSIsNotKept(t *testing.T) {
	accepted := make(chan weak.Pointer[tls.Conn], 1)
	s := startBehindTLS(t, &http.Server{Handler: hello, ConnContext: func(ctx context.Context, c net.Conn) context.Context {
		accepted <- weak.Make(c.(*tls.Conn))
		return ctx
	}})
	first := s.dial().send(get)
	first.want("hello", false)
	testkit.Must(t, first.Close())
	socket := <-accepted
	s.dial().send(get).want("hello", false) // The loops that accept may still hold their last connection.
	testkit.Eventually(t, "the connection to be collected", func() bool {
		runtime.GC()
		return socket.Value() == nil
	})
}

//nolint:staticcheck // Programs still use this deprecated package.
func TestHTTP2BehindTheProgramsOwnFunctionIsSentAway(t *testing.T) {
	t.Parallel()
	srv, h2 := &http.Server{Handler: hello}, new(http2.Server)
	testkit.Must(t, http2.ConfigureServer(srv, h2))
	srv.TLSNextProto["h2"] = func(srv *http.Server, c *tls.Conn, h http.Handler) {
		h2.ServeConn(c, &http2.ServeConnOpts{BaseConfig: srv, Handler: h})
	}
	s := servingHTTP2(t, "TLSConfig")(srv)
	c := s.dialHTTP2()
	s.beginDrain()
	c.wantGoAway(1)
	testkit.Must(t, c.Close())
	s.wantClean()
}

//nolint:staticcheck // Programs still use this deprecated package.
func TestHTTP2ThatTheProgramServesItselfIsSentAway(t *testing.T) {
	srv, h2 := &http.Server{Handler: hello}, new(http2.Server)
	testkit.Must(t, http2.ConfigureServer(srv, h2))
	s, own := start(t, httpserver.New(srv)), listen(t)
	c := dial(t, "tcp", own.Addr().String(), nil).send(greeting + getOn(1))
	accepted, err := own.Accept()
	testkit.Must(t, err)
	go h2.ServeConn(accepted, &http2.ServeConnOpts{Handler: hello})
	c.nextFrame(frameData)
	s.wantClean()
	c.wantGoAway(1)
}

// A handler such as h2c.NewHandler's gets the preface as a request, and net/http has read past it.
func TestFramesThatComeWithThePrefaceAreFollowed(t *testing.T) {
	t.Parallel()
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		c, _, _ := w.(http.Hijacker).Hijack()
		defer c.Close()
		_, _ = io.WriteString(c, noSettings)
		_, _ = bufio.NewReader(c).ReadByte()
	})}, httpserver.MaxConnectionAge(shortAge)))
	c := s.dial().send(greeting + getOn(1))
	c.firstStep() // Only a connection that has carried a request grows old.
	testkit.Must(t, c.Close())
}

func TestHalfAPrefaceIsAStalledHandshake(t *testing.T) {
	testkit.Slow(t) // A handshake may stall for 2 s.
	t.Parallel()
	s := servingHTTP2(t, "cleartext")(&http.Server{Handler: hello}, lifecycle.GracePeriod(time.Minute))
	c := s.dial().send(greeting[:10])
	s.beginDrain()
	_, err := io.Copy(io.Discard, c.r) // The client would give up long before the deadline.
	testkit.Must(t, err)
	if report := s.wantClean(); report.Lost > 0 || !strings.Contains(report.String(), "no complete request") {
		t.Errorf("%v", report)
	}
}
