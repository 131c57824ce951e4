package httpserver

import (
	"context"
	"crypto/tls"
	"encoding/binary"

	"github.com/lastcall/lastcall/netserver"
)

// A handshake follows the records of a TLS handshake, to find the byte at which
// it ends. What comes before is no request, and holds up no drain; what comes
// after is one.
type handshake struct {
	ctx    context.Context // nil until the ClientHello is in
	base   context.Context // the connection's; if that has ended, ctx says nothing about the handshake
	header [5]byte
	have   int // bytes of header
	left   int // bytes of the record's body
}

// watchHandshakes returns a config that gives each connection the context of its ClientHello,
// which crypto/tls cancels as the handshake ends.
func watchHandshakes(config *tls.Config) *tls.Config {
	next := config.GetConfigForClient
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if c, ok := hello.Conn.(*conn); ok && c.handshake != nil {
			c.handshake.ctx = hello.Context()
		}
		if next == nil {
			return nil, nil
		}
		return next(hello)
	}
	return config
}

func (c *conn) readHandshake(p []byte) (int, error) {
	h := c.handshake
	if h.ctx != nil {
		if h.ctx.Err() != nil {
			if c.handshake = nil; h.base.Err() == nil && !c.speaksHTTP2() { // HTTP/2 has its preface still to come.
				c.SetState(netserver.StateIdle)
			}
			return c.Read(p)
		}
		// crypto/tls reads ahead, and would take the start of a request along
		// with the last record.
		p = p[:min(len(p), h.untilBoundary())]
	}
	n, err := c.Conn.Read(p)
	h.follow(p[:n])
	return n, err
}

func (h *handshake) untilBoundary() int {
	if h.left > 0 {
		return h.left
	}
	return len(h.header) - h.have
}

func (h *handshake) follow(p []byte) {
	for len(p) > 0 {
		n := min(len(p), h.untilBoundary())
		if h.left > 0 {
			h.left -= n
		} else if h.have += copy(h.header[h.have:], p[:n]); h.have == len(h.header) {
			h.have, h.left = 0, int(binary.BigEndian.Uint16(h.header[3:]))
		}
		p = p[n:]
	}
}
