package httpserver

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/lastcall/lastcall/internal/link"
	"github.com/lastcall/lastcall/internal/work"
)

// An exchange is the one allocation that a request costs: its entry in the work
// set and, for HTTP/1, its ResponseWriter.
//
// The writer is wrapped because a request that began before Stopping must still
// answer with "Connection: close". SetKeepAlivesEnabled would add that, but it
// also closes idle connections under clients that are about to use them.
type exchange struct {
	http.ResponseWriter
	item      work.Item
	part      *link.Part
	committed bool
}

func (r *running) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	x := &exchange{part: r.part}
	x.item.Method, x.item.Path = req.Method, req.URL.Path
	if !r.part.Work.Begin(&x.item) {
		panic(http.ErrAbortHandler) // Its connection is closed, and pools may be.
	}
	defer r.part.Work.End(&x.item)

	c, _ := req.Context().Value(connKey{}).(*conn)
	if c != nil {
		c.State.handlers.Add(1)
		defer c.State.handlers.Add(-1)
		c.State.last.Store(&x.item)
		if !c.State.served.Load() {
			c.State.http2.Store(req.ProtoMajor == 2)
			c.State.served.Store(true)
		}
	}
	stopping := x.part.Stopping.Err() != nil
	if stopping {
		r.part.NoteArrival(req.URL.Path)
	}

	if req.ProtoMajor == 1 {
		// A tunnel's 200 must not say "close", and nothing follows it anyway.
		x.ResponseWriter, x.committed = w, req.Method == http.MethodConnect
		x.item.Run(func() { r.handler.ServeHTTP(x, req) })
		x.commit()
	} else {
		// net/http turns the header into a GOAWAY. A client that has come back during
		// the delay has nowhere else to go, and is not sent away again until the drain.
		if stopping && (c == nil || !c.State.late.Load() || r.part.Draining.Err() != nil) {
			w.Header().Set("Connection", "close")
		}
		x.item.Run(func() { r.handler.ServeHTTP(w, req) })
	}
	if r.part.Cut.Err() != nil {
		panic(http.ErrAbortHandler) // Returning would finish a cut response as a 200.
	}
}

// commit is called just before the response's header is fixed.
func (x *exchange) commit() {
	if !x.committed {
		x.committed = true
		if x.part.Stopping.Err() != nil {
			x.Header().Set("Connection", "close")
		}
	}
}

func (x *exchange) WriteHeader(code int) {
	if code == http.StatusSwitchingProtocols {
		x.committed = true
	} else if code >= http.StatusOK {
		x.commit()
	}
	x.ResponseWriter.WriteHeader(code)
}

func (x *exchange) Write(p []byte) (int, error) {
	x.commit()
	return x.ResponseWriter.Write(p)
}

func (x *exchange) WriteString(s string) (int, error) {
	x.commit()
	return io.WriteString(x.ResponseWriter, s)
}

func (x *exchange) ReadFrom(r io.Reader) (int64, error) {
	x.commit()
	if direct, ok := x.ResponseWriter.(io.ReaderFrom); ok {
		return direct.ReadFrom(r) // io.Copy would prefer r's WriteTo, and lose sendfile.
	}
	return io.Copy(x.ResponseWriter, r)
}

func (x *exchange) Flush() { _ = x.FlushError() }

func (x *exchange) FlushError() error {
	x.commit()
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.committed = true
	return http.NewResponseController(x.ResponseWriter).Hijack()
}

// CloseNotify is for routers, such as gin, that assert it without a check.
func (x *exchange) CloseNotify() <-chan bool {
	return x.ResponseWriter.(interface{ CloseNotify() <-chan bool }).CloseNotify()
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }
