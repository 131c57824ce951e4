package drain

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/latch"
)

// A port is the listener as the server sees it. Once the socket has closed, Accept blocks
// until the drain is over: a server that saw the error might drop what it has in hand.
type port struct {
	socket  *socket
	table   *table
	wrapped net.Listener // These are the user's wrappers round a tap, or nil.

	multiplexed     bool         // Its server hands the connections on to others.
	stopsGracefully bool         // Its service has a GracefulStop.
	full            atomic.Bool  // The drain has given its queue up.
	inAccept        atomic.Int32 // This many calls to the socket may yet add a connection.
	acceptCalled    atomic.Int64 // The last of those began then, on the table's clock.
	overflows       overflows
	failed          atomic.Bool // The socket has given an error that was not ours.

	accepting  event // The server has called Accept.
	turnedAway event // New clients are being turned away, if they can be.
	closing    event // The socket is being closed.
	exhausted  event // The socket will give no more connections.
	released   event // Accept no longer blocks.

	closeSocket, closeWrapped func()
}

func newPort(s *socket, t *table) *port {
	p := &port{
		socket: s, table: t,
		accepting: newEvent(), turnedAway: newEvent(), closing: newEvent(), exhausted: newEvent(), released: newEvent(),
	}
	p.overflows.cookies, _ = kernel.CookiesSent() // Cookies from before now are not this port's.
	p.closeSocket = sync.OnceFunc(p.shut)
	p.closeWrapped = sync.OnceFunc(func() {
		if p.wrapped != nil {
			t.spawn(func() { _ = p.wrapped.Close() }) // It may block.
		}
	})
	return p
}

// wrap puts the user's wrappers round the socket.
func (p *port) wrap(wrappers []func(net.Listener) net.Listener) error {
	var inner net.Listener = tap{p}
	for _, wrap := range wrappers {
		inner = wrap(inner)
		if inner == nil {
			return errors.New("the function given to Wrap returned nil")
		}
		p.wrapped = inner
	}
	return nil
}

func (p *port) Addr() net.Addr { return p.socket.Listener.Addr() }

func (p *port) Close() error {
	p.closeSocket()
	p.released.fire()
	p.closeWrapped()
	return nil
}

func (p *port) Accept() (net.Conn, error) {
	p.accepting.fire()
	c, err := p.next()
	if err == nil {
		return c, nil
	}
	if !p.closing.fired() {
		return nil, err
	}
	<-p.released.done()
	return nil, p.errClosed() // Servers would retry an error that calls itself temporary.
}

func (p *port) errClosed() error {
	return &net.OpError{Op: "accept", Net: p.Addr().Network(), Addr: p.Addr(), Err: net.ErrClosed}
}

func (p *port) next() (*Conn, error) {
	if p.wrapped == nil {
		return p.take(false)
	}
	outer, err := p.wrapped.Accept()
	if err != nil {
		return nil, err
	}
	c := p.table.claim(outer, p.table)
	if p.multiplexed {
		p.table.transit.add(c)
	}
	return c, nil
}

// take accepts from the socket, and puts the connection in the table.
func (p *port) take(forWrapper bool) (c *Conn, _ error) {
	// Once the gate is open, even a closed listener is asked, since it may have accepted ahead.
	if gate := p.socket.accept; gate != nil && !latch.ClosedBefore(gate, p.closing.done()) {
		p.exhausted.fire()
		return nil, net.ErrClosed
	}
	called := p.table.now()
	p.acceptCalled.Store(int64(called))
	p.inAccept.Add(1)
	defer p.inAccept.Add(-1)
	accepted, err := p.acceptFromSocket()
	switch trunk := p.socket.trunk; {
	case err != nil && trunk != nil && trunk.emptied.fired():
		p.closing.fire() // The multiplexer has handed over all that it had.
		fallthrough
	case err != nil && p.closing.fired():
		p.exhausted.fire()
		return nil, err
	case err != nil:
		p.failed.Store(true)
		return nil, err
	case trunk != nil:
		c = p.table.claim(accepted, trunk.table)
	default:
		c = newConn(p.table, accepted, socketOf(accepted))
		p.overflows.accepted(p.socket.Listener, called, c.status().since())
		p.table.add(c)
	}
	if forWrapper {
		c.Detach()
	}
	if forWrapper || p.multiplexed {
		p.table.transit.add(c)
	}
	return c, nil
}

// acceptFromSocket calls an unknown listener from a goroutine, which is all that is left
// behind if the listener ignores Close.
func (p *port) acceptFromSocket() (net.Conn, error) {
	if p.socket.standard() {
		return p.socket.Listener.Accept()
	}
	var conn net.Conn
	result := make(chan error)
	go survive(func() (err error) {
		conn, err = p.socket.Listener.Accept()
		return err
	}, func(err error) {
		select {
		case result <- err:
		case <-p.released.done():
			if err == nil {
				_ = conn.Close()
			}
		}
	})
	select {
	case err := <-result:
		return conn, err
	case <-p.released.done():
		return nil, net.ErrClosed
	}
}

// A tap is the listener as a wrapper sees it. The wrapper gets each connection as the socket
// gave it, and the table keeps it in transit until it comes out on the other side.
type tap struct{ port *port }

func (t tap) Addr() net.Addr { return t.port.Addr() }

func (t tap) Close() error {
	t.port.closeSocket()
	t.port.released.fire()
	return nil
}

func (t tap) Accept() (net.Conn, error) {
	c, err := t.port.take(true)
	if err == nil {
		return c.Conn, nil
	}
	if t.port.closing.fired() {
		<-t.port.released.done()
		return nil, t.port.errClosed()
	}
	return nil, err
}

var errStoppedOutside = errors.New("the server was stopped from outside")

// Unwrap returns the listener as it was bound or supplied.
func (p *port) Unwrap() net.Listener { return p.socket.Listener }
