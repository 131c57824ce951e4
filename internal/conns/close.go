package conns

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// Close is the server's close. If the table's Linger says so, the connection stays
// open, and in the table, until the peer has had what was written.
func (c *Conn[S]) Close() error {
	if c.lingering.Load() {
		return nil
	}
	if c.table.Linger == nil || !c.table.Linger(c) {
		return c.Abort()
	}
	c.linger(innermost(c.Conn))
	return nil
}

// Abort closes the connection at once, and takes it out of the table.
func (c *Conn[S]) Abort() error {
	defer c.table.remove(c)
	if spare := c.spare.Load(); spare != nil {
		_ = spare.Close()
	}
	if c.Bare() {
		return innermost(c.Conn).Close() // Closing TLS would wait for a frozen peer.
	}
	return c.Conn.Close()
}

// Outlast makes a bare connection linger once its server has closed it.
func (c *Conn[S]) Outlast() {
	if c.Bare() && c.spare.Load() == nil {
		c.spare.Store(duplicate(innermost(c.Conn)))
	}
}

// Lingering reports whether the server has closed the connection and only the
// delivery of its last bytes is left.
func (c *Conn[S]) Lingering() bool { return c.lingering.Load() }

type socket interface {
	io.ReadCloser
	SetReadDeadline(time.Time) error
}

func (c *Conn[S]) socket() socket {
	if spare := c.spare.Load(); spare != nil {
		return spare
	}
	return innermost(c.Conn)
}

// linger discards input until the peer hangs up, or has everything and is quiet. A
// closed socket would answer the next byte, such as an HTTP/2 window update, with a
// reset that destroys the part of the response still on its way.
func (c *Conn[S]) linger(s socket) {
	if c.lingering.Swap(true) {
		return
	}
	closeWrite(s)
	go func() {
		defer func() { _ = c.Abort() }()
		for discard := make([]byte, 512); ; {
			_ = s.SetReadDeadline(time.Now().Add(QuietTime))
			_, err := s.Read(discard)
			if err != nil && (!errors.Is(err, os.ErrDeadlineExceeded) || !kernelTraffic(s).Backlog) {
				return
			}
		}
	}()
}

// Gone reports whether the connection was closed behind the table's back, as a bare
// one always is, and if so takes it out.
func (c *Conn[S]) Gone() bool {
	if !errors.Is(control(innermost(c.Conn), func(uintptr) {}), net.ErrClosed) {
		return false
	}
	if spare := c.spare.Load(); spare != nil {
		c.linger(spare)
		return false
	}
	c.table.remove(c)
	return true
}

// Forget takes a bare connection out of the table on its server's word that it is
// closed.
func (c *Conn[S]) Forget() {
	if c.Bare() {
		c.table.remove(c)
	}
}
