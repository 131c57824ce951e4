package httpserver

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
)

// A plaintext is a TLS connection whose decrypted bytes are followed. Its handshake is over.
type plaintext struct {
	*tls.Conn
	c *conn
}

func (p *plaintext) Read(b []byte) (int, error) {
	c := p.c
	if h := c.http2.Load(); h != nil {
		return h.Read(b)
	}
	if c.detached {
		c.beforeRead()
	}
	n, err := p.Conn.Read(b)
	c.afterRead(b[:n])
	if c.detached {
		c.beforeRead() // The drain cannot see that a detached connection is between two reads.
	}
	return n, err
}

func (p *plaintext) Write(b []byte) (int, error) {
	if h := p.c.http2.Load(); h != nil {
		return h.out.Write(b)
	}
	return p.Conn.Write(b)
}

func (p *plaintext) Close() error {
	p.c.closing(p.Conn)
	if p.c.r.cut.Err() != nil {
		_ = p.c.Conn.Close() // TLS's closing alert would say that a cut response with no length is whole.
	}
	return p.Conn.Close()
}

// wantsTLS reports whether the server is to do the TLS itself.
func wantsTLS(srv *http.Server) (bool, error) {
	switch c := srv.TLSConfig; {
	case c == nil:
		return false, nil
	case len(c.Certificates) > 0 || c.GetCertificate != nil || c.GetConfigForClient != nil:
		return true, nil
	case srv.TLSNextProto["h2"] != nil: // x/net's http2.ConfigureServer made the config.
		return false, nil
	}
	return false, errors.New("the server's TLSConfig has no certificate: add one, or leave TLSConfig nil for plain HTTP")
}

// hasTLSInside reports whether c is, or wraps, a connection whose listener did the TLS.
func hasTLSInside(c net.Conn) bool {
	for {
		switch outer := c.(type) {
		case encrypted:
			return true
		case interface{ NetConn() net.Conn }:
			c = outer.NetConn()
		default:
			return false
		}
	}
}
