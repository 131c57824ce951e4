package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/coder/websocket"

	"github.com/lastcall/lastcall/examples/internal/midway"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func backend(t *testing.T, h http.HandlerFunc) *url.URL {
	srv := httptest.NewServer(h)
	t.Cleanup(srv.Close)
	return &url.URL{Scheme: "http", Host: srv.Listener.Addr().String()}
}

func TestWebSocketEndsAtTheDrain(t *testing.T) {
	atBackend := make(chan error, 1)
	h := lifecycletest.Start(t, newApp(backend(t, func(w http.ResponseWriter, r *http.Request) {
		c, err := websocket.Accept(w, r, nil)
		if err == nil {
			defer func() { _ = c.CloseNow() }()
		}
		for err == nil {
			var message []byte
			_, message, err = c.Read(r.Context())
			if err == nil {
				err = c.Write(r.Context(), websocket.MessageText, message)
			}
		}
		atBackend <- err
	})))
	h.HoldAt(lifecycle.PhasePreStop) // Upgrades and messages still work after the signal.
	c, _, err := websocket.Dial(t.Context(), "ws://"+h.Addr("proxy"), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.CloseNow() }()
	_ = c.Write(t.Context(), websocket.MessageText, []byte("tea"))
	if _, got, err := c.Read(t.Context()); string(got) != "tea" {
		t.Fatalf("echo: %q, %v", got, err)
	}

	if report := h.Stop(); report.ExitCode() != 0 || len(report.Failures) > 0 {
		t.Error(report)
	}
	// The proxy knows nothing of frames, so neither side gets a close frame.
	_, _, atClient := c.Read(t.Context())
	for side, err := range map[string]error{"client": atClient, "backend": <-atBackend} {
		if !errors.Is(err, io.EOF) {
			t.Errorf("the %s saw %v, want the end of the stream", side, err)
		}
	}
}

func TestOtherRequestsFinish(t *testing.T) {
	app := newApp(backend(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	midway.Post(t, app, func() { app.Stop(nil) }, "http://"+lifecycletest.Start(t, app).Addr("proxy"), "tea", "tea")
}
