package httpserver

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/h2frames"
	"github.com/lastcall/lastcall/internal/httphook"
)

// prefaceLimit is how long net/http waits for HTTP/2's preface.
const prefaceLimit = 10 * time.Second

// afterHandshake returns what net/http should serve for the protocol that was agreed.
func (r *running) afterHandshake(c *conn) net.Conn {
	switch c.secure.ConnectionState().NegotiatedProtocol {
	case "", "http/1.1", "http/1.0":
		c.http1.followed, c.http1.unexplained = true, true
		return &plaintext{c.secure, c}
	case "h2":
		return r.beginHTTP2(c)
	}
	return c.secure // It is for a function in TLSNextProto.
}

func (r *running) beginHTTP2(c *conn) net.Conn {
	switch r.http2Route() {
	case httphook.ByCleartextEntry:
		h := newHTTP2Conn(c, c.secure)
		h.readPreface = sync.OnceValue(c.readPreface)
		c.follow(h)
	case httphook.ByConnectionState:
		h := newHTTP2Conn(c, c.secure)
		h.in.ExpectPreface()
		c.follow(h)
		return &plaintext{c.secure, c}
	case httphook.NoRoute:
		if r.srv.TLSNextProto["h2"] != nil {
			c.establish() // The program's own function need not call ConnState.
		}
	}
	return c.secure
}

// followedWrapper returns the wrapper through which nc's HTTP/2 frames must pass, or nil.
func (r *running) followedWrapper(nc *tls.Conn) net.Conn {
	c := r.find(nc)
	if c == nil || c.http2.Load() == nil {
		return nil
	}
	return &plaintext{nc, c}
}

// readPreface does for the cleartext entry what net/http does on a TLS connection, with the same
// line in the log. If the preface does not come, it closes the connection and reports false.
func (c *conn) readPreface() bool {
	preface := make([]byte, len(h2frames.Preface))
	_ = c.secure.SetReadDeadline(time.Now().Add(prefaceLimit))
	_, err := io.ReadFull(c.secure, preface)
	if err == nil && string(preface) != h2frames.Preface {
		err = fmt.Errorf("bogus greeting %q", preface)
	}
	if err == nil {
		_ = c.secure.SetReadDeadline(time.Time{})
		return true
	}
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed)
	if !hungUp && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.r.logf("http2: server: error reading preface from client %v: %v", c.RemoteAddr(), err)
	}
	_ = c.secure.Close()
	return false
}

// hookProtocols makes each call of the program's functions in TLSNextProto a task. The drain cannot
// see the requests of such a protocol, so it waits for the function, as Shutdown does.
func (r *running) hookProtocols(srv *http.Server) {
	srv.TLSNextProto = maps.Clone(srv.TLSNextProto)
	for protocol, serve := range srv.TLSNextProto {
		if protocol == "h2" || protocol == httphook.CleartextEntry || serve == nil {
			continue
		}
		srv.TLSNextProto[protocol] = func(srv *http.Server, nc *tls.Conn, h http.Handler) {
			c, task := r.find(nc), &core.Task{Method: "ALPN", Path: protocol}
			task.Prepare(r.base, r.scope)
			if !c.begin(task) {
				return
			}
			defer c.end(task)
			task.Run(func() { serve(srv, nc, h) })
		}
	}
}
