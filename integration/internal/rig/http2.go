package rig

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
)

type http2Session struct {
	client *http.Client
	url    string
}

func newHTTP2Session(e Endpoint) *http2Session {
	var current atomic.Pointer[net.Conn]
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		c, err := e.connect(ctx, "h2")
		if err != nil {
			return nil, err
		}
		// net/http keeps a connection that was idle at its GOAWAY, and the server then
		// waits a second for it.
		if previous := current.Swap(&c); previous != nil {
			_ = (*previous).Close()
		}
		return c, nil
	}
	transport := &http.Transport{Protocols: new(http.Protocols), DialContext: dial, DialTLSContext: dial}
	transport.Protocols.SetHTTP2(e.TLS)
	transport.Protocols.SetUnencryptedHTTP2(!e.TLS)
	scheme := "http://"
	if e.TLS {
		scheme = "https://"
	}
	return &http2Session{&http.Client{Transport: transport, Timeout: longestCall}, scheme + e.Addr + e.Target}
}

func (s *http2Session) Send() error {
	resp, err := s.client.Post(s.url, "text/plain", strings.NewReader("x"))
	if err != nil {
		return err
	}
	return finish(resp)
}

func (s *http2Session) Close() { s.client.CloseIdleConnections() }
