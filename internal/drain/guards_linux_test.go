package drain_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

// handOver is a server that gives its connections to the test.
func handOver(to chan<- *drain.Conn) func(net.Listener) error {
	return func(l net.Listener) error {
		for {
			c, err := l.Accept()
			if err != nil {
				return err
			}
			to <- c.(*drain.Conn)
		}
	}
}

// connect returns both ends of a connection to a new server.
func connect(t *testing.T, opts ...lifecycle.Option) (*site, *client, *drain.Conn) {
	conns := make(chan *drain.Conn)
	s := start(t, netserver.New(handOver(conns), anyPort), opts...)
	c := s.dial()
	return s, c, <-conns
}

// connectAndHoldDrain returns the server's end of a connection. A second connection keeps the drain
// from ending, so that a test can use the first after the drain has closed it.
func connectAndHoldDrain(t *testing.T, serverOpts []netserver.Option, opts ...lifecycle.Option) (_ *site, _ *drain.Conn, letDrainEnd func()) {
	conns := make(chan *drain.Conn)
	s := start(t, netserver.New(handOver(conns), append(serverOpts, anyPort)...), opts...)
	s.dial()
	first := <-conns
	s.dial()
	holder := <-conns
	holder.Keep()
	return s, first, func() {
		holder.SetState(drain.StateActive)
		testkit.Must(t, holder.Close())
	}
}

// fill writes until the client's window is shut, so that nothing more is acknowledged until it reads.
func fill(t *testing.T, c net.Conn) (n int) {
	testkit.Must(t, c.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
	for chunk := make([]byte, 64<<10); ; {
		more, err := c.Write(chunk)
		n += more
		if err != nil {
			return n
		}
	}
}

func tcpState(t *testing.T, c syscall.Conn) (state uint8) {
	raw, err := c.SyscallConn()
	testkit.Must(t, err)
	testkit.Must(t, raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		testkit.Must(t, err)
		state = info.State
	}))
	return state
}

func TestRequestThatCrossesTheCloseIsCountedAndNotRun(t *testing.T) {
	testkit.Slow(t)
	for late, lost := range map[string]int{"second\n": 1, "\r\n": 0} {
		t.Run(fmt.Sprintf("%q", late), func(t *testing.T) {
			t.Parallel()
			// While the client does not read, it neither sees the close nor acknowledges it. The drain
			// retires such a connection at nine tenths of its time.
			s, c, server := connect(t, lifecycle.GracePeriod(10*time.Second))
			testkit.Must(t, netserver.Handle(server, "", "", func(context.Context) { fill(t, server) }))
			read := make(chan error)
			go func() { _, err := server.Read(make([]byte, 64)); read <- err }()
			for s.beginDrain(); tcpState(t, server) != unix.BPF_TCP_FIN_WAIT1; {
				time.Sleep(time.Millisecond)
			}
			c.send(late)
			if err := <-read; !errors.Is(err, io.EOF) {
				t.Errorf("the server read %v", err)
			}
			if err := netserver.Handle(server, "", "", func(context.Context) { t.Error("it ran") }); !errors.Is(err, lifecycle.ErrStopping) {
				t.Errorf("Handle: %v", err)
			}
			_, _ = io.Copy(io.Discard, c)
			if report := s.Shutdown(); report.Lost != lost || strings.Count(report.String(), "netserver.IdleHold): 1") != lost {
				t.Errorf("%v", report)
			}
		})
	}
}

// A server may have read a request together with the end of the handshake, and come to it late.
func TestRequestOnADroppedConnectionIsCountedAndNotRun(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for remedy, options := range map[string]struct{ hold, grace time.Duration }{
		"a client that does not stall in its handshake": {0, time.Minute},
		"a longer GracePeriod":                          {time.Minute, 8 * time.Second},
	} {
		t.Run(remedy, func(t *testing.T) {
			t.Parallel()
			s, dropped, letDrainEnd := connectAndHoldDrain(t, []netserver.Option{netserver.IdleHold(options.hold)}, lifecycle.GracePeriod(options.grace))
			dropped.SetState(drain.StateHandshake)
			s.beginDrain()
			_, _ = dropped.Read(make([]byte, 1)) // It returns once the sweep has closed the socket.
			if err := netserver.Handle(dropped, "", "", func(context.Context) { t.Error("it ran") }); !errors.Is(err, lifecycle.ErrStopping) {
				t.Errorf("Handle: %v", err)
			}
			letDrainEnd()
			if report := s.Shutdown(); report.Lost != 1 || !strings.Contains(report.String(), "(try "+remedy+")") {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestSpareLineEndThatNobodyReadsIsNotCountedAtTheClose(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s, c, server := connect(t, lifecycle.GracePeriod(10*time.Second))
	socket := server.Detach()
	testkit.Must(t, netserver.Handle(server, "", "", func(context.Context) { fill(t, socket) }))
	for s.beginDrain(); tcpState(t, server) != unix.BPF_TCP_FIN_WAIT1; {
		time.Sleep(time.Millisecond)
	}
	_, _ = io.Copy(io.Discard, c.send("\r\n"))
	if report := s.Shutdown(); report.Lost > 0 {
		t.Errorf("%v", report)
	}
}

func TestCutResponseEndsInAReset(t *testing.T) {
	t.Parallel()
	s, c, server := connect(t, lifecycle.GracePeriod(0))
	go func() {
		_ = netserver.Handle(server, "", "", func(ctx context.Context) {
			_, _ = io.WriteString(server, "first row\n")
			<-ctx.Done()
		})
	}()
	c.want("first row")
	s.Shutdown()
	if _, err := c.r.ReadByte(); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client read %v", err)
	}
}

func TestServersCloseSucceedsAfterTheDrains(t *testing.T) {
	t.Parallel()
	s, first, letDrainEnd := connectAndHoldDrain(t, nil)
	s.beginDrain()
	_, _ = first.Read(make([]byte, 1)) // It returns once the sweep has closed the socket.
	if err, again := first.Close(), first.Close(); err != nil || !errors.Is(again, net.ErrClosed) {
		t.Errorf("the first Close gave %v, and the second %v", err, again)
	}
	letDrainEnd()
	s.wantClean()
}

func TestDetachedSocketOutlastsItsServersClose(t *testing.T) {
	for _, kept := range []bool{false, true} {
		t.Run(fmt.Sprint("kept ", kept), func(t *testing.T) {
			t.Parallel()
			s, c, server := connect(t)
			socket, size := server.Detach(), 0
			if kept {
				server.Keep()
			}
			testkit.Must(t, netserver.Handle(server, "", "", func(context.Context) {
				s.beginDrain()
				size = fill(t, socket)
			}))
			if kept {
				time.Sleep(time.Second) // That is how long grpc-go waits.
			}
			testkit.Must(t, socket.Close())
			c.send("a byte that a closed socket would answer with a reset")
			if n, err := io.Copy(io.Discard, c); int(n) != size || err != nil {
				t.Errorf("got %d of %d bytes, %v", n, size, err)
			}
			testkit.Must(t, c.Close())
			s.wantClean()
		})
	}
}

func TestClientThatSendsBeforeItReadsGetsItsResponse(t *testing.T) {
	t.Parallel()
	s, c, server := connect(t, lifecycle.GracePeriod(time.Minute))
	var size int
	testkit.Must(t, netserver.Handle(server, "", "", func(context.Context) {
		s.beginDrain()
		size = fill(t, server)
		testkit.Must(t, server.Close())
	}))
	c.send(strings.Repeat("x", 16<<20)) // That is more than the buffers hold.
	if n, err := io.Copy(io.Discard, c); int(n) != size || err != nil {
		t.Errorf("got %d of %d bytes, %v", n, size, err)
	}
	s.wantClean()
}

func TestUnreadInputDoesNotTurnTheCloseIntoAReset(t *testing.T) {
	t.Parallel()
	conns := make(chan *drain.Conn)
	s := start(t, netserver.New(handOver(conns), netserver.Address("unix:"+t.TempDir()+"/s")))
	c, server := s.dial().send("unread"), <-conns
	s.beginDrain()
	testkit.Must(t, server.Close())
	if _, err := c.r.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("the client read %v", err)
	}
}

func TestConnectionsClosedDirectlyAreForgotten(t *testing.T) {
	t.Parallel()
	conns := make(chan *drain.Conn)
	s := start(t, netserver.New(handOver(conns), anyPort))
	var first weak.Pointer[drain.Conn]
	for i := range 200 {
		c, server := s.dial(), <-conns
		testkit.Must(t, errors.Join(server.Detach().Close(), c.Close()))
		if i == 0 {
			first = weak.Make(server)
		}
	}
	runtime.GC()
	if first.Value() != nil {
		t.Error("the server still holds its first connection")
	}
}

func TestRestingConnectionIsClosedOnceItsHandlerEnds(t *testing.T) {
	t.Parallel()
	s, c, server := connect(t, lifecycle.GracePeriod(time.Minute))
	go func() { _, _ = server.Read(make([]byte, 1)) }()
	testkit.Must(t, netserver.Handle(server, "", "", func(context.Context) {
		s.beginDrain()
		time.Sleep(100 * time.Millisecond)
	}))
	if _, err := c.r.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("the client read %v", err)
	}
	s.wantClean()
}

func TestCrowdOfIdleConnectionsIsRetired(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), anyPort), lifecycle.GracePeriod(time.Minute))
	for range 600 { // That is enough for the sweep to be shared.
		s.dial().send("a\n").want("a")
	}
	if report := s.wantClean(); len(report.Failures) > 0 {
		t.Errorf("%v", report)
	}
}

func TestSpareLineEndDoesNotHoldAnyServer(t *testing.T) {
	t.Parallel()
	s, c, server := connect(t)
	testkit.Must(t, netserver.Handle(server, "", "", func(context.Context) {}))
	go func() { _, _ = io.Copy(io.Discard, server) }()
	c.send("\r\n")
	s.wantClean()
}

func TestLargestHoldDoesNotOverflow(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), anyPort, netserver.IdleHold(math.MaxInt64)), lifecycle.GracePeriod(time.Minute))
	c := s.dial().send("a\n").want("a")
	s.beginDrain()
	time.Sleep(500 * time.Millisecond)
	c.send("b\n").want("b")
	s.wantClean()
}

func TestSilentClientOfAListenerThatDefersAccept(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(serveLines(echo), anyPort, deferAccept(3600)), lifecycle.GracePeriod(time.Hour))
	s.dial()
	if report := s.wantClean(); !strings.Contains(report.String(), "no complete request on them: 1") {
		t.Errorf("%v", report)
	}
}

func TestPortIsFreedHoweverAUsersFunctionEnds(t *testing.T) {
	t.Parallel()
	for how, end := range map[string]func(){"out of order": func() { panic("out of order") }, "Goexit": runtime.Goexit} {
		for where, build := range map[string]func(net.Listener) *netserver.Server{
			"Wrap": func(l net.Listener) *netserver.Server {
				return netserver.New(serveLines(echo), netserver.Listener(l), netserver.Wrap(func(net.Listener) net.Listener { end(); return nil }))
			},
			"Serve": func(l net.Listener) *netserver.Server {
				return netserver.New(func(net.Listener) error { end(); return nil }, netserver.Listener(l))
			},
			"Accept": func(l net.Listener) *netserver.Server {
				return netserver.New(serveLines(echo), netserver.Listener(veil{l, end}))
			},
			"GracefulStop": func(l net.Listener) *netserver.Server {
				return netserver.Build(func(context.Context) (netserver.Service, error) {
					return netserver.Service{Serve: serveLines(echo), GracefulStop: end}, nil
				}, netserver.Listener(l))
			},
		} {
			l, app := &closeCounter{Listener: listen(t, "tcp", "127.0.0.1:0")}, newApp()
			lifecycle.Add(app, "lines", build(l))
			if app.Start(t.Context()) == nil && where == "Accept" {
				<-app.Stopping().Done()
			}
			if report := app.Shutdown(); !strings.Contains(fmt.Sprint(report.Err()), how) {
				t.Errorf("%s in %s: %v", how, where, report)
			}
			for began := time.Now(); l.closes.Load() == 0; time.Sleep(time.Millisecond) {
				if time.Since(began) > 10*time.Second {
					t.Fatalf("%s in %s: the listener is still open", how, where)
				}
			}
		}
	}
}

type closeCounter struct {
	net.Listener
	closes atomic.Int32
}

func (c *closeCounter) Close() error { defer c.closes.Add(1); return c.Listener.Close() }
