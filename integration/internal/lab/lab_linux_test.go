package lab

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/internal/testkit"
)

const roundTrip = 200 * time.Millisecond

// listening returns a network whose server listens on port 80.
func listening(t *testing.T, p Path) (*Network, net.Listener) {
	n, err := New(p)
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	testkit.Must(t, err)
	t.Cleanup(n.Close)
	var l net.Listener
	testkit.Must(t, n.Server.Do(func() (err error) {
		l, err = net.Listen("tcp", ":80")
		return err
	}))
	t.Cleanup(func() { _ = l.Close() })
	return n, l
}

// echo times a byte there and back, and gives the round trip that the server's kernel saw.
func echo(t *testing.T, client net.Conn, l net.Listener) (took, seen time.Duration) {
	defer client.Close()
	server, err := l.Accept()
	testkit.Must(t, err)
	defer server.Close()
	go func() { _, _ = io.Copy(server, server) }()
	began := time.Now()
	_, err = client.Write([]byte{1})
	testkit.Must(t, err)
	_, err = client.Read(make([]byte, 1))
	testkit.Must(t, err)
	took = time.Since(began)
	raw, err := server.(*net.TCPConn).SyscallConn()
	testkit.Must(t, err)
	testkit.Must(t, control(raw, func(fd int) error {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		seen = time.Duration(info.Min_rtt) * time.Microsecond
		return err
	}))
	return took, seen
}

func TestKernelSeesThePath(t *testing.T) {
	n, l := listening(t, Path{RoundTrip: roundTrip})
	for _, ip := range []string{ServerIPv4, ServerIPv6} {
		c, err := n.Client.Dial(t.Context(), net.JoinHostPort(ip, "80"))
		testkit.Must(t, err)
		if took, seen := echo(t, c, l); took < roundTrip || seen < roundTrip {
			t.Errorf("%s: an echo took %v and the kernel saw %v, want at least %v", ip, took, seen, roundTrip)
		}
	}
}

func TestProxyHidesTheRoundTrip(t *testing.T) {
	n, l := listening(t, Path{})
	c, err := Proxy{n.Server, roundTrip}.Dial(t.Context(), ServerIPv4+":80")
	testkit.Must(t, err)
	if took, seen := echo(t, c, l); took < roundTrip || seen >= roundTrip {
		t.Errorf("an echo took %v and the kernel saw %v, want %v between them", took, seen, roundTrip)
	}
}

func TestPacketsAreDropped(t *testing.T) {
	lossy, _ := listening(t, Path{Loss: 1})
	severed, _ := listening(t, Path{})
	severed.Sever()
	for name, n := range map[string]*Network{"lossy": lossy, "severed": severed} {
		ctx, cancel := context.WithTimeout(t.Context(), roundTrip)
		_, err := n.Client.Dial(ctx, ServerIPv4+":80")
		cancel()
		if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
			t.Errorf("%s: got %v, want a timeout", name, err)
		}
	}
}
