package rig

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/internal/check/client"
	"github.com/lastcall/lastcall/internal/testkit"
)

// A Protocol is what a [Session] speaks.
type Protocol = client.Protocol

// The protocols.
const (
	ProtocolHTTP1 = client.HTTP1
	ProtocolHTTP2 = client.HTTP2
	ProtocolGRPC  = client.GRPC
)

// A Dialer makes a connection by some route.
type Dialer = client.Dialer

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
	// Send sends a request and reads the whole answer. The error wraps [testkit.ErrRefused]
	// if the request is safe to retry. With any other error it was lost.
	Send() error
	// Close closes the connection. It must not be called during Send.
	Close()
}

// Open returns a session that has not connected yet. It is one of the checker's clients.
func (e Endpoint) Open() Session {
	shared := client.Endpoint{Protocol: e.Protocol, Addr: e.Addr, Dial: e.Dial, Method: http.MethodPost, Path: e.Target, Body: []byte("x")}
	if e.Protocol == ProtocolGRPC {
		shared.Path, shared.Message = testpb.TestService_UnaryCall_FullMethodName, e.Request
	}
	if e.TLS {
		// This curve is the cheapest, and there are many handshakes.
		shared.TLS = &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
	}
	return session{shared.Open()}
}

type session struct{ client.Session }

// Send repeats a stream that an HTTP/2 server turned down, as Go's own client does.
func (s session) Send() error {
	ctx, cancel := context.WithTimeout(context.Background(), longestCall)
	defer cancel()
	for {
		status, err := s.Session.Send(ctx)
		if err == nil && status >= http.StatusMultipleChoices {
			return fmt.Errorf("status %d", status)
		}
		if errors.Is(err, client.ErrRefused) {
			return fmt.Errorf("%w: %w", testkit.ErrRefused, err)
		}
		if !errors.Is(err, client.ErrUnprocessed) || ctx.Err() != nil {
			return err
		}
	}
}
