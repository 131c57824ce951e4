package httpserver_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
	"github.com/lastcall/lastcall/netserver"
)

// An opaque listener hides its sockets, as most wrappers do.
type opaque struct{ net.Listener }

func (l opaque) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return struct{ net.Conn }{c}, err
}

// stacks gives the ways to put TLS on top of an opaque wrapper.
func stacks(t *testing.T, config *tls.Config) map[string]httpserver.Option {
	wrap := func(l net.Listener) net.Listener { return tls.NewListener(opaque{l}, config) }
	return map[string]httpserver.Option{
		"supplied": httpserver.Listener(wrap(listen(t))),
		"Wrap":     httpserver.Net(netserver.Wrap(wrap)),
	}
}

func TestClosedHijackedConnectionIsForgottenBehindWrappers(t *testing.T) {
	server, client := testcert.Pair(t)
	for name, stack := range stacks(t, server) {
		t.Run(name, func(t *testing.T) {
			hijacked := make(chan net.Conn, 1)
			s := start(t, httpserver.New(&http.Server{Handler: upgrade(hijacked)}, stack))
			s.tls = client
			s.dial().send(get).header()
			testkit.Must(t, (<-hijacked).Close())
			s.wantClean()
		})
	}
}

func TestListenerThatDoesTheTLS(t *testing.T) {
	server, client := testcert.Pair(t)
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil {
			hello(w, r)
		}
	})}, stacks(t, server)["Wrap"]))
	s.tls = client
	arriving, idle := s.dial(), s.dial()
	arriving.send(get).want("hello", false)
	idle.send(get).want("hello", false)
	time.Sleep(100 * time.Millisecond) // The server notes that it is idle only after it has answered.
	arriving.send(get[:1])
	s.beginDrain()
	time.Sleep(600 * time.Millisecond)
	arriving.send(get[1:]).want("hello", true)
	if report := s.wantClean(); report.Lost > 0 {
		t.Errorf("%v", report)
	}
}

func TestRetryWaitsForABusyPort(t *testing.T) {
	taken := listen(t)
	app := newApp()
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: taken.Addr().String(), Handler: hello}), lifecycle.Retry())
	app.Observe(func(_ context.Context, e lifecycle.Event) error {
		if _, ok := e.(lifecycle.Retrying); ok {
			_ = taken.Close()
		}
		return nil
	})
	s := &site{Harness: lifecycletest.Start(t, app), t: t, app: app}
	s.dial().send(get).want("hello", false)
	s.wantClean()
}

func TestRequestOnASecondListenerIsWaitedFor(t *testing.T) {
	entered := make(chan struct{})
	srv := &http.Server{
		BaseContext: func(net.Listener) context.Context { return context.Background() },
		Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			close(entered)
			<-r.Context().Done()
		}),
	}
	s, second := start(t, httpserver.New(srv), lifecycle.GracePeriod(50*time.Millisecond)), listen(t)
	go func() { _ = srv.Serve(second) }()
	dial(t, "tcp", second.Addr().String(), nil).send(get)
	<-entered
	if report := s.Stop(); len(report.CutWork) != 1 || report.CutWork[0].Abandoned {
		t.Errorf("%v", report)
	}
}
