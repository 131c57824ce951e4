package httpserver

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"runtime"

	"github.com/lastcall/lastcall/lifecycle"
)

// An exchange is the one allocation that a request costs: its task, which is also its context, and
// its ResponseWriter. It is not reused, since a handler's late write would reach the next response.
type exchange struct {
	writer writer
	task   lifecycle.Task
	host   string
}

func (r *running) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.ProtoMajor == 2 {
		growStack()
	}
	c, _ := req.Context().Value(connKey{}).(*conn)
	x := &exchange{writer: writer{r: r}, host: req.Host}
	x.task.Method, x.task.Path, x.task.Route = req.Method, req.URL.Path, (*route)(x)
	setContext(req, r.host.Prepare(req.Context(), &x.task))
	if !c.begin(&x.task) {
		panic(http.ErrAbortHandler) // Its connection is closed, and the pools may be closed too.
	}
	defer c.end(&x.task)

	handler, isProbe := r.handler, r.answersOptions && req.Method == http.MethodOptions && req.RequestURI == "*"
	if isProbe {
		handler = http.HandlerFunc(answerOptions)
	}
	http1 := req.ProtoMajor == 1
	pinned := !http1 && c != nil && (c.served.Load() || c.served.Swap(true))
	if r.stopping.Err() != nil && !isProbe {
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
	if r.cut.Err() != nil {
		panic(http.ErrAbortHandler) // Returning would finish a cut response as a 200.
	}
}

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
	n, _ := io.CopyN(io.Discard, req.Body, mostBody+1)
	if n > mostBody && req.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
}

// begin and end take a nil connection, as when the program serves a second listener with the same server.
func (c *conn) begin(t *lifecycle.Task) bool {
	if c == nil {
		return t.Begin()
	}
	return c.Begin(t)
}

func (c *conn) end(t *lifecycle.Task) {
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
