package client

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"sync"
)

// An http1Session is written out because net/http's client repeats some requests.
type http1Session struct {
	Endpoint
	conn    net.Conn
	used    bool
	limit   io.LimitedReader
	reader  *bufio.Reader
	writing sync.WaitGroup
}

func (s *http1Session) Connect(ctx context.Context) error {
	s.Close()
	c, err := s.connect(ctx, "http/1.1")
	if err != nil {
		return err
	}
	s.conn, s.used = c, false
	s.limit.R = c
	s.reader = bufio.NewReader(&s.limit)
	return nil
}

func (s *http1Session) Do(ctx context.Context, req Request) (Response, error) {
	// As in real clients, only a connection from the pool is looked at before it is used.
	if s.conn == nil || s.used && hungUp(s.conn) {
		if err := s.Connect(ctx); err != nil {
			return Response{}, err
		}
	}
	s.used = true
	conn := s.conn
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// A server may answer before it has read a large body. A failed write shows as a failed read.
	s.writing.Wait()
	s.writing.Go(func() { _, _ = conn.Write(s.encode(req)) })
	resp, last, err := s.read(req)
	if err != nil || last {
		s.Close()
	}
	return resp, err
}

func (s *http1Session) encode(req Request) []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s %s HTTP/1.1\r\nHost: %s\r\n", req.Method, req.Path, s.Host)
	body := req.Body
	if req.WebSocket {
		b.WriteString(upgradeHeader())
		body = nil
	}
	if len(body) > 0 || req.Method != http.MethodGet && req.Method != http.MethodHead {
		fmt.Fprintf(&b, "Content-Length: %d\r\n", len(body))
	}
	_ = req.Header.Write(&b) // A buffer cannot fail.
	b.WriteString("\r\n")
	b.Write(body)
	return b.Bytes()
}

// read also reports whether the response is the connection's last.
func (s *http1Session) read(req Request) (_ Response, last bool, err error) {
	s.limit.N = maxHeader
	if _, err := s.reader.Peek(1); err != nil {
		return Response{}, true, fmt.Errorf("the connection ended with no response: %w", err)
	}
	for {
		head, err := http.ReadResponse(s.reader, &http.Request{Method: req.Method})
		if err != nil {
			return Response{}, true, cut(err)
		}
		switched := head.StatusCode == http.StatusSwitchingProtocols
		if head.StatusCode < http.StatusOK && !switched {
			continue
		}
		s.limit.N = math.MaxInt64
		resp := Response{Status: Status(head.StatusCode), Header: head.Header}
		req.begin(resp)
		if switched && req.WebSocket {
			err = followWebSocket(s.conn, s.reader, req)
		} else {
			resp.Size, err = io.Copy(req.sink(), head.Body)
		}
		if err != nil {
			return resp, true, cut(err)
		}
		return resp, head.Close || switched, nil
	}
}

func (s *http1Session) Close() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.writing.Wait()
		s.conn = nil
	}
}
