package httpserver_test

import (
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/netserver"
)

// A starved listener is out of descriptors at its second Accept.
type starved struct {
	net.Listener
	calls int
}

func (l *starved) Accept() (net.Conn, error) {
	l.calls++
	if l.calls == 2 {
		return nil, &net.OpError{Op: "accept", Net: "tcp", Err: os.NewSyscallError("accept4", syscall.EMFILE)}
	}
	return l.Listener.Accept()
}

type logFunc func(line string)

func (f logFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestAcceptedTLSClientIsServedWhileAcceptPauses(t *testing.T) {
	t.Parallel()
	server, client := testcert.Pair(t)
	// The line comes just before the pause, so a log that blocks makes the pause last as long as the test needs.
	logged, resume := make(chan string, 1), make(chan struct{}, 1)
	defer close(resume)
	errorLog := log.New(logFunc(func(line string) { logged <- line; <-resume }), "", 0)
	s := start(t, httpserver.New(&http.Server{Handler: hello, TLSConfig: server, ErrorLog: errorLog},
		httpserver.Net(netserver.Wrap(func(l net.Listener) net.Listener { return &starved{Listener: l} }))))
	s.tls = client
	accepted := s.dial()
	if line := <-logged; !strings.HasPrefix(line, "http: Accept error: accept tcp: accept4: ") || !strings.HasSuffix(line, "; retrying in 5ms\n") {
		t.Errorf("the log has %q", line)
	}
	accepted.send(get).want("hello", false)
	resume <- struct{}{}
	s.dial().send(get).want("hello", false)
	s.wantClean()
}

func TestHandshakeThatWaitsForTheServerIsNotDropped(t *testing.T) {
	t.Parallel()
	server, client := testcert.Pair(t)
	app := make(chan *site, 1)
	server.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		(<-app).beginDrain()
		time.Sleep(3 * time.Second) // A client may stall for only 2 s.
		return nil, nil
	}
	s := start(t, httpserver.New(&http.Server{Handler: hello, TLSConfig: server}))
	s.tls = client
	app <- s
	s.dial().send(get).want("hello", true)
	s.wantClean()
}
