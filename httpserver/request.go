package httpserver

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"runtime"

	"github.com/lastcall/lastcall/internal/core"
)

// An exchange is the one allocation that a request costs: its task and its ResponseWriter. It is not
// reused, since a handler's late write would reach the next response.
type exchange struct {
	writer writer
	task   core.Task
	host   string
}

func (r *running) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	http1 := req.ProtoMajor == 1
	if !http1 {
		growStack()
		r.strays.expect() // Its ResponseWriter is not wrapped, so a timeout would go unseen.
	}
	c, _ := req.Context().Value(connKey{}).(*conn)
	x := new(exchange)
	x.writer.r, x.host = r, req.Host
	x.task.Method, x.task.Path, x.task.Route = req.Method, req.URL.Path, (*route)(x)
	stopping := r.stopping.Err() != nil
	if http1 && c != nil {
		abortUnless(c.BeginSole(&x.task, stopping))
		defer c.EndSole(&x.task)
	} else {
		setContext(req, x.task.Prepare(req.Context(), r.scope))
		abortUnless(c.begin(&x.task))
		defer c.end(&x.task)
	}

	handler, isProbe := r.handler, r.answersOptions && req.Method == http.MethodOptions && req.RequestURI == "*"
	if isProbe {
		handler = http.HandlerFunc(answerOptions)
	}
	pinned := !http1 && c.noteStream()
	if stopping && !isProbe {
		x.task.NoteArrival(req.UserAgent(), pinned)
	}
	// On HTTP/2 "close" becomes a GOAWAY, which fails some clients' requests, and so waits for the drain.
	// A tunnel's 200 must not say "close", and nothing follows it anyway.
	x.writer.committed = !http1 || req.Close || req.Method == http.MethodConnect
	if http1 {
		x.writer.ResponseWriter, x.writer.c, x.writer.request = w, c, req
		w = &x.writer
	}
	x.task.Run(func() { handler.ServeHTTP(w, req) })
	x.writer.commit()
	abortUnless(r.cut.Err() == nil)
}

// abortUnless breaks the response off. A request that came too late has no connection, and its pools may
// be closed. Returning from one that was cut would finish its response as a 200.
func abortUnless(ok bool) {
	if !ok {
		panic(http.ErrAbortHandler)
	}
}

// noteStream reports whether the connection has carried an HTTP/2 request before this one.
func (c *conn) noteStream() bool { return c != nil && (c.served.Load() || c.served.Swap(true)) }

// growStack grows an HTTP/2 request's new goroutine to the size that it would reach anyway. Growing
// costs by the number of frames, which are few here and many inside the handler.
//
//go:noinline
func growStack() {
	var frame [2 << 10]byte
	runtime.KeepAlive(&frame)
}

// setContext changes the request in place, since net/http removes the temporary files of the one that
// it made. Inlining would put a copy of the request on each handler's stack, so it is turned off.
//
//go:noinline
func setContext(req *http.Request, ctx context.Context) { *req = *req.WithContext(ctx) }

// answerOptions does for "OPTIONS *" what net/http would.
func answerOptions(w http.ResponseWriter, req *http.Request) {
	const mostBody = 4 << 10
	w.Header().Set("Content-Length", "0")
	if req.ContentLength == 0 {
		return
	}
	if ours, ok := w.(*writer); ok {
		w = ours.ResponseWriter // MaxBytesReader can close the connection only through net/http's own.
	}
	_, _ = io.Copy(io.Discard, http.MaxBytesReader(w, req.Body, mostBody))
}

// begin and end take a nil connection, as when the program serves a second listener with the same server.
func (c *conn) begin(t *core.Task) bool {
	if c == nil {
		return t.Begin()
	}
	return c.Begin(t)
}

func (c *conn) end(t *core.Task) {
	if c == nil {
		t.End()
	} else {
		c.End(t)
	}
}

// A route is an exchange that looks up its route when it is asked. The request itself cannot be
// read for that, as its handler may still be changing it.
type route exchange

func (x *route) String() string {
	if x.writer.r.route == nil {
		return ""
	}
	return x.writer.r.route(&http.Request{Method: x.task.Method, Host: x.host, URL: &url.URL{Path: x.task.Path}, Header: http.Header{}})
}
