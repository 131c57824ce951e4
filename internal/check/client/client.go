// Package client has clients that never hide a failure, and says what became of each request:
// it was answered, refused or lost. The checker and the integration tests share them.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"google.golang.org/protobuf/proto"
)

// A Protocol is what a [Session] speaks.
type Protocol string

// The protocols.
const (
	HTTP1 Protocol = "HTTP/1.1"
	HTTP2 Protocol = "HTTP/2"
	GRPC  Protocol = "gRPC"
)

// A request whose error wraps ErrRefused was refused. With any other error it was lost. If that
// error wraps none of these, the connection ended before any of the response came.
var (
	// ErrRefused marks a request that never had a connection, or that gRPC would send elsewhere.
	ErrRefused = errors.New("no connection")
	// ErrUnprocessed marks an HTTP/2 stream that the server turned down. It is lost, since proxies do not send it again.
	ErrUnprocessed = errors.New("the stream was above the final GOAWAY, or refused")
	// ErrCut marks a request that the server took, and then failed or left half answered.
	ErrCut = errors.New("the response failed")
)

// maxHeader bounds the header of a response.
const maxHeader = 1 << 20

// A Dialer makes a connection by some route.
type Dialer func(ctx context.Context, addr string) (net.Conn, error)

// An Endpoint says how to reach a server and what to ask of it.
type Endpoint struct {
	Protocol Protocol
	Addr     string
	// TLS is nil for plain text.
	TLS  *tls.Config
	Dial Dialer
	// Host is the authority to ask for, if that is not Addr.
	Host string
	// Path has the query too. For gRPC it is the method's full name.
	Path   string
	Header http.Header
	// Method and Body are for HTTP.
	Method string
	Body   []byte
	// Message is for gRPC. Without it, Body is the message in protobuf's binary form.
	Message proto.Message
}

// Request returns the request that the endpoint describes.
func (e Endpoint) Request() Request {
	return Request{Method: e.Method, Path: e.Path, Header: e.Header, Body: e.Body}
}

// A Session is one client with one connection at a time, which it makes when it needs it.
type Session struct {
	transport
	endpoint Endpoint
}

type transport interface {
	// Connect makes a connection ahead of the next request.
	Connect(context.Context) error
	// Do sends a request and reads the whole response, whose status is never an error.
	Do(context.Context, Request) (Response, error)
	// Close closes the connection. It must not be called during a request.
	Close()
}

// Open returns a session that has not connected yet.
func (e Endpoint) Open() Session {
	if e.Host == "" {
		e.Host = e.Addr
	}
	switch e.Protocol {
	case HTTP1:
		return Session{&http1Session{Endpoint: e}, e}
	case HTTP2:
		return Session{&http2Session{Endpoint: e}, e}
	case GRPC:
		return Session{&grpcSession{Endpoint: e}, e}
	}
	panic("client: unknown protocol " + e.Protocol)
}

// Send sends the endpoint's own request and reads the whole response. The status is HTTP's, or 0
// if there was none. A status of 500 or more is an error too, and so is any of gRPC's but OK.
func (s Session) Send(ctx context.Context) (status int, err error) {
	req := s.endpoint.Request()
	if s.endpoint.Message != nil {
		req.Body, err = proto.Marshal(s.endpoint.Message)
		if err != nil {
			return 0, err
		}
	}
	resp, err := s.Do(ctx, req)
	if err == nil && resp.Status.IsServerError() {
		err = cut(fmt.Errorf("status %v %s", resp.Status, resp.Detail))
	}
	if s.endpoint.Protocol == GRPC {
		return 0, err
	}
	return int(resp.Status), err
}

// Once sends one request on a connection of its own.
func (e Endpoint) Once(ctx context.Context, req Request) (Response, error) {
	s := e.Open()
	defer s.Close()
	return s.Do(ctx, req)
}

// connect counts a failed TLS handshake as a refusal, since no request has left yet.
func (e Endpoint) connect(ctx context.Context, alpn string) (net.Conn, error) {
	c, err := e.Dial(ctx, e.Addr)
	if err != nil {
		return nil, refused(err)
	}
	if e.TLS == nil {
		return c, nil
	}
	config := e.TLS.Clone()
	config.NextProtos = []string{alpn}
	config.ServerName, _, err = net.SplitHostPort(e.Host)
	if err != nil {
		config.ServerName = e.Host
	}
	secure := tls.Client(c, config)
	err = secure.HandshakeContext(ctx)
	if err == nil && alpn == "h2" && secure.ConnectionState().NegotiatedProtocol != alpn {
		err = errors.New("the server does not offer HTTP/2")
	}
	if err != nil {
		_ = c.Close()
		return nil, refused(err)
	}
	return secure, nil
}

func refused(err error) error {
	if errors.Is(err, ErrRefused) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrRefused, err)
}

func cut(err error) error {
	if errors.Is(err, ErrCut) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrCut, err)
}
