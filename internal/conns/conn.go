// Package conns is the connection tracking that both servers share: a listener
// that closes without dropping anything, and a table of what it accepted.
package conns

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// A Conn is an accepted connection, with the state S that its server keeps.
//
// A server either uses the Conn in place of the connection, and it counts the
// bytes and sees the close, or keeps the connection bare, and the Conn asks the
// kernel. Bare is for code that looks at the connection's concrete type.
type Conn[S any] struct {
	net.Conn
	State S

	table    *Table[S]
	bare     bool
	key      any // in table.byKey; guarded by table.mu
	accepted time.Duration

	received, sent atomic.Uint64
	writers        atomic.Int32
	notPreface     atomic.Bool
	restedAt       atomic.Int64  // a time.Duration on the table's clock
	restedAfter    atomic.Uint64 // bytes received by then
	handshake      *handshake    // only the reader uses it
	lingering      atomic.Bool
	spare          atomic.Pointer[os.File] // a second descriptor of a bare socket

	// Only the drain uses these.
	seen    Traffic
	seenAt  time.Duration
	sampled bool
}

// Traffic is what has passed over a connection.
type Traffic struct {
	Known          bool
	Received, Sent uint64
	Backlog        bool // data cannot be sent until the peer reads
	Ignored        bool // the peer of a Unix socket has not read what it was sent
}

// prefaceStart tells HTTP/2's preface from every HTTP/1 method.
const prefaceStart = "PRI"

func (c *Conn[S]) Read(p []byte) (int, error) {
	if c.handshake != nil {
		return c.readHandshake(p)
	}
	n, err := c.Conn.Read(p)
	if n > 0 {
		if before := c.received.Load(); before < uint64(len(prefaceStart)) {
			want := prefaceStart[before:]
			if size := min(n, len(want)); string(p[:size]) != want[:size] {
				c.notPreface.Store(true)
			}
		}
		c.received.Add(uint64(n))
	}
	return n, err
}

func (c *Conn[S]) Write(p []byte) (int, error) {
	c.writers.Add(1)
	n, err := c.Conn.Write(p)
	c.sent.Add(uint64(n))
	c.writers.Add(-1)
	return n, err
}

// ReadFrom keeps sendfile and splice.
func (c *Conn[S]) ReadFrom(r io.Reader) (int64, error) {
	c.writers.Add(1)
	defer c.writers.Add(-1)
	n, err := io.Copy(c.Conn, r)
	c.sent.Add(uint64(n))
	return n, err
}

// WriteTo keeps splice for hijacked connections, whose traffic does not matter.
func (c *Conn[S]) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, c.Conn) }

// CloseWrite keeps half-close.
func (c *Conn[S]) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// CloseRead keeps half-close.
func (c *Conn[S]) CloseRead() error {
	if half, ok := c.Conn.(interface{ CloseRead() error }); ok {
		return half.CloseRead()
	}
	return errors.ErrUnsupported
}

// SyscallConn keeps socket options and peer credentials within reach.
func (c *Conn[S]) SyscallConn() (syscall.RawConn, error) {
	if s, ok := c.Conn.(syscall.Conn); ok {
		return s.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// NetConn returns the connection as it was accepted.
func (c *Conn[S]) NetConn() net.Conn { return c.Conn }

// Bare reports whether the server uses the connection as it was accepted.
func (c *Conn[S]) Bare() bool { return c.bare }

// Age returns the time since the connection was accepted.
func (c *Conn[S]) Age() time.Duration { return c.table.now() - c.accepted }

// Rest says that everything received so far has been dealt with.
func (c *Conn[S]) Rest() {
	c.restedAt.Store(int64(c.table.now()))
	c.restedAfter.Store(c.received.Load())
}

// Stirred reports whether anything but a TLS handshake was read since Rest. It
// is always false for a bare connection.
func (c *Conn[S]) Stirred() bool {
	// In this order, a handshake in progress cannot look like more.
	return c.received.Load() > c.restedAfter.Load()
}

// Unread reports whether the kernel holds bytes that the server has yet to read.
func (c *Conn[S]) Unread() bool { return readable(innermost(c.Conn)) }

// BeganPreface reports whether a connection without TLS began like HTTP/2.
func (c *Conn[S]) BeganPreface() bool {
	return c.received.Load() >= uint64(len(prefaceStart)) && !c.notPreface.Load()
}

// Traffic returns the connection's counters.
func (c *Conn[S]) Traffic() Traffic {
	kernel := kernelTraffic(c.socket())
	if c.Bare() {
		return kernel
	}
	return Traffic{Known: true, Received: c.received.Load(), Sent: c.sent.Load(), Backlog: kernel.Backlog || c.writers.Load() > 0}
}

// KernelCounts reports whether Traffic would be known for c if it were left bare.
func KernelCounts(c net.Conn) bool { return kernelTraffic(c).Known }

// QuietFor returns how long the connection has carried nothing, as far as Rest
// and earlier calls tell. Only the drain may call it.
func (c *Conn[S]) QuietFor() time.Duration {
	now, traffic := c.table.now(), c.Traffic()
	rested := time.Duration(c.restedAt.Load())
	switch {
	case !c.sampled && !c.Bare() && !c.Stirred() && !traffic.Backlog:
		c.seenAt = rested
	case !c.sampled || traffic != c.seen || traffic.Backlog:
		c.seenAt = now
	}
	c.seen, c.sampled = traffic, true
	return now - max(c.seenAt, rested)
}

func innermost(c net.Conn) net.Conn {
	for {
		wrapper, ok := c.(interface{ NetConn() net.Conn })
		if !ok {
			return c
		}
		c = wrapper.NetConn()
	}
}

// control runs f with the descriptor of a connection or listener.
func control(socket io.Closer, f func(fd uintptr)) error {
	s, ok := socket.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(f)
}
