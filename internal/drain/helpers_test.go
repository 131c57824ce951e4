package drain_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serveLines answers each line with what reply makes of it. Once the shutdown has begun, it hangs up after
// an answer.
func serveLines(reply func(ctx context.Context, line string) string) func(net.Listener) error {
	return func(l net.Listener) error {
		for {
			c, err := l.Accept()
			if err != nil {
				return err
			}
			go func() {
				defer c.Close()
				for lines, more := bufio.NewScanner(c), true; more && lines.Scan(); {
					var answer string
					err := netserver.Handle(c, "LINE", lines.Text(), func(ctx context.Context) {
						answer = reply(ctx, lines.Text())
						more = core.ScopeOf(ctx).App().Stopping().Err() == nil
					})
					if err != nil {
						return
					}
					_, _ = fmt.Fprintln(c, answer)
				}
			}()
		}
	}
}

func echo(_ context.Context, line string) string { return line }

// A site is a started app with one server.
type site struct {
	*lifecycle.App
	t    *testing.T
	addr net.Addr
}

var anyPort = netserver.Address("127.0.0.1:0")

func newApp(opts ...lifecycle.Option) *lifecycle.App {
	return lifecycle.New(append([]lifecycle.Option{lifecycle.Logger(slog.New(slog.DiscardHandler))}, opts...)...)
}

func start(t *testing.T, server *netserver.Server, opts ...lifecycle.Option) *site {
	t.Helper()
	app := newApp(opts...)
	lifecycle.Add(app, "lines", server)
	testkit.Must(t, app.Start(t.Context()))
	t.Cleanup(func() { app.Shutdown() })
	return &site{app, t, server.Addr()}
}

func (s *site) beginDrain() {
	s.Stop(nil)
	<-s.Draining().Done()
}

// wantClean stops the app, which must finish inside the grace period and lose nothing.
func (s *site) wantClean() *lifecycle.Report {
	s.t.Helper()
	report := s.Shutdown()
	if report.Err() != nil || report.Lost > 0 || slices.ContainsFunc(report.Steps, func(s lifecycle.Step) bool { return s.Phase == lifecycle.PhaseForce }) {
		s.t.Errorf("%v", report)
	}
	return report
}

type client struct {
	net.Conn
	t *testing.T
	r *bufio.Reader
}

func (s *site) dial() *client {
	s.t.Helper()
	c, err := net.Dial(s.addr.Network(), s.addr.String())
	testkit.Must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	testkit.Must(s.t, c.SetDeadline(time.Now().Add(30*time.Second)))
	return &client{c, s.t, bufio.NewReader(c)}
}

func (c *client) send(text string) *client {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	testkit.Must(c.t, err)
	return c
}

func (c *client) want(line string) *client {
	c.t.Helper()
	if got, err := c.r.ReadString('\n'); strings.TrimSpace(got) != line {
		c.t.Errorf("got %.40q, %v; want %q", got, err, line)
	}
	return c
}

// A veil hides the sockets of a listener, and may hold each connection back.
type veil struct {
	net.Listener
	before func()
}

func (v veil) Accept() (net.Conn, error) {
	if v.before != nil {
		v.before()
	}
	c, err := v.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return struct{ net.Conn }{c}, nil
}
