package h2frames

import (
	"io"
	"sync"
)

// A Writer passes frames on, and can add its own between them. It is safe for concurrent use.
type Writer struct {
	to   io.Writer
	seen func(Frame)

	mu      sync.Mutex // It is held while writing.
	at      follower
	waiting []byte // These frames are to be added at the next gap.
	owed    []byte // This is the rest of added frames whose write was cut short.
}

// NewWriter returns a Writer that calls seen for each frame that has passed through Write. That
// function must not use the Writer.
func NewWriter(to io.Writer, seen func(Frame)) *Writer { return &Writer{to: to, seen: seen} }

// ExpectResponse says that the header of an HTTP/1 response comes before the first frame, as in an
// upgrade. It must be called before any Write.
func (w *Writer) ExpectResponse() { w.at.prelude = "\r\n\r\n" }

// Add writes whole frames now if that is legal, and otherwise at the first place where it is. It
// blocks as Write does. If the write fails, the next Write tries the rest again.
func (w *Writer) Add(frames string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = append(w.waiting, frames...)
	_ = w.addLocked()
}

func (w *Writer) addLocked() error {
	if w.waiting != nil && w.at.atGap() {
		w.owed, w.waiting = append(w.owed, w.waiting...), nil
	}
	if len(w.owed) == 0 {
		return nil
	}
	n, err := w.to.Write(w.owed)
	w.owed = w.owed[n:]
	return err
}

// Write keeps its stack frame small. net/http calls it on a new goroutine for each flush, whose stack
// should not have to grow.
func (w *Writer) Write(p []byte) (n int, err error) {
	w.mu.Lock()
	if w.waiting == nil && len(w.owed) == 0 {
		n, err = w.to.Write(p)
		w.at.follow(p[:n], w.seen)
	} else {
		n, err = w.writeAddingLocked(p)
	}
	w.mu.Unlock()
	return n, err
}

func (w *Writer) writeAddingLocked(p []byte) (written int, _ error) {
	for {
		if err := w.addLocked(); err != nil || written == len(p) {
			return written, err
		}
		next := p[written:]
		if w.waiting != nil {
			next = next[:w.at.untilGap(next)]
		}
		n, err := w.to.Write(next)
		w.at.follow(next[:n], w.seen)
		written += n
		if err != nil {
			return written, err
		}
	}
}

// untilGap returns how much of p comes before the next gap. Its receiver is a copy.
func (f follower) untilGap(p []byte) (n int) {
	for n < len(p) && !f.atGap() {
		step := min(len(p)-n, f.untilBoundary())
		f.follow(p[n:n+step], func(Frame) {})
		n += step
	}
	return n
}

// A Reader passes frames on, and can add its own between them. It is for one goroutine at a time.
type Reader struct {
	from io.Reader
	seen func(Frame)

	at      follower
	waiting string
}

// NewReader returns a Reader that calls seen for each frame that it has read. It starts after the
// preface, unless ExpectPreface is called.
func NewReader(from io.Reader, seen func(Frame)) *Reader { return &Reader{from: from, seen: seen} }

// ExpectPreface says that the preface comes before the first frame. It must be called before any Read.
func (r *Reader) ExpectPreface() { r.at.prelude = Preface }

// Passed follows bytes that were read from the source without going through the Reader.
func (r *Reader) Passed(p []byte) { r.at.follow(p, r.seen) }

// Add makes Read return whole frames at the first place where that is legal. It must not be called
// during a Read.
func (r *Reader) Add(frames string) { r.waiting += frames }

func (r *Reader) Read(p []byte) (int, error) {
	if r.waiting != "" {
		if r.at.atGap() {
			n := copy(p, r.waiting)
			r.waiting = r.waiting[n:]
			return n, nil
		}
		p = p[:min(len(p), r.at.untilBoundary())]
	}
	n, err := r.from.Read(p)
	r.at.follow(p[:n], r.seen)
	return n, err
}
