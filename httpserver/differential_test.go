package httpserver_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
)

// behaviours holds a handler for each way of using a ResponseWriter. The request's path picks one.
var behaviours = []http.HandlerFunc{
	hello,
	func(http.ResponseWriter, *http.Request) {},
	http.NotFound,
	func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		_, _ = fmt.Fprintln(w, r.Method, r.RequestURI, r.Proto, r.Host, r.Header, r.Trailer, r.ContentLength, r.Close, r.TLS != nil, err, string(body))
	},
	func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) },
	func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusCreated)
		hello(w, r)
	},
	func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "Digest")
		w.(http.Flusher).Flush()
		hello(w, r)
		w.Header().Set("Digest", "1")
	},
	func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(strings.Repeat("long ", 2000)))
		w.WriteHeader(http.StatusTeapot)
	},
	func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader(""))
		w.WriteHeader(http.StatusAccepted)
	},
	func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusOK)
		http.Error(w, "twice", http.StatusInternalServerError)
	},
	func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(nil)
		w.WriteHeader(http.StatusGone)
	},
	func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "100")
		hello(w, r)
	},
	func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		hello(w, r)
	},
	func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	},
	func(w http.ResponseWriter, _ *http.Request) {
		c, _, _ := w.(http.Hijacker).Hijack()
		defer c.Close()
		w.WriteHeader(http.StatusOK)
		_, err := w.Write([]byte("late"))
		_, _ = fmt.Fprint(c, "hijacked ", err)
	},
}

func behave(w http.ResponseWriter, r *http.Request) {
	var which uint
	_, _ = fmt.Sscanf(r.URL.Path, "/%d", &which)
	behaviours[which%uint(len(behaviours))](w, r)
}

func pick(r *rand.Rand, from ...string) string { return from[r.IntN(len(from))] }

func randomRequest(r *rand.Rand) string {
	line := fmt.Sprint(pick(r, "GET", "POST", "POST", "PUT", "HEAD"), " /", r.IntN(len(behaviours)))
	if r.IntN(20) == 0 {
		line = pick(r, "OPTIONS *", "CONNECT test:1", "PRI *")
	}
	head := line + pick(r, " HTTP/1.1", " HTTP/1.1", " HTTP/1.1", " HTTP/1.0") + "\r\nHost: test\r\n" +
		pick(r, "", "", "", "Connection: keep-alive\r\n", "Connection: close\r\n", "Expect: 100-continue\r\n", "X: a\r\n b\r\n", "Upgrade: h2c\r\n")
	body := pick(r, "x", get, strings.Repeat("y", 6000))
	return head + pick(r,
		"\r\n",
		fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body),
		fmt.Sprintf("Content-Length:\r\n %d\r\n\r\n%s\r\n", len(body), body),
		fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\nDigest: 1\r\n\r\n", len(body), body),
	)
}

// randomConversation returns a few pipelined requests. Half of the time it damages them.
func randomConversation(r *rand.Rand) (text string) {
	for range 1 + r.IntN(4) {
		text += randomRequest(r)
	}
	at := r.IntN(min(len(text), 200))
	return pick(r, text, text, text, text[:at], text[:at]+text[at+1:], text[:at]+pick(r, "\r", "\n", " ", ":", "\x00", "7")+text[at:])
}

// A specimen is one of the two servers that are compared.
type specimen struct {
	path   string
	client *tls.Config
	closed chan struct{} // It gets a value when the server has finished with a connection.

	mu     sync.Mutex
	logged strings.Builder // It holds the lines of ErrorLog and the calls of ConnState.
}

func (s *specimen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.Write(p)
}

// specimens starts a bare server and one of ours. They are on Unix sockets, where no reset can
// destroy a response that has been sent.
func specimens(t *testing.T, server, client *tls.Config) (bare, ours *specimen) {
	prepare := func() (*specimen, *http.Server, net.Listener) {
		s := &specimen{path: filepath.Join(t.TempDir(), "s"), client: client, closed: make(chan struct{}, 1)}
		l, err := net.Listen("unix", s.path)
		testkit.Must(t, err)
		return s, &http.Server{
			Handler: http.HandlerFunc(behave), TLSConfig: server.Clone(), ErrorLog: log.New(s, "", 0),
			ConnState: func(_ net.Conn, state http.ConnState) {
				_, _ = fmt.Fprintln(s, state)
				if state == http.StateClosed || state == http.StateHijacked {
					s.closed <- struct{}{}
				}
			},
		}, l
	}
	bare, bareServer, bareListener := prepare()
	t.Cleanup(func() { _ = bareServer.Close() })
	if server == nil {
		go func() { _ = bareServer.Serve(bareListener) }()
	} else {
		go func() { _ = bareServer.ServeTLS(bareListener, "", "") }()
	}
	ours, srv, l := prepare()
	served := start(t, httpserver.New(srv, httpserver.Listener(l)))
	t.Cleanup(served.wantQuiet)
	return bare, ours
}

var dateField = regexp.MustCompile(`Date: .*\n`)

// outcome sends text and half-closes, and returns all that the server sends and logs.
func (s *specimen) outcome(t *testing.T, c *client, text string) string {
	_, _ = io.WriteString(c, text)
	_ = c.Conn.(interface{ CloseWrite() error }).CloseWrite()
	answer, _ := io.ReadAll(c.r)
	_ = c.Close()
	select {
	case <-s.closed:
	case <-time.After(30 * time.Second):
		t.Fatalf("the server kept the connection after %q", text)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.logged.Reset()
	return dateField.ReplaceAllString(string(answer), "") + "\nlogged:\n" + s.logged.String()
}

func (s *specimen) dial(t *testing.T) *client { return dial(t, "unix", s.path, s.client) }

func TestSameAsBare(t *testing.T) {
	t.Parallel()
	server, client := testcert.Pair(t)
	compare := func(server, client *tls.Config, conversations uint64) {
		bare, ours := specimens(t, server, client)
		for seed := range conversations {
			text := randomConversation(rand.New(rand.NewPCG(seed, conversations)))
			want, got := bare.outcome(t, bare.dial(t), text), ours.outcome(t, ours.dial(t), text)
			if got != want {
				t.Fatalf("seed %d, TLS %v: for %.600q\ngot  %.2000q\nwant %.2000q", seed, server != nil, text, got, want)
			}
		}
	}
	compare(nil, nil, 1000)
	compare(server, client, 100)
}

func TestPrefaceOverTLSIsSameAsBare(t *testing.T) {
	t.Parallel()
	server, client := testcert.Pair(t)
	client.NextProtos = []string{"h2"}
	bare, ours := specimens(t, server, client)
	for _, text := range []string{"", greeting[:10], get, greeting} {
		outcome := func(s *specimen) string {
			c := s.dial(t)
			settings := c.nextFrame(frameSettings) // They come before the client has sent anything.
			_, logged, _ := strings.Cut(s.outcome(t, c, text), "\nlogged:\n")
			return fmt.Sprintf("%x\n%s", settings, logged)
		}
		if got, want := outcome(ours), outcome(bare); got != want {
			t.Errorf("for %q\ngot  %q\nwant %q", text, got, want)
		}
	}
}

func TestPrefaceMayComeLaterThanTheLimitForSettings(t *testing.T) {
	testkit.Slow(t) // It outwaits net/http's 2 s for the client's SETTINGS.
	t.Parallel()
	s := servingHTTP2(t, "TLSConfig")(&http.Server{Handler: hello})
	c := s.dial().send(greeting[:1])
	time.Sleep(2500 * time.Millisecond)
	c.send(greeting[1:] + getOn(1)).nextFrame(frameData)
	testkit.Must(t, c.Close())
}
