package check

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// These bound what one direction of a connection holds, to 1 MiB.
const (
	chunkSize = 32 << 10
	maxChunks = 32
)

// A relay makes connections whose bytes, and whose end, take half a round trip each way.
//
// It has no listener. A client is given its connection only once the server's kernel has accepted
// it, so a refusal stays a refusal. The server sees a peer that acknowledges at once and answers late.
type relay struct {
	roundTrip time.Duration
	running   sync.WaitGroup
}

// A link is the client's side of a relayed connection.
type link struct {
	net.Conn
	// These times are taken at the server's side, so that they leave out the relay's own delays.
	opened    time.Time
	asked     atomic.Pointer[time.Time] // The server was first handed bytes, since the client cleared this.
	delivered atomic.Pointer[time.Time] // The server was last handed bytes.
	heard     atomic.Pointer[time.Time] // The server last sent bytes.
	ended     atomic.Pointer[time.Time] // The server's side ended.

	reset  atomic.Bool // The server's side ended with a reset, as it does when bytes were left unread.
	closed atomic.Bool // The client has closed its side.

	// These tell of the server's bytes, and of its end, half a round trip before the client can read them.
	spoke, gone chan struct{}
}

func (l *link) Close() error {
	l.closed.Store(true)
	return l.Conn.Close()
}

// isOpen reports whether neither side has closed the connection. A nil link is not open.
func (l *link) isOpen() bool { return l != nil && !l.closed.Load() && l.ended.Load() == nil }

// lastActive returns when the server last had any sign of the connection, or gave one.
func (l *link) lastActive() time.Time {
	last := l.opened
	for _, at := range []*time.Time{l.delivered.Load(), l.heard.Load()} {
		if at != nil && at.After(last) {
			last = *at
		}
	}
	return last
}

// NetConn lets a client ask the kernel whether the connection has ended.
func (l *link) NetConn() net.Conn { return l.Conn }

// turnaround returns how long the server took over the request that it has just answered.
func (l *link) turnaround() time.Duration {
	asked, heard := l.asked.Load(), l.heard.Load()
	if asked == nil || heard == nil {
		return 0
	}
	return max(heard.Sub(*asked), 0)
}

// carry takes over a connection to the server. It lasts until the link is closed, or ctx ends.
func (r *relay) carry(ctx context.Context, server net.Conn) (*link, error) {
	near, far, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	l := &link{Conn: near, opened: time.Now(), spoke: make(chan struct{}, 1), gone: make(chan struct{})}
	closeBoth := func() { _, _ = server.Close(), far.Close() }
	forget := context.AfterFunc(ctx, closeBoth)
	r.running.Go(func() {
		r.forward(server, far, func(error) {}, l.noteWrite)
		forget()
		closeBoth()
	})
	r.running.Go(func() {
		r.forward(far, server, l.noteRead, func(time.Time, error) {})
		_ = far.CloseWrite()
	})
	return l, nil
}

// noteWrite records a write to the server.
func (l *link) noteWrite(began time.Time, err error) {
	l.noteReset(err)
	if err == nil && l.ended.Load() == nil {
		l.asked.CompareAndSwap(nil, &began)
		l.delivered.Store(&began)
	}
}

// noteRead records a read from the server. One that fails is the last.
func (l *link) noteRead(err error) {
	l.noteReset(err)
	if err != nil {
		l.ended.Store(new(time.Now()))
		close(l.gone)
		return
	}
	l.heard.Store(new(time.Now()))
	select {
	case l.spoke <- struct{}{}:
	default:
	}
}

// noteReset looks at both reads and writes, since the kernel reports a reset only to the first.
func (l *link) noteReset(err error) {
	if errors.Is(err, syscall.ECONNRESET) {
		l.reset.Store(true)
	}
}

// forward returns when the end of src is due at dst. It goes on after a failed write, since the other
// direction passes that failure on, behind whatever dst had sent before it.
func (r *relay) forward(dst io.Writer, src io.Reader, read func(error), wrote func(began time.Time, err error)) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, maxChunks)
	r.running.Go(func() {
		defer close(chunks)
		for buffer := make([]byte, chunkSize); ; {
			n, err := src.Read(buffer)
			read(err)
			chunks <- chunk{slices.Clone(buffer[:n]), time.Now().Add(r.roundTrip / 2)}
			if err != nil {
				return
			}
		}
	})
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if len(c.data) > 0 {
			began := time.Now()
			_, err := dst.Write(c.data)
			wrote(began, err)
		}
	}
}
