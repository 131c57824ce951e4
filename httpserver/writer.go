package httpserver

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"path"
	"runtime"
	"strings"
)

// A writer knows when its response's header is fixed, and asks the client to leave if the shutdown has
// begun by then. SetKeepAlivesEnabled would do that too, but it also closes idle connections under
// clients that are about to use them.
type writer struct {
	http.ResponseWriter
	r       *running // It is nil if the writer only watches.
	c       *conn    // It is nil if the connection came from another listener.
	request *http.Request

	committed   bool // It is too late to add "Connection: close", or there is no need.
	wroteHeader bool
	hijacked    bool
}

// commit is called just before the response's header is fixed. An interim response must not say
// "close": HTTP/2 clients reject it.
func (w *writer) commit() {
	if w.committed {
		return
	}
	w.committed = true
	if w.r != nil && w.isLast() {
		w.Header().Set("Connection", "close")
	}
}

// isLast reports whether the client should leave after this response.
func (w *writer) isLast() bool {
	stopping := w.r.stopping.Err() != nil
	if w.c == nil {
		return stopping
	}
	return (stopping || w.c.aged.Load()) && w.c.http1.sayClose()
}

func (w *writer) WriteHeader(code int) {
	if code >= http.StatusBadRequest && w.r != nil {
		w.r.strays.expect() // TimeoutHandler answers with an error when it leaves a handler behind.
	}
	switch {
	case w.r != nil && w.hijacked:
		w.logMisuse("response.WriteHeader on hijacked connection")
		return
	case w.r != nil && w.wroteHeader:
		w.logMisuse("superfluous response.WriteHeader call")
		return
	case code >= http.StatusOK:
		w.commit()
	}
	if code >= http.StatusBadRequest && w.refusesBody(code) {
		w.c.http1.refusedBody.Store(true)
		w.Header().Set("Connection", "close")
	}
	w.ResponseWriter.WriteHeader(code)
	w.wroteHeader = code >= http.StatusOK || code == http.StatusSwitchingProtocols
}

// refusesBody reports whether an error status turns an upload down. net/http would hold the answer
// back until the body had come, unless MaxBytesReader told it not to, and that cannot reach it
// through a wrapper.
func (w *writer) refusesBody(code int) bool {
	if w.c == nil || w.request.ContentLength == 0 {
		return false
	}
	return code == http.StatusRequestEntityTooLarge || w.c.http1.midBody.Load()
}

// logMisuse writes the line that net/http would, which would name this wrapper and not the handler.
func (w *writer) logMisuse(what string) {
	var stack [16]uintptr
	frames := runtime.CallersFrames(stack[:runtime.Callers(2, stack[:])])
	for {
		caller, more := frames.Next()
		isPlumbing := strings.HasPrefix(caller.Function, "net/http.") || strings.Contains(caller.Function, "/httpserver.(*writer).")
		if !isPlumbing || !more {
			w.r.logf("http: %s from %s (%s:%d)", what, caller.Function, path.Base(caller.File), caller.Line)
			return
		}
	}
}

// beginBody is called before n bytes of the body are written.
func (w *writer) beginBody(n int) error {
	if w.hijacked && w.r != nil {
		if n > 0 {
			w.logMisuse("response.Write on hijacked connection")
		}
		return http.ErrHijacked
	}
	w.commit()
	w.wroteHeader = true
	return nil
}

func (w *writer) Write(p []byte) (int, error) {
	if err := w.beginBody(len(p)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}

func (w *writer) WriteString(s string) (int, error) {
	if err := w.beginBody(len(s)); err != nil {
		return 0, err
	}
	return io.WriteString(w.ResponseWriter, s)
}

func (w *writer) ReadFrom(r io.Reader) (n int64, err error) {
	wasCommitted := w.committed
	w.commit()
	if direct, ok := w.ResponseWriter.(io.ReaderFrom); ok && !w.c.feignsReadFrom() {
		n, err = direct.ReadFrom(r) // io.Copy would prefer r's WriteTo, and lose sendfile.
	} else {
		n, err = io.Copy(struct{ io.Writer }{w.ResponseWriter}, r)
	}
	// A copy of nothing leaves the header open.
	w.committed, w.wroteHeader = wasCommitted || n > 0, w.wroteHeader || n > 0
	return n, err
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.commit()
	w.wroteHeader = true
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.committed = true
	nc, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if p, ok := nc.(*plaintext); ok {
		nc = p.Conn // Handlers may expect a *tls.Conn.
	}
	if err != nil {
		return nil, nil, err
	}
	w.hijacked = true
	// Bytes that net/http has read ahead, or a header that it has written, would not be followed.
	isFresh := rw.Reader.Buffered() == 0 && !w.wroteHeader
	if c, isPlain := nc.(*conn); isPlain && w.c != nil && isFresh && strings.EqualFold(w.request.Header.Get("Upgrade"), "h2c") {
		c.followUpgrade()
	}
	return nc, rw, nil
}

// CloseNotify is for routers, such as gin, that assert it without a check.
func (w *writer) CloseNotify() <-chan bool {
	return w.ResponseWriter.(interface{ CloseNotify() <-chan bool }).CloseNotify()
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// withPush returns w, with the method Push only if what it wraps has that, as HTTP/2's writer does.
func (w *writer) withPush() http.ResponseWriter {
	pusher, ok := w.ResponseWriter.(http.Pusher)
	if !ok {
		return w
	}
	return struct {
		*writer
		http.Pusher
	}{w, pusher}
}
