package httpserver_test

import (
	"net"
	"net/http"
	"testing"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// BenchmarkRequest is for profiles and allocation counts. Its client allocates nothing.
func BenchmarkRequest(b *testing.B) {
	b.Run("bare", func(b *testing.B) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			b.Fatal(err)
		}
		srv := &http.Server{Handler: hello}
		defer func() { _ = srv.Close() }()
		go func() { _ = srv.Serve(l) }()
		requestInLoop(b, l.Addr().String())
	})
	b.Run("lastcall", func(b *testing.B) {
		app := newApp()
		lifecycle.Add(app, "web", httpserver.New(&http.Server{Handler: hello}))
		requestInLoop(b, lifecycletest.Start(b, app).Addr("web"))
	})
}

func requestInLoop(b *testing.B, addr string) {
	c, err := net.Dial("tcp", addr)
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	request, response := []byte(get), make([]byte, 1024)
	b.ReportAllocs()
	for b.Loop() {
		_, _ = c.Write(request)
		if _, err := c.Read(response); err != nil {
			b.Fatal(err)
		}
	}
}
