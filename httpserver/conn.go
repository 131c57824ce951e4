package httpserver

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/lastcall/lastcall/netserver"
)

// prefaceStart tells HTTP/2's preface from every HTTP/1 method.
const prefaceStart = "PRI"

// A conn tells netserver what net/http is doing with a connection.
type conn struct {
	*netserver.Conn
	secure *tls.Conn // the one that net/http has, if any

	// Only the goroutine that reads uses these, until the protocol is known.
	handshake *handshake
	expected  string // what must still come, for the first bytes to be HTTP/2's preface
	preface   bool

	detached    bool
	offersH2C   bool        // an HTTP/1 request has asked to upgrade to HTTP/2
	established bool        // net/http has begun on HTTP/1 or HTTP/2
	served      atomic.Bool // it has carried an HTTP/2 request
}

type connKey struct{}

type listener struct {
	net.Listener
	r *running
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted.(*netserver.Conn)}
	if _, secure := c.NetConn().(interface{ ConnectionState() tls.ConnectionState }); secure && !l.r.useTLS {
		// The listener does the TLS, and net/http must see that for itself.
		c.detached = true
		c.SetState(netserver.StateHandshake)
		l.r.detached.Store(c.NetConn(), c)
		return c.Detach(), nil
	}
	if l.r.useTLS {
		c.handshake = new(handshake)
		c.SetState(netserver.StateHandshake)
	} else {
		c.expected = prefaceStart
		c.SetState(netserver.StateIdle)
	}
	return c, nil
}

func (c *conn) Read(p []byte) (int, error) {
	if c.handshake != nil {
		return c.readHandshake(p)
	}
	n, err := c.Conn.Read(p)
	if c.expected != "" && n > 0 {
		c.lookForPreface(p[:min(n, len(c.expected))])
	}
	return n, err
}

func (c *conn) lookForPreface(next []byte) {
	if string(next) != c.expected[:len(next)] {
		c.expected = ""
	} else if c.expected = c.expected[len(next):]; c.expected == "" {
		c.preface = true
		c.SetState(netserver.StateHandshake)
	}
}

// WriteTo keeps splice for hijacked connections, whose traffic does not matter.
func (c *conn) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, c.NetConn()) }

func (c *conn) speaksHTTP2() bool {
	return c.preface || c.secure != nil && c.secure.ConnectionState().NegotiatedProtocol == "h2"
}

// find returns the record of a connection that net/http passed to a hook.
func (r *running) find(nc net.Conn) *conn {
	inner := nc
	if secure, ok := nc.(*tls.Conn); ok && r.useTLS {
		inner = secure.NetConn()
	}
	if c, ok := inner.(*conn); ok {
		return c
	}
	found, _ := r.detached.Load(inner)
	c, _ := found.(*conn)
	return c
}

// asAccepted unwraps a connection for the user's hooks, which may need its
// concrete type, as for a Unix socket's peer credentials.
func asAccepted(nc net.Conn) net.Conn {
	if c, ok := nc.(*conn); ok {
		return c.NetConn()
	}
	return nc
}

func (r *running) enter(c *conn, state http.ConnState) {
	switch state {
	case http.StateActive:
		if !c.established {
			if c.established = true; c.speaksHTTP2() {
				c.Keep()
				r.goodbye.repeatIfSaid()
			}
		}
		c.SetState(netserver.StateActive)
	case http.StateIdle:
		c.SetState(netserver.StateIdle)
	case http.StateHijacked:
		c.Keep()
		if r.detached.Delete(c.key()); c.preface || c.offersH2C {
			r.warnH2C()
		}
	case http.StateClosed:
		if c.detached {
			r.detached.Delete(c.key())
			_ = c.Close()
		}
	}
}

// key is the connection's key in running.detached, or nil.
func (c *conn) key() net.Conn {
	if !c.detached {
		return nil
	}
	return c.NetConn()
}
