package conformance

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ample is a grace period that no case should use up. It is under the five seconds
// after which net/http and grpc-go give up on a client by themselves.
const ample = 4500 * time.Millisecond

// each runs a case for every protocol at once. Parallel subtests would wait for a
// core each, and these mostly sleep.
func each(t *testing.T, test func(*testing.T, protocol)) { eachThat(t, always, test) }

// eachThat leaves out the protocols for which a case would test nothing.
func eachThat(t *testing.T, applies func(protocol) bool, test func(*testing.T, protocol)) {
	var cases sync.WaitGroup
	for _, p := range protocols() {
		if applies(p) {
			cases.Go(func() { t.Run(p.String(), func(t *testing.T) { test(t, p) }) })
		}
	}
	cases.Wait()
}

func always(protocol) bool        { return true }
func usesTLS(p protocol) bool     { return p.security != "plain" }
func usesHTTP2(p protocol) bool   { return p.wire != "HTTP/1.1" }
func canDownload(p protocol) bool { return p.method != "StreamingInputCall" }

// A scene is an app with one server and the pool that its handlers use.
type scene struct {
	*lifecycletest.Harness
	protocol
	t          *testing.T
	app        *lifecycle.App
	addr       string
	clientTLS  *tls.Config
	entered    chan string
	poolClosed atomic.Bool
	lateUses   atomic.Int32
}

func newScene(t *testing.T, p protocol, h handler, opts ...lifecycle.Option) *scene {
	s := &scene{t: t, protocol: p, entered: make(chan string, 16)}
	var serverTLS *tls.Config
	if p.security != "plain" {
		serverTLS, s.clientTLS = testcert.Pair(t)
	}
	if p.security == "mTLS" {
		serverTLS.ClientAuth = tls.RequireAndVerifyClientCert
	}
	s.app = lifecycle.New(append([]lifecycle.Option{lifecycle.Logger(slog.New(slog.DiscardHandler)), lifecycle.GracePeriod(ample)}, opts...)...)
	pool := s.app.OnClose("pool", func(context.Context) error { s.poolClosed.Store(true); return nil })
	lifecycle.Add(s.app, "server", p.server(serverTLS, func(ctx context.Context, id string) error {
		if id == "quick" {
			return nil
		}
		select {
		case s.entered <- id:
		default:
		}
		err := h(ctx, id)
		if s.poolClosed.Load() {
			s.lateUses.Add(1)
		}
		return err
	}), lifecycle.After(pool))
	s.Harness = lifecycletest.Start(t, s.app)
	s.addr = s.Addr("server")
	return s
}

var errDial = errors.New("could not connect")

func (s *scene) dial(ctx context.Context) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, "tcp", s.addr)
	if err != nil {
		return nil, errors.Join(errDial, err)
	}
	return c, nil
}

func (s *scene) connect() net.Conn {
	c, err := s.dial(s.t.Context())
	s.must(err)
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *scene) newCaller(dial dialer) caller {
	call, hangUp := s.client(s.clientTLS, dial)
	s.t.Cleanup(hangUp)
	return call
}

// begin returns once the request is in its handler.
func (s *scene) begin(ctx context.Context, r request) <-chan error {
	result := make(chan error, 1)
	call := s.newCaller(s.dial)
	go func() { result <- call(ctx, r) }()
	select {
	case <-s.entered:
	case err := <-result:
		s.t.Fatalf("the request did not reach its handler: %v", err)
	}
	return result
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// wantClean stops the app, which must finish inside the grace period.
func (s *scene) wantClean() *lifecycle.Report {
	s.t.Helper()
	report := s.Stop()
	forced := slices.ContainsFunc(report.Steps, func(s lifecycle.Step) bool { return s.Phase == lifecycle.PhaseForce })
	if forced || report.ExitCode() != 0 || s.lateUses.Load() > 0 || !s.poolClosed.Load() {
		s.t.Errorf("reached the deadline: %v; uses after close: %d\n%v", forced, s.lateUses.Load(), report)
	}
	return report
}

// A badLink is a client's connection that can be slow, or freeze.
type badLink struct {
	net.Conn
	pause  time.Duration // for each 8 KiB
	frozen *atomic.Bool
	thaw   <-chan struct{}
	moved  *atomic.Int64
}

func (l badLink) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p[:min(len(p), 8<<10)])
	l.pass(n)
	return n, err
}

func (l badLink) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, 8<<10) {
		l.pass(len(chunk))
		n, err := l.Conn.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (l badLink) pass(n int) {
	if l.frozen.Load() {
		<-l.thaw
	}
	l.moved.Add(int64(n))
	time.Sleep(l.pause * time.Duration(n) / (8 << 10))
}

func (s *scene) overBadLink(dial dialer, pause time.Duration) (caller, badLink) {
	link := badLink{pause: pause, frozen: new(atomic.Bool), thaw: s.t.Context().Done(), moved: new(atomic.Int64)}
	return s.newCaller(func(ctx context.Context) (_ net.Conn, err error) {
		own := link
		own.Conn, err = dial(ctx)
		return own, err
	}), link
}
