package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	// These are the protocol's defaults.
	frameSize     = 16 << 10
	initialWindow = 1<<16 - 1
	headerTable   = 4096
	// receiveWindow is as in net/http's client, so that TCP is what holds a large answer back.
	receiveWindow = 4 << 20
)

// An http2Session is written out because net/http's client repeats a stream that a GOAWAY turned down.
type http2Session struct {
	Endpoint
	conn *http2Conn
}

func (s *http2Session) Connect(ctx context.Context) error {
	if err := s.reconnect(ctx); err != nil {
		return err
	}
	s.conn.reading.Go(s.conn.read)
	return nil
}

// reconnect leaves it to the caller to start reading, so that a request can go out before any GOAWAY is seen.
func (s *http2Session) reconnect(ctx context.Context) error {
	s.Close()
	c, err := s.connect(ctx, "h2")
	if err != nil {
		return err
	}
	s.conn = newHTTP2Conn(c)
	return nil
}

func (s *http2Session) Do(ctx context.Context, req Request) (Response, error) {
	stream := &http2Stream{request: req, unsent: req.Body, began: make(chan Response, 1), done: make(chan error, 1)}
	fields := s.fields(req)
	if s.conn == nil || !s.conn.begin(stream, fields) {
		if err := s.reconnect(ctx); err != nil {
			return Response{}, err
		}
		s.conn.begin(stream, fields)
		s.conn.reading.Go(s.conn.read)
	}
	conn := s.conn
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if head, ok := <-stream.began; ok {
		req.begin(head)
	}
	err := <-stream.done
	return stream.response, err
}

func (s *http2Session) fields(req Request) []hpack.HeaderField {
	scheme := "http"
	if s.TLS != nil {
		scheme = "https"
	}
	fields := []hpack.HeaderField{
		{Name: ":method", Value: req.Method}, {Name: ":scheme", Value: scheme}, {Name: ":authority", Value: s.Host}, {Name: ":path", Value: req.Path},
	}
	if len(req.Body) > 0 {
		fields = append(fields, hpack.HeaderField{Name: "content-length", Value: strconv.Itoa(len(req.Body))})
	}
	for name, values := range req.Header {
		for _, value := range values {
			fields = append(fields, hpack.HeaderField{Name: strings.ToLower(name), Value: value})
		}
	}
	return fields
}

func (s *http2Session) Close() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn.reading.Wait()
		s.conn = nil
	}
}

type http2Stream struct {
	id       uint32
	request  Request
	unsent   []byte
	window   int
	response Response
	began    chan Response // It is closed when the stream ends.
	done     chan error
}

// receiveHeader passes over informational responses and trailers.
func (s *http2Stream) receiveHeader(f *http2.MetaHeadersFrame) {
	status, err := strconv.Atoi(f.PseudoValue("status"))
	if err != nil || status < http.StatusOK || s.response.Status != 0 {
		return
	}
	s.response = Response{Status: Status(status), Header: make(http.Header)}
	for _, field := range f.RegularFields() {
		s.response.Header.Add(field.Name, field.Value)
	}
	s.began <- s.response
}

// checkComplete returns an error if the stream has ended with less, or more, than the server promised.
func (s *http2Stream) checkComplete() error {
	r := s.response
	if r.Status == 0 {
		return cut(errors.New("the stream ended with no status"))
	}
	promised, err := strconv.ParseInt(r.Header.Get("Content-Length"), 10, 64)
	bodiless := s.request.Method == http.MethodHead || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified
	if err != nil || bodiless || promised == r.Size {
		return nil
	}
	return fmt.Errorf("the body had %d of the %d bytes in its content-length", r.Size, promised)
}

// An http2Conn carries one stream at a time. It ignores failed writes, which show as a failed read.
type http2Conn struct {
	net.Conn
	reading sync.WaitGroup

	mu           sync.Mutex
	framer       *http2.Framer
	stream       *http2Stream // nil while idle
	nextID       uint32
	window       int
	streamWindow int // what a new stream may send
	leaving      bool
}

func newHTTP2Conn(c net.Conn) *http2Conn {
	framer := http2.NewFramer(c, c)
	framer.ReadMetaHeaders, framer.MaxHeaderListSize = hpack.NewDecoder(headerTable, nil), maxHeader
	framer.SetMaxReadFrameSize(frameSize)
	_, _ = io.WriteString(c, http2.ClientPreface)
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingEnablePush}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: receiveWindow})
	_ = framer.WriteWindowUpdate(0, receiveWindow)
	return &http2Conn{Conn: c, framer: framer, nextID: 1, window: initialWindow, streamWindow: initialWindow}
}

// begin sends the request, unless the connection takes no more.
func (c *http2Conn) begin(s *http2Stream, fields []hpack.HeaderField) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leaving {
		return false
	}
	s.id, s.window, c.stream = c.nextID, c.streamWindow, s
	c.nextID += 2
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encoder.SetMaxDynamicTableSize(0) // With no table, the server's setting for it does not matter.
	for _, field := range fields {
		_ = encoder.WriteField(field) // A buffer cannot fail.
	}
	parts := slices.Collect(slices.Chunk(block.Bytes(), frameSize))
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: s.id, BlockFragment: parts[0], EndStream: len(s.unsent) == 0, EndHeaders: len(parts) == 1})
	for i, part := range parts[1:] {
		_ = c.framer.WriteContinuation(s.id, i == len(parts)-2, part)
	}
	c.sendBodyLocked()
	return true
}

func (c *http2Conn) sendBodyLocked() {
	for s := c.stream; s != nil; {
		n := min(len(s.unsent), s.window, c.window, frameSize)
		if n <= 0 {
			return
		}
		_ = c.framer.WriteData(s.id, n == len(s.unsent), s.unsent[:n])
		s.unsent, s.window, c.window = s.unsent[n:], s.window-n, c.window-n
	}
}

func (c *http2Conn) read() {
	defer c.Close()
	for over := false; !over; {
		frame, err := c.framer.ReadFrame()
		c.mu.Lock()
		if err != nil {
			c.leaving = true
			c.endStreamLocked(err)
		} else {
			c.handleLocked(frame)
			c.sendBodyLocked()
		}
		over = c.leaving && c.stream == nil
		c.mu.Unlock()
	}
}

func (c *http2Conn) handleLocked(frame http2.Frame) {
	s := c.stream
	ours := s != nil && frame.Header().StreamID == s.id
	switch f := frame.(type) {
	case *http2.SettingsFrame:
		if size, ok := f.Value(http2.SettingInitialWindowSize); ok {
			if s != nil {
				s.window += int(size) - c.streamWindow
			}
			c.streamWindow = int(size)
		}
		if !f.IsAck() {
			_ = c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = c.framer.WritePing(true, f.Data)
		}
	case *http2.WindowUpdateFrame:
		if ours {
			s.window += int(f.Increment)
		} else if f.StreamID == 0 {
			c.window += int(f.Increment)
		}
	case *http2.GoAwayFrame:
		c.leaving = true
		if s != nil && s.id > f.LastStreamID {
			c.endStreamLocked(ErrUnprocessed)
		}
	case *http2.RSTStreamFrame:
		if ours && f.ErrCode == http2.ErrCodeRefusedStream {
			c.endStreamLocked(ErrUnprocessed)
		} else if ours {
			c.endStreamLocked(cut(fmt.Errorf("the stream was reset with %v", f.ErrCode)))
		}
	case *http2.MetaHeadersFrame:
		if ours {
			s.receiveHeader(f)
		}
		if ours && f.StreamEnded() {
			c.endStreamLocked(s.checkComplete())
		}
	case *http2.DataFrame:
		if ours {
			s.response.Size += int64(len(f.Data()))
			_, _ = s.request.sink().Write(f.Data())
		}
		if f.Length > 0 {
			_ = c.framer.WriteWindowUpdate(0, f.Length)
		}
		if ours && f.StreamEnded() {
			c.endStreamLocked(s.checkComplete())
		} else if ours && f.Length > 0 {
			_ = c.framer.WriteWindowUpdate(s.id, f.Length)
		}
	}
}

func (c *http2Conn) endStreamLocked(err error) {
	s := c.stream
	if s == nil {
		return
	}
	if err == nil && len(s.unsent) > 0 { // The server answered without the whole body.
		_ = c.framer.WriteRSTStream(s.id, http2.ErrCodeCancel)
	}
	if err != nil && s.response.Status != 0 {
		err = cut(err)
	}
	c.stream = nil
	close(s.began)
	s.done <- err
}
