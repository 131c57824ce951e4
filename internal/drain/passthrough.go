package drain

import (
	"errors"
	"io"
	"net"
	"syscall"

	"github.com/lastcall/lastcall/internal/verdict"
)

// Read is that of the accepted connection, until the drain has closed it.
func (c *Conn) Read(p []byte) (int, error) {
	if c.stage() == verdict.Closed {
		return 0, net.ErrClosed
	}
	if c.buffer != nil {
		c.mu.Lock()
		c.buffer.offer(p)
		c.mu.Unlock()
	}
	c.reads.Add(1)
	n, err := c.Conn.Read(p)
	var counted uint64
	if !verdict.Blank(p[:n]) {
		counted = uint64(n)
	}
	c.reads.Add(counted<<readerBits - 1)
	if c.buffer != nil {
		c.mu.Lock()
		c.buffer.fill(p, n)
		c.mu.Unlock()
	}
	if c.stage() == verdict.Open {
		return n, err
	}
	return c.readLate(p[:n], err)
}

// readLate is given a read that ended after the connection began to close. The server must not act on a
// request that it could not answer.
func (c *Conn) readLate(p []byte, err error) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch stage := c.stage(); {
	case stage == verdict.Open, stage == verdict.Released:
		return len(p), err
	case c.ending != nil && c.ending.retired:
		c.ending.late.Add(p)
		return 0, io.EOF
	}
	return 0, &net.OpError{Op: "read", Net: c.table.network, Err: net.ErrClosed}
}

// RemoteAddr is that of the accepted connection. A wrapper for the PROXY protocol reads from the
// client to answer it, so the drain takes a server that is blocked here for one that is reading.
func (c *Conn) RemoteAddr() net.Addr {
	c.reads.Add(1)
	defer c.reads.Add(^uint64(0))
	return c.Conn.RemoteAddr()
}

// LocalAddr is like RemoteAddr.
func (c *Conn) LocalAddr() net.Addr {
	c.reads.Add(1)
	defer c.reads.Add(^uint64(0))
	return c.Conn.LocalAddr()
}

// ReadFrom keeps sendfile and splice.
func (c *Conn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(c.Conn, r) }

// CloseWrite keeps half-close. It returns [errors.ErrUnsupported] if the connection has none.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// CloseRead is like CloseWrite.
func (c *Conn) CloseRead() error {
	if half, ok := c.Conn.(interface{ CloseRead() error }); ok {
		return half.CloseRead()
	}
	return errors.ErrUnsupported
}

// SyscallConn keeps socket options and peer credentials within reach.
func (c *Conn) SyscallConn() (syscall.RawConn, error) {
	if s, ok := c.Conn.(syscall.Conn); ok {
		return s.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// NetConn returns the connection as the listener gave it.
func (c *Conn) NetConn() net.Conn { return c.Conn }
