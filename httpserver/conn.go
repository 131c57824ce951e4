package httpserver

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/h2frames"
)

// A conn is an accepted connection. It tells the drain what net/http is doing with it. Without TLS
// it is what net/http reads from, and with the server's own TLS it is what crypto/tls reads from.
type conn struct {
	*drain.Conn
	r      *running
	secure *tls.Conn       // It is nil without TLS.
	ctx    context.Context // It is set if the program's hooks saw the connection ahead of its TLS handshake.
	http2  atomic.Pointer[http2Conn]

	// Only the goroutine that reads uses these, and net/http's hooks while nothing reads.
	http1    http1
	records  records
	expected string // This must still come for the connection's first bytes to be HTTP/2's preface.
	preface  bool   // The connection's first bytes match the start of HTTP/2's preface.

	detached    bool        // Its listener does the TLS, so its bytes do not pass through here.
	established bool        // net/http has begun on HTTP/1 or HTTP/2.
	served      atomic.Bool // It has carried an HTTP/2 request.
	hijacked    atomic.Bool

	ageTimer atomic.Pointer[time.Timer]
	aged     atomic.Bool // It is past MaxConnectionAge.
}

// resetAvoidance is how long net/http waits before it closes a connection whose client may still be
// sending, since the reset that follows can destroy the response.
const resetAvoidance = 500 * time.Millisecond

// An encrypted connection is what net/http takes for one with TLS.
type encrypted interface{ ConnectionState() tls.ConnectionState }

func (c *conn) Read(p []byte) (int, error) {
	if c.secure != nil {
		c.beforeRead()
		n, err := c.Conn.Read(p)
		c.records.follow(p[:n])
		c.http1.unexplained = true
		return n, err
	}
	if h := c.http2.Load(); h != nil {
		return h.Read(p)
	}
	c.beforeRead()
	n, err := c.Conn.Read(p)
	c.afterRead(p[:n])
	if c.expected != "" && n > 0 {
		c.lookForPreface(p[:n])
	}
	return n, err
}

// lookForPreface is given the next bytes of a connection without TLS. The frames after a preface are
// followed whether net/http serves them or a handler does, as h2c.NewHandler would.
func (c *conn) lookForPreface(next []byte) {
	const telling = len("PRI") // That tells the preface from every common HTTP/1 method.
	n := min(len(next), len(c.expected))
	if string(next[:n]) != c.expected[:n] {
		c.expected = ""
		return
	}
	c.expected = c.expected[n:]
	if !c.preface && len(h2frames.Preface)-len(c.expected) >= telling {
		c.preface = true
		c.http1.followed = false
		c.SetState(drain.StateHandshake)
	}
	if c.expected == "" {
		h := newHTTP2Conn(c, c.Conn)
		h.in.Passed(next[n:])
		c.follow(h)
	}
}

func (c *conn) Write(p []byte) (int, error) {
	if h := c.http2.Load(); h != nil && c.secure == nil {
		return h.out.Write(p)
	}
	return c.NetConn().Write(p)
}

// WriteTo keeps splice for hijacked connections, unless their frames are followed.
func (c *conn) WriteTo(w io.Writer) (int64, error) {
	if c.http2.Load() != nil {
		return io.Copy(w, struct{ io.Reader }{c})
	}
	return io.Copy(w, c.NetConn())
}

// ReadFrom keeps sendfile and splice in the same way.
func (c *conn) ReadFrom(r io.Reader) (int64, error) {
	if c.http2.Load() != nil {
		return io.Copy(struct{ io.Writer }{c}, r)
	}
	return c.Conn.ReadFrom(r)
}

// feignsReadFrom reports whether net/http sees a ReadFrom that the accepted connection lacks, as a Unix
// socket does. It would then flush early, and send in chunks a short response that could have a length.
func (c *conn) feignsReadFrom() bool {
	if c == nil || c.secure != nil {
		return false
	}
	_, has := c.NetConn().(io.ReaderFrom)
	return !has
}

func (c *conn) Close() error {
	c.closing(c.Conn)
	return c.Conn.Close()
}

// closing must come before the close, since that may end the drain, and a later loss would go uncounted.
// It is given the layer that is being closed.
func (c *conn) closing(layer interface{ CloseWrite() error }) {
	c.stopAging()
	if h := c.http2.Load(); h != nil {
		c.r.goodbye.leave(h)
		c.r.countLost(int(h.refused.Swap(0)), heedfulClient)
		return
	}
	c.r.countLost(c.http1.abandoned(), "a client that does not pipeline")
	// In a shutdown, the drain keeps the socket open until the response has been acknowledged.
	if c.http1.refusedBody.Swap(false) && c.r.stopping.Err() == nil {
		_ = layer.CloseWrite()
		time.Sleep(resetAvoidance)
	}
}

func (c *conn) speaksHTTP2() bool {
	secure, ok := c.NetConn().(encrypted)
	if c.secure != nil {
		secure, ok = c.secure, true
	}
	return c.preface || ok && secure.ConnectionState().NegotiatedProtocol == "h2"
}

// find returns the record of a connection that net/http passed to a hook. It returns nil if the
// connection came from another listener.
func (r *running) find(nc net.Conn) *conn {
	switch nc := nc.(type) {
	case *conn:
		return nc
	case *plaintext:
		return nc.c
	case *tls.Conn:
		if c, ok := nc.NetConn().(*conn); ok {
			return c
		}
	}
	found, _ := r.detached.Load(nc)
	c, _ := found.(*conn)
	return c
}

// asAccepted unwraps a connection for the user's hooks, which may need its
// concrete type, as for a Unix socket's peer credentials.
func asAccepted(nc net.Conn) net.Conn {
	switch nc := nc.(type) {
	case *conn:
		return nc.NetConn()
	case *plaintext:
		return nc.Conn
	}
	return nc
}

// enter is told each change of state by net/http.
func (c *conn) enter(state http.ConnState) {
	switch state {
	case http.StateActive:
		if !c.established {
			c.establish()
		}
		if c.http1.followed {
			c.http1.take() // Begin tells the drain.
			return
		}
		c.setBusy(true)
		c.SetState(drain.StateActive)
	case http.StateIdle:
		if c.http1.followed {
			c.http1.busy = false
			c.describe()
			return
		}
		c.setBusy(false)
		c.SetState(drain.StateIdle)
	case http.StateHijacked:
		c.http1.followed = false
		c.http1.saidClose.Store(false)
		c.hijacked.Store(true)
		c.Keep()
		c.forget()
	case http.StateClosed:
		c.forget()
		if c.detached {
			_ = c.Close()
		}
	}
}

func (c *conn) establish() {
	c.established = true
	if !c.speaksHTTP2() {
		c.beginAging()
		return
	}
	c.Keep()
	if c.http2.Load() == nil && !c.preface {
		c.r.goodbye.warnOneStep()
		c.r.goodbye.expectUnfollowed()
	}
}

func (c *conn) setBusy(busy bool) {
	if h := c.http2.Load(); h != nil {
		h.busy.Store(busy)
	}
}

func (c *conn) forget() {
	if c.detached {
		c.r.detached.Delete(c.NetConn())
	}
}
