package httpserver

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/h2frames"
	"github.com/lastcall/lastcall/internal/httphook"
)

// A listener gives net/http its connections. One that uses TLS is handed over only after its
// handshake, because what net/http must be given depends on the protocol that was agreed.
type listener struct {
	net.Listener // This is the drain's listener.
	r            *running
	encrypt      httphook.Encrypter // It is nil unless the server does the TLS.

	// From the first TLS connection on, Accept waits for two things, and so takes both from channels.
	accepted chan accepted
	shaken   chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

type accepted struct {
	conn net.Conn
	err  error
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return l.Listener.Close()
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		var next accepted
		if l.accepted == nil {
			next.conn, next.err = l.Listener.Accept()
		} else {
			select {
			case next = <-l.accepted:
			case ready := <-l.shaken:
				return ready, nil
			case <-l.closed:
				next.err = net.ErrClosed
			}
		}
		if next.err != nil {
			return nil, next.err
		}
		if ready := l.admit(&conn{Conn: next.conn.(*drain.Conn), r: l.r}); ready != nil {
			return ready, nil
		}
	}
}

// admit returns what net/http should serve, or nil if a TLS handshake must come first.
func (l *listener) admit(c *conn) net.Conn {
	if l.r.connContext == nil && l.r.connState == nil { // The program's hooks get the accepted connection.
		c.Seclude()
	}
	_, secure := c.NetConn().(encrypted)
	mustEncrypt := l.encrypt != nil && !hasTLSInside(c.NetConn())
	if !secure && !mustEncrypt {
		c.expected, c.http1.followed = h2frames.Preface, true
		c.SetState(drain.StateIdle)
		return c
	}
	c.SetState(drain.StateHandshake)
	if mustEncrypt {
		c.secure = l.encrypt(c)
	} else {
		c.detached = true
		l.r.detached.Store(c.Detach(), c)
		c.secure, _ = c.NetConn().(*tls.Conn)
		if c.secure == nil {
			return c.NetConn() // Only net/http knows what to do with another package's TLS.
		}
	}
	// The user's hooks see the connection before its handshake, as they do on a bare server.
	ctx := l.r.programsContext(context.WithValue(l.r.base, http.ServerContextKey, l.r.srv), c.secure)
	l.r.tellProgram(c.secure, http.StateNew)
	c.ctx = ctx
	if l.accepted == nil {
		l.accepted, l.shaken = make(chan accepted), make(chan net.Conn)
		go l.keepAccepting()
	}
	go l.shakeHands(c)
	return nil
}

// keepAccepting is at most one connection ahead of net/http.
func (l *listener) keepAccepting() {
	for {
		conn, err := l.acceptPatiently()
		select {
		case l.accepted <- accepted{conn, err}:
		case <-l.closed:
			if err == nil {
				_ = conn.Close()
			}
			return
		}
	}
}

// acceptPatiently waits out temporary errors, such as a lack of descriptors, with net/http's pauses and
// its line in the log. If net/http paused itself, the connections whose handshakes end meanwhile would
// wait too, and they hold the descriptors that it is waiting for.
func (l *listener) acceptPatiently() (net.Conn, error) {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		conn, err := l.Listener.Accept()
		if failure, ok := err.(net.Error); !ok || !failure.Temporary() { //nolint:errorlint,staticcheck // This is net/http's own test.
			return conn, err
		}
		l.r.logf("http: Accept error: %v; retrying in %v", err, pause)
		select {
		case <-time.After(pause):
		case <-l.closed:
			return nil, net.ErrClosed
		}
	}
}

// shakeHands runs the TLS handshake and hands the connection over. If the handshake fails, net/http
// gets the same error from crypto/tls, and deals with it as usual.
func (l *listener) shakeHands(c *conn) {
	var ready net.Conn
	defer func() {
		if value := recover(); value != nil { // It came from a function in the user's tls.Config.
			l.r.logf("http: panic serving %v: %v\n%s", c.RemoteAddr(), value, debug.Stack())
		}
		if ready != nil {
			select {
			case l.shaken <- ready:
				return
			case <-l.closed:
			}
		}
		_ = c.secure.Close()
		c.enter(http.StateClosed)
		l.r.tellProgram(c.secure, http.StateClosed)
	}()
	ctx := context.WithValue(c.ctx, http.LocalAddrContextKey, c.LocalAddr())
	limit := handshakeLimit(l.r.srv)
	if limit > 0 {
		_ = c.secure.SetDeadline(time.Now().Add(limit))
	}
	if c.secure.HandshakeContext(ctx) != nil {
		ready = c.secure
		return
	}
	if limit > 0 {
		_ = c.secure.SetDeadline(time.Time{})
	}
	ready = l.r.afterHandshake(c)
}

// handshakeLimit returns the shortest of the server's timeouts that net/http applies to a handshake.
func handshakeLimit(srv *http.Server) (limit time.Duration) {
	for _, d := range []time.Duration{srv.ReadHeaderTimeout, srv.ReadTimeout, srv.WriteTimeout} {
		if d > 0 && (limit == 0 || d < limit) {
			limit = d
		}
	}
	return limit
}
