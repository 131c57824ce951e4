package drain

import (
	"errors"
	"maps"
	"math"
	"net"
	"slices"
	"sync"

	"github.com/lastcall/lastcall/internal/verdict"
)

// transit holds the connections that have gone into a wrapper or a multiplexer and have not
// come out. When one does, the drain must find the socket inside it.
type transit struct {
	mu     sync.Mutex
	conns  map[*Conn]struct{}
	byAddr map[net.Addr]*Conn // by the identity of the socket's own address, which wrappers pass on
}

// fewInTransit is how many connections are worth checking for having been dropped by a wrapper.
const fewInTransit = 16

// add counts the time in transit as a handshake. A multiplexer holds a gRPC client until its first call,
// and the drain must not take that client's greeting for half of a request.
func (t *transit) add(c *Conn) {
	c.SetState(StateHandshake)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conns == nil {
		t.conns, t.byAddr = make(map[*Conn]struct{}), make(map[net.Addr]*Conn)
	}
	t.conns[c] = struct{}{}
	if c.socket != nil {
		t.byAddr[c.socket.LocalAddr()] = c
	}
}

func (t *transit) remove(c *Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.conns, c)
	if c.stage() == verdict.Gone && c.table.stopping.Err() != nil {
		return // A multiplexer may still hand over a connection that the drain has closed.
	}
	if c.socket != nil && t.byAddr[c.socket.LocalAddr()] == c {
		delete(t.byAddr, c.socket.LocalAddr())
	}
}

// list returns nothing if there are more than most.
func (t *transit) list(most int) []*Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.conns) > most {
		return nil
	}
	return slices.Collect(maps.Keys(t.conns))
}

// origin finds the connection that outer is a wrapper of, or nil. Asking for outer's address
// is the last resort, since a PROXY protocol wrapper blocks for it.
func (t *transit) origin(outer net.Conn) *Conn {
	if s := socketOf(outer); s != nil {
		return t.at(s.LocalAddr())
	}
	open := slices.DeleteFunc(t.list(fewInTransit), func(c *Conn) bool {
		dropped := c.closedElsewhere()
		if dropped {
			_ = c.closeNow()
		}
		return dropped
	})
	if len(open) == 1 {
		return open[0]
	}
	return t.at(outer.LocalAddr())
}

func (t *transit) at(local net.Addr) *Conn {
	switch local.(type) {
	case *net.TCPAddr, *net.UnixAddr:
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.byAddr[local]
	}
	return nil
}

// claim adds a connection that has come out of a wrapper or a multiplexer, in place of the one
// that went in. That is in the table from, which may be t.
func (t *table) claim(outer net.Conn, from *table) *Conn {
	var inner *Conn
	if from != t && t.stopping.Err() != nil {
		inner = from.transit.at(outer.LocalAddr()) // It may be a closed one, and not the only one that is left.
	}
	if inner == nil && !from.blind.Load() {
		inner = from.transit.origin(outer)
	}
	if inner != nil {
		c := newConn(t, outer, inner.socket)
		t.add(c)
		inner.release()
		return c
	}
	c := newConn(t, outer, socketOf(outer))
	t.add(c)
	// Any of them may be the one in use, so none may be closed as silent. From now on the only
	// one in transit need not be the one that comes out.
	from.blind.Store(true)
	for _, unknown := range from.transit.list(math.MaxInt) {
		unknown.release()
	}
	t.doubt(socketHidden, errors.New("could not find the socket inside a wrapper's connection, so the drain is weaker: give that a NetConn method"))
	return c
}

// socketOf returns the socket inside c, or nil if a wrapper hides it.
func socketOf(c net.Conn) net.Conn {
	switch inner := innermost(c); inner.(type) {
	case *net.TCPConn, *net.UnixConn:
		return inner
	}
	return nil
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
