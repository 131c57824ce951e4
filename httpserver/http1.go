package httpserver

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/lastcall/lastcall/internal/drain"
	"github.com/lastcall/lastcall/internal/h1requests"
)

// An http1 knows whether an HTTP/1 connection holds a part of a request. Counting bytes would not do:
// a spare line end or a TLS key update is no request, and a pipelined one comes with the one before.
type http1 struct {
	requests    h1requests.Follower
	followed    bool // The connection's plaintext passes through afterRead.
	busy        bool // net/http has a request in hand.
	unexplained bool // Bytes have been read since the drain was last told the state.

	// net/http reads ahead on one goroutine while the handler answers on another.
	begun       atomic.Int64 // This counts the requests whose first byte has been read.
	taken       atomic.Int64 // This counts the requests that net/http has begun to answer.
	lastOwed    atomic.Int64 // This is the value of begun when a response first wanted to say "close".
	saidClose   atomic.Bool
	midBody     atomic.Bool // The handler has read a part of the body from the network, and more is to come.
	refusedBody atomic.Bool // The response said "close" in order to end an upload.
}

// afterRead is given the plaintext that has been read.
func (c *conn) afterRead(p []byte) {
	h := &c.http1
	if !h.followed || len(p) == 0 {
		return
	}
	if n := h.requests.Follow(p); n > 0 {
		h.begun.Add(int64(n))
	}
	h.unexplained = true
	if h.busy {
		h.midBody.Store(h.requests.InBody() && h.begun.Load() == h.taken.Load())
	}
}

// beforeRead tells the drain what the bytes so far were, since the read may block for long.
func (c *conn) beforeRead() {
	if h := &c.http1; h.followed && !h.busy && h.unexplained {
		c.describe()
	}
}

// describe tells the drain the state of a connection that is between requests.
func (c *conn) describe() {
	h := &c.http1
	h.unexplained = false
	if c.records.partial() || h.begun.Load() > h.taken.Load() {
		c.SetState(drain.StateArriving)
	} else {
		c.SetState(drain.StateIdle)
	}
}

func (h *http1) take() {
	h.busy = true
	h.taken.Add(1)
}

// sayClose reports whether a response that may be the connection's last should be. The requests
// that are pipelined behind the first such response are answered too. Later ones are not, or a client
// that always has one under way could never be sent away.
func (h *http1) sayClose() bool {
	h.lastOwed.CompareAndSwap(0, h.begun.Load())
	if h.taken.Load() < h.lastOwed.Load() {
		return false
	}
	h.saidClose.Store(true)
	return true
}

// abandoned returns, once, how many requests came behind a response that said "close".
func (h *http1) abandoned() int {
	if !h.saidClose.Swap(false) {
		return 0
	}
	return int(h.begun.Load() - h.taken.Load())
}

// records follows the boundaries of TLS records. Until one is whole, crypto/tls shows nothing of it.
type records struct {
	header [5]byte
	have   uint8  // This many bytes of the header have passed.
	left   uint16 // This many bytes remain of the record's body.
}

func (r *records) partial() bool { return r.have > 0 || r.left > 0 }

func (r *records) follow(p []byte) {
	for len(p) > 0 {
		if r.left > 0 {
			n := min(len(p), int(r.left))
			r.left -= uint16(n)
			p = p[n:]
			continue
		}
		n := copy(r.header[r.have:], p)
		r.have += uint8(n)
		p = p[n:]
		if int(r.have) == len(r.header) {
			r.have, r.left = 0, binary.BigEndian.Uint16(r.header[3:])
		}
	}
}
