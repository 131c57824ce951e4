package httpserver_test

import (
	"net"
	"net/http"
	"testing"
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
		_, addr := serveInApp(b, hello)
		requestInLoop(b, addr)
	})
}

func requestInLoop(b *testing.B, addr string) {
	request := requester(b, addr)
	b.ReportAllocs()
	for b.Loop() {
		request()
	}
}
