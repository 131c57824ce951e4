package conns

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	// handshakeTime is how long TCP handshakes that are under way get, once no
	// new one can begin. It is several round trips inside a data centre.
	handshakeTime = 3 * time.Millisecond
	// queueLimit bounds the wait for the server to empty the accept queue.
	queueLimit = 100 * time.Millisecond
	// closeLimit bounds the wait for a listener that may ignore Close.
	closeLimit = 50 * time.Millisecond
)

// A Listener feeds a server, and can stop without dropping a connection.
type Listener struct {
	inner net.Listener
	owned bool // we bound it, so no other process is waiting for its queue
	admit func(net.Conn) net.Conn

	accepting, closing, givenUp chan struct{}
	served                      chan struct{}
	noteAccepting, shut         func()
}

// Bind listens on a TCP address, or on the path after "unix:".
func Bind(ctx context.Context, address string) (*Listener, error) {
	network, address := "tcp", strings.TrimSpace(address)
	if scheme, path, ok := strings.Cut(address, ":"); ok && strings.EqualFold(scheme, "unix") {
		network, address = "unix", strings.TrimPrefix(strings.TrimSpace(path), "//")
	}
	if address == "" {
		return nil, errors.New(`no address to listen on: want one such as ":8080" or "unix:/run/app.sock"`)
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // Multipath sockets take no filter.
	inner, err := config.Listen(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l := Borrow(inner)
	l.owned = true
	return l, nil
}

// Borrow uses a listener that someone else bound.
func Borrow(inner net.Listener) *Listener {
	l := &Listener{
		inner:     inner,
		accepting: make(chan struct{}), closing: make(chan struct{}), givenUp: make(chan struct{}), served: make(chan struct{}),
	}
	l.noteAccepting = sync.OnceFunc(func() { close(l.accepting) })
	l.shut = sync.OnceFunc(l.closeInner)
	return l
}

// Serve runs serve on a goroutine, and returns once it is accepting. Each
// connection passes through admit on its way to the server. If serve ends before
// [Listener.StopAdmitting], died gets its error.
func (l *Listener) Serve(serve func(net.Listener) error, admit func(net.Conn) net.Conn, died func(error)) error {
	l.admit = admit
	failed := make(chan error, 1)
	go func() {
		defer close(l.served)
		err := serve(facade{l})
		if err == nil {
			err = errors.New("the server was stopped from outside")
		}
		expected := isClosed(l.closing)
		l.shut()
		if !isClosed(l.accepting) {
			failed <- err
		} else if !expected {
			died(err)
		}
	}()
	select {
	case <-l.accepting:
		return nil
	case err := <-failed:
		return err
	}
}

// Inner returns the listener that was bound or borrowed.
func (l *Listener) Inner() net.Listener { return l.inner }

// StopAdmitting closes the listener, and returns when the server has every
// connection that it will get.
func (l *Listener) StopAdmitting(ctx context.Context) error {
	if l.owned && !isClosed(l.served) {
		l.emptyQueue()
	}
	close(l.closing)
	l.shut()
	select {
	case <-l.served:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// emptyQueue turns new clients away and lets the server accept those that have
// connected. Closing would reset them, perhaps with a request already sent.
func (l *Listener) emptyQueue() {
	if unix, ok := l.inner.(*net.UnixListener); ok {
		if path := unix.Addr().String(); !strings.HasPrefix(path, "@") {
			unix.SetUnlinkOnClose(false) // By then the path may be a successor's.
			_ = os.Remove(path)
		}
	} else if dropNewHandshakes(l.inner) {
		time.Sleep(handshakeTime)
	}
	for limit := time.Now().Add(queueLimit); readable(l.inner) && time.Now().Before(limit); {
		time.Sleep(200 * time.Microsecond)
	}
}

// trusted reports whether Close is known to return and to end Accept.
func (l *Listener) trusted() bool {
	switch l.inner.(type) {
	case *net.TCPListener, *net.UnixListener:
		return true
	}
	return false
}

func (l *Listener) closeInner() {
	if l.trusted() {
		_ = l.inner.Close()
		return
	}
	go func() { _ = l.inner.Close() }()
	time.AfterFunc(closeLimit, func() { close(l.givenUp) })
}

// accept calls an unknown listener from a goroutine, which is all that is left
// behind if the listener ignores Close.
func (l *Listener) accept() (net.Conn, error) {
	if l.trusted() {
		return l.inner.Accept()
	}
	var conn net.Conn
	result := make(chan error)
	go func() {
		var err error
		conn, err = l.inner.Accept()
		select {
		case result <- err:
		case <-l.givenUp:
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case err := <-result:
		return conn, err
	case <-l.givenUp:
		return nil, net.ErrClosed
	}
}

// facade is the listener as a server sees it.
type facade struct{ l *Listener }

func (f facade) Addr() net.Addr { return f.l.inner.Addr() }

func (f facade) Close() error {
	f.l.shut()
	return nil
}

func (f facade) Accept() (net.Conn, error) {
	f.l.noteAccepting()
	conn, err := f.l.accept()
	if err == nil {
		return f.l.admit(conn), nil
	}
	if isClosed(f.l.closing) {
		return nil, net.ErrClosed // Servers retry an error that calls itself temporary.
	}
	return nil, err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
