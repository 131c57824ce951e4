package httpserver_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const get = "GET / HTTP/1.1\r\nHost: test\r\n\r\n"

var hello = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })

func newApp(opts ...lifecycle.Option) *lifecycle.App {
	return lifecycle.New(append([]lifecycle.Option{lifecycle.Logger(slog.New(slog.DiscardHandler))}, opts...)...)
}

// A site is an app with one HTTP server.
type site struct {
	*lifecycletest.Harness
	t   *testing.T
	app *lifecycle.App
	tls *tls.Config
}

func start(t *testing.T, server lifecycle.Server, opts ...lifecycle.Option) *site {
	app := newApp(opts...)
	lifecycle.Add(app, "web", server)
	return &site{Harness: lifecycletest.Start(t, app), t: t, app: app}
}

// plainAndTLS runs a test twice. Its serve function starts a site with a handler.
func plainAndTLS(t *testing.T, test func(t *testing.T, serve func(http.Handler, ...lifecycle.Option) *site)) {
	for _, name := range []string{"plain", "TLS"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var server, client *tls.Config
			if name == "TLS" {
				server, client = testcert.Pair(t)
			}
			test(t, func(h http.Handler, opts ...lifecycle.Option) *site {
				s := start(t, httpserver.New(&http.Server{Handler: h, TLSConfig: server}), opts...)
				s.tls = client
				return s
			})
		})
	}
}

func (s *site) beginDrain() {
	s.app.Stop(nil)
	<-s.app.Draining().Done()
}

// wantClean stops the app, which must finish inside the grace period.
func (s *site) wantClean() *lifecycle.Report {
	s.t.Helper()
	report := s.Stop()
	if report.ExitCode() != 0 || slices.ContainsFunc(report.Steps, func(s lifecycle.Step) bool { return s.Phase == lifecycle.PhaseForce }) {
		s.t.Errorf("%v", report)
	}
	return report
}

// A client speaks HTTP/1.1 by hand, so that no retry hides a loss.
type client struct {
	net.Conn
	t *testing.T
	r *bufio.Reader
}

func dial(t *testing.T, network, addr string, config *tls.Config) *client {
	t.Helper()
	c, err := net.Dial(network, addr)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	testkit.Must(t, c.SetDeadline(time.Now().Add(30*time.Second)))
	if config != nil {
		c = tls.Client(c, config)
	}
	return &client{c, t, bufio.NewReader(c)}
}

func (s *site) dial() *client { return dial(s.t, "tcp", s.Addr("web"), s.tls) }

func (c *client) send(text string) *client {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	testkit.Must(c.t, err)
	return c
}

func (c *client) header() *http.Response {
	c.t.Helper()
	resp, err := http.ReadResponse(c.r, nil)
	testkit.Must(c.t, err)
	return resp
}

// want reads a whole response, and checks its body and whether it says "close".
func (c *client) want(body string, closes bool) {
	c.t.Helper()
	resp := c.header()
	got, err := io.ReadAll(resp.Body)
	if err != nil || string(got) != body || resp.Close != closes {
		c.t.Errorf("got %.40q, close %v, error %v; want %.40q, close %v", got, resp.Close, err, body, closes)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// onClosed returns a ConnState hook that sends on the channel for each connection that closes.
func onClosed(closed chan<- struct{}) func(net.Conn, http.ConnState) {
	return func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- struct{}{}
		}
	}
}
