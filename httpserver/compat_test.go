package httpserver_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestUsersHooksSeeWhatTheyWouldWithoutUs(t *testing.T) {
	type key string
	path := filepath.Join(t.TempDir(), "s")
	states, onShutdown := make(chan string, 8), make(chan struct{})
	srv := &http.Server{
		Addr:        " UNIX:" + path,
		BaseContext: func(l net.Listener) context.Context { return context.WithValue(t.Context(), key("base"), l) },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, key("conn"), c) },
		ConnState:   func(c net.Conn, s http.ConnState) { states <- fmt.Sprintf("%T %v", c, s) },
	}
	srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		<-onShutdown // It must come while requests are in flight.
		_, _ = fmt.Fprintf(w, "%T %T %v", ctx.Value(key("base")), ctx.Value(key("conn")), ctx.Value(http.ServerContextKey) == srv)
	})
	srv.RegisterOnShutdown(func() { close(onShutdown) })
	app := newApp()
	lifecycle.Add(app, "web", httpserver.New(srv))
	testkit.Must(t, app.Start(t.Context()))
	c := dial(t, "unix", path, nil).send(get)
	testkit.Must(t, app.Shutdown().Err())

	c.want("*net.UnixListener *net.UnixConn true", true)
	for _, want := range []string{"new", "active", "closed"} {
		if got := <-states; got != "*net.UnixConn "+want {
			t.Errorf("ConnState got %q, want %s", got, want)
		}
	}
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the socket file is left: %v", err)
	}
}

func TestResponseControllerAndHalfClose(t *testing.T) {
	result := make(chan error, 1)
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		rc, later := http.NewResponseController(w), time.Now().Add(time.Minute)
		err := errors.Join(rc.SetReadDeadline(later), rc.SetWriteDeadline(later), rc.EnableFullDuplex())
		_ = w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
		conn, _, _ := rc.Hijack()
		defer conn.Close()
		_, rawErr := conn.(syscall.Conn).SyscallConn()
		err = errors.Join(err, rawErr, conn.(interface{ CloseWrite() error }).CloseWrite())
		var heard strings.Builder
		_, _ = io.Copy(&heard, conn)
		if heard.String() != "still here" {
			err = errors.Join(err, fmt.Errorf("heard %q after the half-close", heard.String()))
		}
		_ = conn.(interface{ CloseRead() error }).CloseRead()
		result <- err
	})}))
	c := s.dial().send(get)
	_, err := io.ReadAll(c.r)
	testkit.Must(t, err)
	testkit.Must(t, c.send("still here").Close())
	testkit.Must(t, <-result)
}

// A spyListener's connections note what ReadFrom is given.
type spyListener struct {
	net.Listener
	source *atomic.Value
}

type spyConn struct {
	*net.TCPConn
	source *atomic.Value
}

func (l spyListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return spyConn{c.(*net.TCPConn), l.source}, nil
}

func (c spyConn) ReadFrom(r io.Reader) (int64, error) {
	source := r
	if limited, ok := r.(*io.LimitedReader); ok {
		source = limited.R
	}
	_, isFile := source.(syscall.Conn)
	c.source.Store(isFile)
	return c.TCPConn.ReadFrom(r)
}

func TestFilesReachTheSocketForSendfile(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "f"), strings.Repeat("x", 1<<20)
	testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
	l := spyListener{listen(t), new(atomic.Value)}
	s := start(t, httpserver.New(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, path)
	})}, httpserver.Listener(l)))
	s.dial().send(get).want(content, false)
	if l.source.Load() != true {
		t.Errorf("the socket's ReadFrom got a file: %v", l.source.Load())
	}
}

func TestTLSState(t *testing.T) {
	for _, how := range []string{"TLSConfig", "GetConfigForClient", "listener"} {
		t.Run(how, func(t *testing.T) {
			config, client := testcert.Pair(t)
			config.ClientAuth = tls.RequireAndVerifyClientCert
			hijacked := make(chan net.Conn, 1)
			mux := http.NewServeMux()
			mux.Handle("/up", upgrade(hijacked))
			mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, len(r.TLS.PeerCertificates)) })
			srv, l := &http.Server{Handler: mux}, listen(t)
			switch how {
			case "TLSConfig":
				srv.TLSConfig = config
			case "GetConfigForClient":
				srv.TLSConfig = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return config, nil }}
			case "listener":
				l = tls.NewListener(l, config)
			}
			s := start(t, httpserver.New(srv, httpserver.Listener(l)))
			s.tls = client
			s.dial().send(get).want("1", false)
			s.dial().send("GET /up HTTP/1.1\r\nHost: test\r\n\r\n").header()
			s.beginDrain()
			testkit.Must(t, (<-hijacked).(*tls.Conn).Close())
			s.wantClean()
		})
	}
}

// A deafListener ignores Close, and blocks in it.
type deafListener struct {
	net.Listener
	until <-chan struct{}
}

func (l deafListener) Close() error { <-l.until; return nil }

func TestListenerThatIgnoresClose(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: hello}, httpserver.Listener(deafListener{listen(t), t.Context().Done()})))
	s.dial().send(get).want("hello", false)
	s.wantClean()
	if _, err := s.dial().r.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("a connection accepted after the drain read %v", err)
	}
}

func TestBodyPastMaxBytesReaderIsRefused(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	}), 10)}))
	// Past 256 KiB net/http does not read the rest, and says "close" by itself.
	resp := s.dial().send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 1000000\r\n\r\nmore than ten bytes").header()
	if resp.StatusCode != http.StatusRequestEntityTooLarge || !resp.Close {
		t.Errorf("got %s, close %v", resp.Status, resp.Close)
	}
}
