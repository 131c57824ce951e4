package grpcserver

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/conns"
)

// greetingSize is HTTP/2's preface and an empty SETTINGS frame.
const greetingSize = 24 + 9

type conn = conns.Conn[connState]

type connState struct {
	usage
	greeted atomic.Bool // known only if the connection is wrapped
	stalled atomic.Bool // it seems to hold a reply that flow control keeps back

	// Only the sweeper uses these.
	atStop            conns.Traffic
	greetingAtStop    bool
	busyAt, readingAt time.Time
}

// admit leaves real sockets bare. grpc-go sets its TCP user timeout, and pools its
// read buffers, only on those, and credentials may look for a Unix socket.
func (r *running) admit(accepted net.Conn) net.Conn {
	r.lastAccept = time.Now()
	_, isTCP := accepted.(*net.TCPConn)
	_, isUnix := accepted.(*net.UnixConn)
	if (isUnix || isTCP && conns.KernelCounts(accepted)) && isSocketAddr(accepted.RemoteAddr()) {
		r.table.Watch(accepted, accepted.RemoteAddr())
		return accepted
	}
	return wrapped{r.table.Wrap(accepted), r.calls}
}

// isSocketAddr reports whether addr is a pointer, which tells sockets apart.
func isSocketAddr(addr net.Addr) bool {
	switch addr.(type) {
	case *net.TCPAddr, *net.UnixAddr:
		return true
	}
	return false
}

type wrapped struct {
	*conn
	calls *calls
}

// SetDeadline sees the handshake end, which is when grpc-go clears its deadline. Any
// sooner, RemoteAddr might block, as it does for the PROXY protocol.
func (w wrapped) SetDeadline(t time.Time) error {
	if t.IsZero() && !w.State.greeted.Swap(true) {
		if addr := w.RemoteAddr(); isSocketAddr(addr) && !w.calls.table.Index(w.conn, addr) {
			w.calls.ambiguous.Store(true)
		}
	}
	return w.conn.SetDeadline(t)
}

// greeting reports whether c is certainly still in its handshake.
func greeting(c *conn, t conns.Traffic) bool {
	if !c.Bare() {
		return !c.State.greeted.Load()
	}
	return t.Known && (t.Received < greetingSize || t.Sent == 0)
}

type connUse struct{ called, busy bool }

// usage errs towards "in use" where calls cannot be told apart by connection.
func (r *running) usage(c *conn) connUse {
	return connUse{
		called: !r.tracked || c.State.called.Load() || r.strays.called.Load(),
		busy:   !r.tracked || c.State.handlers.Load() > 0 || r.strays.handlers.Load() > 0,
	}
}
