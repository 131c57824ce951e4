package httpserver_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestEndAtDrain(t *testing.T) {
	cause := make(chan error, 1)
	s := start(t, httpserver.New(&http.Server{Handler: httpserver.EndAtDrain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		cause <- context.Cause(r.Context())
	}))}))
	s.dial().send(get).header()
	s.wantClean()
	if err := <-cause; !errors.Is(err, lifecycle.ErrStopping) {
		t.Errorf("cause %v", err)
	}
}

func TestLongPollAtTheDrain(t *testing.T) {
	for code, answer := range map[int]func(http.ResponseWriter){
		http.StatusServiceUnavailable: func(http.ResponseWriter) {},
		http.StatusNoContent:          func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) },
	} {
		entered := make(chan struct{})
		s := start(t, httpserver.New(&http.Server{Handler: httpserver.EndAtDrain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			close(entered)
			<-r.Context().Done()
			answer(w)
		}))}))
		c := s.dial().send(get)
		<-entered
		s.wantClean()
		if resp := c.header(); resp.StatusCode != code || (resp.Header.Get("Retry-After") != "") != (code == http.StatusServiceUnavailable) {
			t.Errorf("got %s with %v, want %d", resp.Status, resp.Header, code)
		}
	}
}

func TestStreamsAreSentToTheSuccessor(t *testing.T) {
	entered := make(chan struct{}, 2)
	mux := http.NewServeMux()
	mux.Handle("/", hello)
	mux.Handle("/events", httpserver.EndAtDrain(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		entered <- struct{}{}
		<-r.Context().Done()
	})))
	s := start(t, httpserver.New(&http.Server{Handler: mux}))
	const open = "GET /events?since=4 HTTP/1.1\r\nHost: test\r\n\r\n"
	wantRedirect := func(c *client) {
		t.Helper()
		if resp := c.header(); resp.StatusCode != http.StatusTemporaryRedirect || resp.Header.Get("Location") != "?since=4" || !resp.Close {
			t.Errorf("got %s with %v", resp.Status, resp.Header)
		}
		testkit.Must(t, c.Close())
	}
	pooled, waiting := s.dial().send(get), s.dial().send(open)
	pooled.want("hello", false)
	<-entered
	testkit.Must(t, door.To(s.app).HandOver(func(string) (int, error) { return 1, nil }))
	wantRedirect(waiting)
	wantRedirect(pooled.send(open))
	s.wantClean()
	if len(entered) > 0 {
		t.Error("the old process ran the handler for the stream that was reopened")
	}
}

func TestEmptyAnswerBeforeTheDrainIsLeftAlone(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: httpserver.EndAtDrain(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))}))
	s.dial().send(get).want("", false)
}

func TestTrackWaitsBehindTimeoutHandler(t *testing.T) {
	var finished atomic.Bool
	entered := make(chan struct{})
	slow := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		<-core.ScopeOf(r.Context()).Draining().Done()
		time.Sleep(300 * time.Millisecond)
		finished.Store(true)
	})
	s := start(t, httpserver.New(&http.Server{Handler: http.TimeoutHandler(httpserver.Track(slow), 10*time.Millisecond, "late")}))
	c := s.dial().send(get)
	c.want("late", false)
	testkit.Must(t, c.Close())
	<-entered
	s.wantClean()
	if !finished.Load() {
		t.Error("the shutdown ended under the inner handler")
	}
}

func TestTrackOutsideAnApp(t *testing.T) {
	w := httptest.NewRecorder()
	httpserver.Track(hello).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if w.Body.String() != "hello" {
		t.Errorf("got %d %q", w.Code, w.Body)
	}
}

func TestCopyOfNothingIsNoAnswer(t *testing.T) {
	copying := make(chan struct{})
	s := start(t, httpserver.New(&http.Server{Handler: httpserver.EndAtDrain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		source, feed := io.Pipe()
		context.AfterFunc(r.Context(), func() { _ = feed.Close() })
		close(copying)
		_, _ = io.Copy(w, source)
	}))}))
	c := s.dial().send(get)
	<-copying
	s.beginDrain()
	c.want("shutting down\n", true)
	testkit.Must(t, c.Close())
}

func TestOnlyHTTP2CanPush(t *testing.T) {
	tell := httpserver.EndAtDrain(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, can := w.(http.Pusher)
		_, _ = fmt.Fprint(w, can)
	}))
	old := start(t, httpserver.New(&http.Server{Handler: tell})).dial()
	old.send(get).want("false", false)
	c := startHTTP2(t, tell).dial().send(greeting + getRoot)
	if got := string(c.nextFrame(frameData)); got != "true" {
		t.Errorf("in HTTP/2: %s", got)
	}
	testkit.Must(t, errors.Join(old.Close(), c.Close()))
}
