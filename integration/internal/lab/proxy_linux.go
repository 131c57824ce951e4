package lab

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Proxy relays TCP from a host, and holds the bytes for half a round trip each way.
// A server on that host sees a peer that acknowledges at once and answers late.
type Proxy struct {
	Host      *Host
	RoundTrip time.Duration
}

// Dial connects through the proxy. It fails if the proxy cannot reach addr, so that a
// client can tell a refusal from a loss.
func (p Proxy) Dial(ctx context.Context, addr string) (net.Conn, error) {
	server, err := p.Host.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	client, relay, err := socketPair()
	if err != nil {
		_ = server.Close()
		return nil, err
	}
	go func() {
		defer server.Close()
		defer relay.Close()
		var directions sync.WaitGroup
		directions.Go(func() { p.forward(server, relay) })
		directions.Go(func() { p.forward(relay, server) })
		directions.Wait()
	}()
	return client, nil
}

func (p Proxy) forward(dst, src net.Conn) {
	// A write fails when dst has gone, and the other direction passes that on.
	delay(src, p.RoundTrip/2, func() bool { return true }, func(b []byte) { _, _ = dst.Write(b) })
	_ = dst.(interface{ CloseWrite() error }).CloseWrite()
}

func socketPair() (a, b net.Conn, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	a, errA := adopt(fds[0])
	b, errB := adopt(fds[1])
	return a, b, errors.Join(errA, errB)
}

func adopt(fd int) (net.Conn, error) {
	f := os.NewFile(uintptr(fd), "proxy")
	defer func() { _ = f.Close() }()
	return net.FileConn(f)
}
