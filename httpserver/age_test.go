package httpserver_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

const shortAge = 20 * time.Millisecond

// outlastingAge answers when its connection is well past shortAge.
var outlastingAge = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	time.Sleep(15 * shortAge)
	hello(w, r)
})

func TestYoungConnectionIsKept(t *testing.T) {
	s := start(t, httpserver.New(&http.Server{Handler: hello}, httpserver.MaxConnectionAge(1<<63-1)))
	c := s.dial()
	for range 3 {
		c.send(get).want("hello", false)
	}
	testkit.Must(t, c.Close())
}

func TestOldConnectionAnswersWhatItHasAndSaysClose(t *testing.T) {
	t.Parallel()
	s := start(t, httpserver.New(&http.Server{Handler: outlastingAge}, httpserver.MaxConnectionAge(shortAge)))
	c := s.dial().send(get + get)
	c.want("hello", false)
	c.want("hello", true)
	s.wantQuiet()
}

func TestOldIdleConnectionWaitsForItsNextRequest(t *testing.T) {
	t.Parallel()
	s := start(t, httpserver.New(&http.Server{Handler: hello}, httpserver.MaxConnectionAge(time.Second)))
	c := s.dial().send(get)
	c.want("hello", false)
	time.Sleep(1500 * time.Millisecond)
	c.send(get).want("hello", true)
}

func TestOldHTTP2ConnectionGetsTwoGoAways(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"cleartext", "TLSConfig", "listener"} {
		release := make(chan struct{})
		s := servingHTTP2(t, way, httpserver.MaxConnectionAge(shortAge))(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			<-release
			hello(w, r)
		})})
		c := s.dial().send(greeting)
		time.Sleep(5 * shortAge) // The age counts only from the first request.
		c.send(askForPing).nextFrame(framePing)
		c.send(getOn(1))
		c.send(getOn(3) + c.firstStep()).wantGoAway(3)
		close(release)
		c.nextFrame(frameData)
		c.nextFrame(frameData)
		testkit.Must(t, c.Close())
		s.wantQuiet()
	}
}

func TestRequestThatAnOldConnectionRefusesIsAWarning(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{})
	s := servingHTTP2(t, "cleartext", httpserver.MaxConnectionAge(shortAge))(&http.Server{Handler: hello, ConnState: onClosed(closed)})
	c := s.dial().send(greeting + getOn(1))
	c.send(c.firstStep()).wantGoAway(1)
	_, _ = io.Copy(io.Discard, c.send(getOn(3)).r)
	<-closed
	if report := s.wantClean(); report.Lost > 0 || !strings.Contains(report.String(), "heeds GOAWAY): 1") {
		t.Errorf("%v", report)
	}
}

func TestAgeThatCannotBeKeptIsRefused(t *testing.T) {
	for want, server := range map[string]*httpserver.Server{
		"is negative": httpserver.New(&http.Server{Addr: "127.0.0.1:0"}, httpserver.MaxConnectionAge(-1)),
		"adopted":     httpserver.Adopt(&http.Server{}, httpserver.MaxConnectionAge(time.Hour)),
	} {
		app := newApp()
		lifecycle.Add(app, "web", server)
		if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Start: %v, want %q", err, want)
		}
		app.Shutdown()
	}
}
