package rig

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	testpb "google.golang.org/grpc/interop/grpc_testing"
)

// A Protocol is what a [Session] speaks.
type Protocol string

// The protocols.
const (
	ProtocolHTTP1 Protocol = "HTTP/1.1"
	ProtocolHTTP2 Protocol = "HTTP/2"
	ProtocolGRPC  Protocol = "gRPC"
)

// A Dialer makes a connection by some route.
type Dialer func(ctx context.Context, addr string) (net.Conn, error)

// An Endpoint says how to reach a server and what to ask of it.
type Endpoint struct {
	Protocol Protocol
	Addr     string
	// TLS turns on encryption. The server's certificate is not checked.
	TLS  bool
	Dial Dialer
	// Target is what HTTP clients POST to, and Request is what gRPC clients send.
	Target  string
	Request *testpb.SimpleRequest
}

// A Session is one client with one connection at a time, which it makes when it needs
// it. It repeats only a request that the server marked as not processed.
type Session interface {
	// Send sends a request and reads the whole answer. The error wraps [ErrRefused]
	// if the request is safe to retry. With any other error it was lost.
	Send() error
	// Close closes the connection. It must not be called during Send.
	Close()
}

// Open returns a session that has not connected yet.
func (e Endpoint) Open() Session {
	switch e.Protocol {
	case ProtocolHTTP1:
		return &http1Session{Endpoint: e}
	case ProtocolHTTP2:
		return newHTTP2Session(e)
	case ProtocolGRPC:
		return newGRPCSession(e)
	}
	panic("rig: unknown protocol " + e.Protocol)
}

// connect counts a failed TLS handshake as a refusal, since no request has left yet.
func (e Endpoint) connect(ctx context.Context, alpn string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, longestCall)
	defer cancel()
	c, err := e.Dial(ctx, e.Addr)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	if !e.TLS {
		return c, nil
	}
	secure := tls.Client(c, &tls.Config{
		InsecureSkipVerify: true,
		NextProtos:         []string{alpn},
		CurvePreferences:   []tls.CurveID{tls.X25519}, // The cheapest, as there are many handshakes.
	})
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return secure, nil
}
