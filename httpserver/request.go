package httpserver

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/lastcall/lastcall/lifecycle"
)

// An exchange is the one allocation that a request costs: its task, which is also its context, and
// its ResponseWriter. It is not reused, since a handler's late write would reach the next response.
type exchange struct {
	writer writer
	task   lifecycle.Task
	r      *running
	host   string
}

func (r *running) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	c, _ := req.Context().Value(connKey{}).(*conn)
	x := &exchange{r: r, host: req.Host}
	x.task.Method, x.task.Path, x.task.Route = req.Method, req.URL.Path, (*route)(x)
	// In place, since net/http removes the temporary files of the request that it made.
	*req = *req.WithContext(r.host.Prepare(req.Context(), &x.task))
	if !c.begin(&x.task) {
		panic(http.ErrAbortHandler) // Its connection is closed, and pools may be.
	}
	defer c.end(&x.task)

	http1 := req.ProtoMajor == 1
	pinned := !http1 && c != nil && c.served.Swap(true)
	if r.stopping.Err() != nil {
		x.task.NoteArrival(req.UserAgent(), pinned)
	}
	// On HTTP/2 "close" becomes a GOAWAY, which fails some clients' requests, and so waits for the drain.
	if http1 {
		// A tunnel's 200 must not say "close", and nothing follows it anyway.
		x.writer = writer{w, r.stopping, req.Method == http.MethodConnect}
		w = &x.writer
	}
	if upgrade := req.Header["Upgrade"]; http1 && c != nil && len(upgrade) > 0 && strings.EqualFold(upgrade[0], "h2c") {
		c.offersH2C = true
	}
	x.task.Run(func() { r.handler.ServeHTTP(w, req) })
	x.writer.commit()
	if r.cut.Err() != nil {
		panic(http.ErrAbortHandler) // Returning would finish a cut response as a 200.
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
	if x.r.route == nil {
		return ""
	}
	return x.r.route(&http.Request{Method: x.task.Method, Host: x.host, URL: &url.URL{Path: x.task.Path}, Header: http.Header{}})
}
