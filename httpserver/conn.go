package httpserver

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/lastcall/lastcall/internal/conns"
	"github.com/lastcall/lastcall/internal/work"
)

type (
	conn    = conns.Conn[connState]
	connKey struct{}
)

type connState struct {
	tls      atomic.Pointer[tls.Conn]
	last     atomic.Pointer[work.Item] // the newest request, until the connection is idle
	state    atomic.Int32              // an http.ConnState
	handlers atomic.Int32
	served   atomic.Bool
	http2    atomic.Bool
	late     atomic.Bool // accepted after Stopping
	nudged   bool        // the drain has interrupted its read
}

func (r *running) admit(accepted net.Conn) net.Conn {
	var c *conn
	if _, secure := accepted.(interface{ ConnectionState() tls.ConnectionState }); secure {
		// The listener does the TLS, and net/http must see that for itself.
		c = r.table.Watch(accepted, accepted)
	} else {
		c = r.table.Wrap(accepted)
		if accepted = c; r.useTLS {
			c.ExpectTLS()
		}
	}
	c.State.late.Store(r.part.Stopping.Err() != nil)
	return accepted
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
	return r.table.Find(inner)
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
	case http.StateIdle:
		if r.part.Stopping.Err() == nil { // Later it may have to be named.
			c.State.last.Store(nil)
		}
		c.Rest()
	case http.StateClosed:
		c.Forget()
	}
	c.State.state.Store(int32(state))
}

// mustLinger reports whether closing c now could cost its client the end of a
// response. Before Stopping that is left as net/http has it.
func (r *running) mustLinger(c *conn) bool {
	return r.part.Stopping.Err() != nil && r.part.Cut.Err() == nil && stateOf(c) != http.StateHijacked &&
		(c.State.http2.Load() || c.Traffic().Backlog)
}

func stateOf(c *conn) http.ConnState { return http.ConnState(c.State.state.Load()) }

func speaksHTTP2(c *conn) bool {
	if c.State.http2.Load() || c.BeganPreface() {
		return true
	}
	// ConnectionState would block during the handshake, which these two rule out.
	secure := c.State.tls.Load()
	return secure != nil && (c.Stirred() || stateOf(c) == http.StateIdle) && secure.ConnectionState().NegotiatedProtocol == "h2"
}
