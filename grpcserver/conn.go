package grpcserver

import (
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/drain"
)

// conns tells the drain when each connection's handshake has ended. All that grpc-go shows of a
// connection is its addresses, so it is found again by the identity of its local one.
type conns struct {
	mu          sync.Mutex
	blind       bool // Handshakes cannot be followed, since the server's credentials replace the addresses.
	greeting    map[net.Addr]greeting
	pruneAt     int
	established map[*conn]struct{}
}

type greeting struct {
	*drain.Conn
	detached bool
}

// A conn is a connection whose handshake has ended.
type conn struct {
	greeting
	called atomic.Bool
}

type listener struct {
	net.Listener
	conns *conns
}

// Accept hands real sockets over as they are. grpc-go sets its TCP user timeout, and pools its read
// buffers, only on those, and credentials may look for a Unix socket.
func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := accepted.(*drain.Conn)
	switch c.NetConn().(type) {
	case *net.TCPConn, *net.UnixConn:
		socket := c.Detach()
		l.conns.expect(greeting{c, true})
		return socket, nil
	}
	c.SetState(drain.StateHandshake)
	return &wrapped{Conn: c, conns: l.conns}, nil
}

type wrapped struct {
	*drain.Conn
	conns   *conns
	greeted atomic.Bool
}

// SetDeadline sees the handshake end, which is when grpc-go clears its deadline. Any sooner,
// LocalAddr might block, as it does for the PROXY protocol.
func (w *wrapped) SetDeadline(t time.Time) error {
	if t.IsZero() && !w.greeted.Swap(true) {
		w.Keep()
		w.conns.expect(greeting{w.Conn, false})
	}
	return w.Conn.SetDeadline(t)
}

// isSocketAddr reports whether addr is a pointer, which tells sockets apart.
func isSocketAddr(addr net.Addr) bool {
	switch addr.(type) {
	case *net.TCPAddr, *net.UnixAddr:
		return true
	}
	return false
}

func (cs *conns) expect(g greeting) {
	addr := g.LocalAddr()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.blind || !isSocketAddr(addr) {
		return
	}
	// Nothing tells of a handshake that has failed.
	if len(cs.greeting) > cs.pruneAt {
		maps.DeleteFunc(cs.greeting, func(_ net.Addr, g greeting) bool { return !g.detached || isClosed(g.Conn) })
		cs.pruneAt = 2*len(cs.greeting) + 64
	}
	cs.greeting[addr] = g
	if g.detached {
		g.SetState(drain.StateHandshake)
	}
}

func isClosed(c *drain.Conn) bool {
	raw, err := c.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

// establish returns the connection whose handshake has ended, or nil if it is not known.
func (cs *conns) establish(local net.Addr) *conn {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	var g greeting
	if isSocketAddr(local) {
		g = cs.greeting[local]
		delete(cs.greeting, local)
	}
	if g.Conn == nil {
		// It may be any of them, so none may be closed as a stalled handshake.
		for addr, g := range cs.greeting {
			if g.detached {
				cs.blind = true
				g.Keep()
				delete(cs.greeting, addr)
			}
		}
		return nil
	}
	g.Keep()
	c := &conn{greeting: g}
	cs.established[c] = struct{}{}
	return c
}

func (cs *conns) end(c *conn) {
	cs.mu.Lock()
	delete(cs.established, c)
	cs.mu.Unlock()
	if c.detached {
		_ = c.Close() // grpc-go has closed the socket already.
	}
}

// markAllActive is for when a connection that is still open must have a stream, such as a reply that
// flow control is holding back.
func (cs *conns) markAllActive() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c := range cs.established {
		c.SetState(drain.StateActive)
	}
}
