// Package midway helps the examples' tests to stop an app under a request.
package midway

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// Post begins a POST of JSON, calls stop once the request is in a handler, and sends
// the body only after the drain has begun. It fails the test unless the answer is a
// 200 that contains want.
func Post(t *testing.T, app *lifecycle.App, stop func(), url, body, want string) {
	t.Helper()
	unsent, send := io.Pipe()
	go func() {
		defer func() { _ = send.Close() }()
		_, _ = io.WriteString(send, " ")
		for t.Context().Err() == nil && !slices.ContainsFunc(app.Snapshot().Parts, func(p lifecycle.PartStatus) bool { return p.InFlight > 0 }) {
			time.Sleep(time.Millisecond)
		}
		go stop()
		<-app.Draining().Done()
		time.Sleep(400 * time.Millisecond) // Long enough for a wrong drain to give up on it.
		_, _ = io.WriteString(send, body)
	}()
	resp, err := http.Post(url, "application/json", unsent)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK || !strings.Contains(string(got), want) {
		t.Errorf("%s %q, %v; want %q", resp.Status, got, err, want)
	}
}
