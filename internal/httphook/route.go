package httphook

import (
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/h2frames"
)

const (
	// CleartextEntry is the key in TLSNextProto by which Go 1.26 and x/net serve HTTP/2 on any net.Conn.
	CleartextEntry = "unencrypted_http2"
	// trialLimit bounds a trial that gets no answer. One that works takes under a millisecond.
	trialLimit = 5 * time.Second
)

// A Route is a way to make a server speak HTTP/2 on a wrapper of a TLS connection, so that its
// frames can be followed.
type Route uint8

const (
	// NoRoute means that the server must be given the TLS connection itself.
	NoRoute Route = iota
	// ByCleartextEntry is for Go 1.26 and x/net's own server, which insist on a *tls.Conn except in
	// their entry for cleartext. That entry expects the client's preface to have been read.
	ByCleartextEntry
	// ByConnectionState is for Go 1.27, which serves any connection that has a ConnectionState method.
	ByConnectionState
)

type protocolFunc = func(*http.Server, *tls.Conn, http.Handler)

// RouteHTTP2 prepares the route for srv, whose HTTP/2 has been set up. On ByCleartextEntry the server
// speaks on what wrapperOf returns for a connection, unless that is nil.
//
// The function that it returns tries the route out when it is first called, and gives NoRoute if
// that fails. So a server that meets no HTTP/2 over TLS pays for no trial.
func RouteHTTP2(srv *http.Server, wrapperOf func(*tls.Conn) net.Conn, warn func(error)) func() Route {
	route := likelyRoute(srv)
	secure, cleartext := srv.TLSNextProto["h2"], srv.TLSNextProto[CleartextEntry]
	if route == ByCleartextEntry {
		srv.TLSNextProto = maps.Clone(srv.TLSNextProto)
		srv.TLSNextProto["h2"] = func(srv *http.Server, c *tls.Conn, h http.Handler) {
			if wrapper := wrapperOf(c); wrapper != nil {
				cleartext(srv, carry(wrapper), h)
			} else {
				secure(srv, c, h)
			}
		}
	}
	return sync.OnceValue(func() Route {
		if route == NoRoute || works(route, cleartext) {
			return route
		}
		warn(changed("the frames of HTTP/2 over TLS cannot be followed"))
		return NoRoute
	})
}

func likelyRoute(srv *http.Server) Route {
	secure, cleartext := srv.TLSNextProto["h2"], srv.TLSNextProto[CleartextEntry]
	name, file := origin(secure)
	_, cleartextFile := origin(cleartext)
	switch {
	case cleartext == nil && strings.HasPrefix(name, "net/http."):
		return ByConnectionState
	case cleartext != nil && file == cleartextFile:
		return ByCleartextEntry
	}
	return NoRoute // If the program has a function of its own for "h2", that must not be bypassed.
}

func hasStandardHTTP2(srv *http.Server) bool { return likelyRoute(srv) != NoRoute }

// A carrier takes a connection through the cleartext entry, which finds it by this method.
type carrier struct{ net.Conn }

func (c carrier) UnencryptedNetConn() net.Conn { return c.Conn }

func carry(c net.Conn) *tls.Conn { return tls.Client(carrier{c}, nil) }

// An agreed connection claims to have agreed on HTTP/2 in a TLS handshake.
type agreed struct{ net.Conn }

func (agreed) ConnectionState() tls.ConnectionState {
	return tls.ConnectionState{
		Version: tls.VersionTLS13, CipherSuite: tls.TLS_AES_128_GCM_SHA256, HandshakeComplete: true, NegotiatedProtocol: "h2",
	}
}

// works tries the route on a spare server, in memory. That server must speak HTTP/2, and must answer
// the client's GOAWAY with its own, which is how a single connection is ended.
func works(route Route, cleartext protocolFunc) bool {
	const settings = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	client, server := net.Pipe()
	defer func() { _ = client.Close() }()
	_ = client.SetDeadline(time.Now().Add(trialLimit))

	spare := &http.Server{ErrorLog: log.New(io.Discard, "", 0)}
	greeting := settings + h2frames.OpenGoAway
	if route == ByCleartextEntry {
		go func() {
			defer func() { _ = server.Close() }()
			defer func() { _ = recover() }() // net/http would survive a panic here too.
			cleartext(spare, carry(agreed{server}), http.NotFoundHandler())
		}()
	} else {
		greeting = h2frames.Preface + greeting
		_ = spare.Serve(&feeder{agreed{server}})
	}
	go func() { _, _ = io.WriteString(client, greeting) }()

	answered := false
	frames := h2frames.NewReader(client, func(f h2frames.Frame) {
		_, code := f.GoAway()
		answered = answered || f.Type == h2frames.TypeGoAway && code == 0
	})
	buf := make([]byte, 256)
	for !answered {
		if _, err := frames.Read(buf); err != nil {
			return false
		}
	}
	return true
}
