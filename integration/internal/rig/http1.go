package rig

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"
)

// An http1Session is written out because net/http's client repeats some requests.
type http1Session struct {
	Endpoint
	conn   net.Conn
	reader *bufio.Reader
}

func (s *http1Session) Send() error {
	if s.conn != nil && hungUp(s.conn) {
		s.Close()
	}
	if s.conn == nil {
		c, err := s.connect(context.Background(), "http/1.1")
		if err != nil {
			return err
		}
		s.conn, s.reader = c, bufio.NewReader(c)
	}
	_ = s.conn.SetDeadline(time.Now().Add(longestCall))
	// A failed write shows as a failed read.
	_, _ = fmt.Fprintf(s.conn, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: 1\r\n\r\nx", s.Target)
	resp, err := http.ReadResponse(s.reader, nil)
	if err == nil {
		err = finish(resp)
	}
	if err != nil || resp.Close {
		s.Close()
	}
	return err
}

func (s *http1Session) Close() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

// hungUp reports whether an idle connection has anything to read, which can only be
// its end. It asks the kernel, since a goroutine that watched could learn it late.
func hungUp(c net.Conn) bool {
	for {
		wrapper, ok := c.(interface{ NetConn() net.Conn })
		if !ok {
			break
		}
		c = wrapper.NetConn()
	}
	raw, err := c.(syscall.Conn).SyscallConn()
	if err != nil {
		return true
	}
	var peeked error
	err = raw.Control(func(fd uintptr) { _, _, peeked = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) })
	return err != nil || !errors.Is(peeked, syscall.EAGAIN)
}
