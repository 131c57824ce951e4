package conns

import (
	"context"
	"encoding/binary"
)

// A handshake follows the records of a TLS handshake, to find the byte at which
// it ends. What comes before is no request, and holds up no drain; what comes
// after is one.
type handshake struct {
	ctx    context.Context // nil until the ClientHello is in
	header [5]byte
	have   int // bytes of header
	left   int // bytes of the record's body
}

// ExpectTLS says that the connection begins with a TLS handshake.
func (c *Conn[S]) ExpectTLS() {
	c.handshake = new(handshake)
	c.notPreface.Store(true)
}

// HandshakeEndsWith takes the context of the ClientHello, which crypto/tls
// cancels as the handshake ends.
func (c *Conn[S]) HandshakeEndsWith(ctx context.Context) {
	if c.handshake != nil {
		c.handshake.ctx = ctx
	}
}

func (c *Conn[S]) readHandshake(p []byte) (int, error) {
	h := c.handshake
	if h.ctx != nil {
		if h.ctx.Err() != nil {
			c.handshake = nil
			return c.Read(p)
		}
		// crypto/tls reads ahead, and would take the start of a request along
		// with the last record.
		p = p[:min(len(p), h.untilBoundary())]
	}
	n, err := c.Conn.Read(p)
	h.follow(p[:n])
	c.restedAt.Store(int64(c.table.now()))
	c.restedAfter.Add(uint64(n))
	c.received.Add(uint64(n))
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
