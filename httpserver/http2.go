package httpserver

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/h2frames"
)

const (
	pingData = "lastcall"
	ping     = "\x00\x00\x08\x06\x00\x00\x00\x00\x00" + pingData

	// stragglerWait is how long requests are still taken after the answer. A client such as Go's
	// answers on one goroutine while another is about to write a request that it has already begun.
	stragglerWait = 50 * time.Millisecond
	// mostUnsettled bounds the streams that are remembered until the final GOAWAY. Only the newest
	// can be refused.
	mostUnsettled = 1024

	heedfulClient = "an HTTP/2 client that heeds GOAWAY"
)

// An http2Conn takes one HTTP/2 connection through the two GOAWAYs.
type http2Conn struct {
	c      *conn
	stream net.Conn // This is the plaintext.
	in     *h2frames.Reader
	out    *h2frames.Writer
	// readPreface is set if net/http believes that the preface has been read, when it has not.
	readPreface func() bool

	newest uint32 // This is the highest stream that the client has opened. Only the reader uses it.

	announced atomic.Bool
	answered  atomic.Bool
	busy      atomic.Bool  // It has a stream open.
	refused   atomic.Int64 // This counts the refused streams that have not been reported.

	finalAsked atomic.Bool
	finalDue   atomic.Pointer[time.Time] // It is set while the reader has yet to ask for the final GOAWAY.
	deadlineMu sync.Mutex                // It keeps the stream's read deadline in step with finalDue.

	mu        sync.Mutex
	unsettled []uint32 // These streams were opened between the two GOAWAYs.
	final     bool     // net/http has sent its GOAWAY.
	graceful  bool     // That GOAWAY named no error.
	last      uint32   // That GOAWAY named this as its last stream.
}

func newHTTP2Conn(c *conn, stream net.Conn) *http2Conn {
	h := &http2Conn{c: c, stream: stream}
	to := stream
	if c.secure == nil {
		to = c.NetConn() // The drain does not watch writes, and each layer deepens the stack.
	}
	h.in, h.out = h2frames.NewReader(stream, h.received), h2frames.NewWriter(to, h.sent)
	return h
}

// follow makes the connection's bytes pass through h from now on.
func (c *conn) follow(h *http2Conn) {
	c.r.strays.expect()
	c.http2.Store(h)
	c.r.goodbye.join(h)
	if c.aged.Load() {
		go h.announce()
	}
}

// followUpgrade is for a connection that a handler has hijacked in order to answer "Upgrade: h2c".
func (c *conn) followUpgrade() {
	h := newHTTP2Conn(c, c.Conn)
	h.in.ExpectPreface()
	h.out.ExpectResponse()
	c.follow(h)
}

// hasPreface waits for the preface if net/http will not, and reports whether the connection can be used.
func (h *http2Conn) hasPreface() bool { return h.readPreface == nil || h.readPreface() }

// announce sends the first GOAWAY, once, and a PING whose answer shows that the client has read it
// (RFC 9113 section 6.8). That may block until the connection closes.
func (h *http2Conn) announce() {
	if !h.announced.Swap(true) {
		h.out.Add(h2frames.OpenGoAway + ping)
	}
}

// askForFinal makes the reader ask for the final GOAWAY after the wait, even if it is blocked.
func (h *http2Conn) askForFinal(wait time.Duration) {
	if h.finalAsked.Swap(true) {
		return
	}
	h.deadlineMu.Lock()
	defer h.deadlineMu.Unlock()
	due := time.Now().Add(wait)
	h.finalDue.Store(&due)
	_ = h.stream.SetReadDeadline(due)
}

func (h *http2Conn) Read(p []byte) (int, error) {
	if !h.hasPreface() {
		return 0, io.EOF
	}
	due := h.finalDue.Load()
	if due != nil {
		_ = h.stream.SetReadDeadline(*due) // net/http clears the deadline when a request begins.
	}
	if due == nil || time.Now().Before(*due) {
		n, err := h.in.Read(p)
		if err == nil || h.finalDue.Load() == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
	}
	h.deadlineMu.Lock()
	h.finalDue.Store(nil)
	_ = h.stream.SetReadDeadline(time.Time{})
	h.deadlineMu.Unlock()
	// net/http answers a GOAWAY from the client with its own. It has no other way to end one connection.
	h.in.Add(h2frames.OpenGoAway)
	return h.in.Read(p)
}

func (h *http2Conn) received(f h2frames.Frame) {
	switch {
	case f.Type == h2frames.TypeHeaders && f.Stream > h.newest:
		if h.newest == 0 {
			h.c.beginAging()
		}
		h.newest = f.Stream
		if h.announced.Load() {
			h.opened(f.Stream)
		}
		if h.c.hijacked.Load() && h.c.r.stopping.Err() != nil {
			h.noteArrival()
		}
	case f.Type == h2frames.TypePing && f.Flags&h2frames.FlagAck != 0 && string(f.Start[:]) == pingData:
		if h.announced.Load() {
			h.answered.Store(true)
			h.askForFinal(stragglerWait)
		}
	}
}

// noteArrival shows the pre-stop delay a request that a handler's own HTTP/2 server will serve.
func (h *http2Conn) noteArrival() {
	task := &core.Task{Path: "(h2c stream)"}
	task.Prepare(h.c.r.base, h.c.r.scope)
	if task.Begin() {
		task.NoteArrival("", h.newest > 1)
		task.End()
	}
}

// opened notes a stream that began after the first GOAWAY. net/http drops those that its GOAWAY refuses
// without a word.
func (h *http2Conn) opened(stream uint32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.final {
		h.unsettled = append(h.unsettled[max(len(h.unsettled)-mostUnsettled, 0):], stream)
	} else if h.graceful && stream > h.last {
		h.noteRefused(1)
	}
}

func (h *http2Conn) sent(f h2frames.Frame) {
	if f.Type != h2frames.TypeGoAway {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	last, code := f.GoAway()
	h.final, h.graceful, h.last = true, code == 0, last
	if h.graceful {
		firstRefused, _ := slices.BinarySearch(h.unsettled, last+1)
		h.noteRefused(len(h.unsettled) - firstRefused)
	}
	h.unsettled = nil
}

func (h *http2Conn) hasHadFinal() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.final
}

// noteRefused counts streams that the final GOAWAY refused. The cut closes a connection without
// telling it, so in a shutdown they are counted at once.
func (h *http2Conn) noteRefused(n int) {
	if h.c.r.stopping.Err() != nil {
		h.c.r.scope.CountLost(n, heedfulClient)
	} else {
		h.refused.Add(int64(n))
	}
}
