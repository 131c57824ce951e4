package drain_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

func listen(t *testing.T, network, address string) net.Listener {
	t.Helper()
	l, err := net.Listen(network, address)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestQueueIsServedAndNewClientsAreRefused(t *testing.T) {
	for name, where := range map[string]func(*testing.T) []netserver.Option{
		"bound": func(*testing.T) []netserver.Option { return []netserver.Option{anyPort} },
		"unix": func(t *testing.T) []netserver.Option {
			return []netserver.Option{netserver.Address("unix:" + filepath.Join(t.TempDir(), "s"))}
		},
		"exclusive": func(t *testing.T) []netserver.Option {
			return []netserver.Option{netserver.Listener(listen(t, "tcp", "127.0.0.1:0")), netserver.Exclusive()}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			resume := make(chan struct{})
			s := start(t, netserver.New(serveLines(echo), append(where(t), slowly(resume))...))
			var queued []*client
			for range 20 {
				queued = append(queued, s.dial().send("tea\n"))
			}
			s.beginDrain()
			if c, err := net.Dial(s.addr.Network(), s.addr.String()); err == nil {
				_ = c.Close()
				t.Error("a new client got in")
			}
			close(resume)
			for _, c := range queued {
				c.want("tea")
			}
			if report := s.wantClean(); len(report.Failures) > 0 {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestFullServerSendsItsClientsAway(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	accepted := make(chan net.Conn, 1)
	s := start(t, netserver.Build(func(context.Context) (netserver.Service, error) {
		sentAway := make(chan struct{})
		return netserver.Service{
			Serve: func(l net.Listener) error {
				c, err := l.Accept()
				if err == nil {
					c.(*drain.Conn).Keep()
					accepted <- c
					<-sentAway
					err = c.Close()
				}
				return err
			},
			GracefulStop: func() { close(sentAway) },
		}, nil
	}, anyPort), lifecycle.GracePeriod(time.Hour))
	first := s.dial()
	<-accepted
	s.dial().send("tea\n")
	s.Stop(nil)
	if _, err := first.r.ReadByte(); !errors.Is(err, io.EOF) || first.Close() != nil {
		t.Fatalf("the first client read %v", err)
	}
	if report := s.Shutdown(); report.Err() != nil || !strings.Contains(report.String(), "open files or connections): 1") {
		t.Errorf("%v", report)
	}
}

func TestQueueThatIsLeftAtTheDeadlineIsCounted(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(func(l net.Listener) error {
		c, err := l.Accept()
		if err == nil {
			err = netserver.Handle(c, "", "", func(ctx context.Context) { <-ctx.Done() })
		}
		return err
	}, anyPort), lifecycle.GracePeriod(300*time.Millisecond))
	for range 6 {
		s.dial().send("tea\n")
	}
	if report := s.Shutdown(); report.Lost != 5 || len(report.CutWork) != 1 {
		t.Errorf("%v", report)
	}
}

// With TCP_DEFER_ACCEPT, the kernel keeps a connection in its handshake until its first byte.
func deferAccept(seconds int) netserver.Option {
	return netserver.ListenConfig(deferringBinder(seconds))
}

func deferringBinder(seconds int) net.ListenConfig {
	return net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) (err error) {
		return errors.Join(c.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, seconds) }), err)
	}}
}

func TestHandshakeUnderWayIsServed(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), anyPort, deferAccept(30)))
	c := s.dial()
	s.beginDrain()
	time.Sleep(200 * time.Millisecond)
	c.send("tea\n").want("tea")
	s.wantClean()
}

func TestShutdownWaitsForTheAcknowledgement(t *testing.T) {
	for name, wrap := range map[string]func(net.Listener) net.Listener{"plain": nil, "wrapped": func(l net.Listener) net.Listener { return veil{Listener: l} }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const size = 512 << 10
			s := start(t, netserver.New(serveLines(func(ctx context.Context, _ string) string {
				<-lifecycle.UntilDrain(ctx).Done()
				return strings.Repeat("x", size)
			}), anyPort, netserver.Wrap(wrap)))
			c := s.dial()
			testkit.Must(t, c.Conn.(*net.TCPConn).SetReadBuffer(64<<10))
			c.send("large\n")
			s.beginDrain()
			time.Sleep(1500 * time.Millisecond)
			if phase := s.Snapshot().Phase; phase != lifecycle.PhaseDrain {
				t.Errorf("the shutdown is at %s with the response unread", phase)
			}
			c.send("a byte that a closed socket would answer with a reset")
			if n, err := io.Copy(io.Discard, c); n != size+1 {
				t.Errorf("got %d bytes, %v", n, err)
			}
			s.wantClean()
		})
	}
}

// A hoarder's connections write nothing until they are closed.
type hoarder struct{ net.Listener }

type hoarded struct {
	net.Conn
	held []byte
}

func (h hoarder) Accept() (net.Conn, error) {
	c, err := h.Listener.Accept()
	return &hoarded{Conn: c}, err
}

func (h *hoarded) Write(p []byte) (int, error) { h.held = append(h.held, p...); return len(p), nil }

func (h *hoarded) Close() error {
	_, err := h.Conn.Write(h.held)
	return errors.Join(err, h.Conn.Close())
}

func TestWrapperWritesAsItCloses(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), anyPort, netserver.Wrap(func(l net.Listener) net.Listener { return hoarder{l} })))
	c := s.dial()
	s.Stop(nil)
	c.send("tea\n").want("tea")
	s.wantClean()
}

func TestWhatCannotBeDoneIsSaidOnce(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), netserver.Listener(veil{Listener: listen(t, "tcp", "127.0.0.1:0")}), netserver.Exclusive()))
	for range 3 {
		s.dial().send("a\n").want("a")
	}
	summary := s.wantClean().String()
	if strings.Count(summary, "could not turn new clients away") != 1 || strings.Count(summary, "could not see whether clients had all") != 1 {
		t.Error(summary)
	}
}

// An asyncVeil takes connections in on a goroutine, and lets them out two at a time with nothing that
// leads back to their sockets.
type asyncVeil struct {
	net.Listener
	once  sync.Once
	conns chan net.Conn
}

type disguised struct{ net.Conn }

func (disguised) LocalAddr() net.Addr { return &net.TCPAddr{} }

func (v *asyncVeil) Accept() (net.Conn, error) {
	v.once.Do(func() {
		go func() {
			defer close(v.conns)
			for {
				first, _ := v.Listener.Accept()
				second, err := v.Listener.Accept()
				if err != nil {
					return
				}
				v.conns <- disguised{second}
				v.conns <- disguised{first}
			}
		}()
	})
	if c, ok := <-v.conns; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func TestConnectionThatCannotBeTracedIsNotTakenForSilent(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := start(t, netserver.New(serveLines(func(_ context.Context, line string) string { time.Sleep(3 * time.Second); return line }), anyPort,
		netserver.Wrap(func(l net.Listener) net.Listener { return &asyncVeil{Listener: l, conns: make(chan net.Conn)} })))
	first, second := s.dial().send("a\n"), s.dial().send("b\n")
	if report := s.wantClean(); !strings.Contains(report.String(), "NetConn") {
		t.Errorf("%v", report)
	}
	first.want("a")
	second.want("b")
}

func TestUnixSocketFiles(t *testing.T) {
	startAt := func(path string, opts ...netserver.Option) (*lifecycle.App, error) {
		app := newApp()
		lifecycle.Add(app, "lines", netserver.New(serveLines(echo), append(opts, netserver.Address("unix:"+path))...))
		t.Cleanup(func() { app.Shutdown() })
		return app, app.Start(t.Context())
	}
	t.Run("a stale one is replaced", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "s")
		stale := listen(t, "unix", path).(*net.UnixListener)
		stale.SetUnlinkOnClose(false)
		testkit.Must(t, stale.Close())
		app, err := startAt(path, netserver.SocketMode(0o660))
		testkit.Must(t, err)
		if info, err := os.Stat(path); err != nil || info.Mode() != fs.ModeSocket|0o660 {
			t.Errorf("%v, %v", info, err)
		}
		app.Shutdown()
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("after the stop: %v", err)
		}
	})
	t.Run("a live one and other files are left alone", func(t *testing.T) {
		live, file := filepath.Join(t.TempDir(), "s"), filepath.Join(t.TempDir(), "f")
		listen(t, "unix", live)
		testkit.Must(t, os.WriteFile(file, nil, 0o600))
		for _, path := range []string{live, file} {
			before, _ := os.Stat(path)
			_, err := startAt(path)
			if after, _ := os.Stat(path); !errors.Is(err, syscall.EADDRINUSE) || !os.SameFile(before, after) {
				t.Errorf("%s: %v", path, err)
			}
		}
	})
	t.Run("a successor's is not removed", func(t *testing.T) {
		for _, supplied := range []bool{false, true} {
			path := filepath.Join(t.TempDir(), "s")
			var l net.Listener
			if supplied {
				l = listen(t, "unix", path)
			}
			app, err := startAt(path, netserver.Listener(l))
			testkit.Must(t, errors.Join(err, os.Remove(path)))
			listen(t, "unix", path)
			testkit.Must(t, app.Shutdown().Err())
			_, err = os.Stat(path)
			testkit.Must(t, err)
		}
	})
}
