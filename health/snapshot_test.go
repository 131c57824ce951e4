package health_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func snapshotText(app *lifecycle.App, opts ...health.Option) string {
	w := httptest.NewRecorder()
	health.Snapshot(app, opts...).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func TestSnapshotGivesAJobsRunsAndNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)))
		defer app.Shutdown()
		app.Every("purge", time.Hour, func(context.Context) error { return nil })
		app.Every("sync", time.Minute, func(context.Context) error {
			return errors.New(`Get "https://ann:secret@example.com/feed?key=secret": EOF`)
		})
		if err := app.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		text := snapshotText(app, health.ShowErrors())
		for _, want := range []string{
			`"last_run": "2000-01-01T00:00:00Z"`, `"next_run": "2000-01-01T01:00:00Z"`, `"last_result": "ok"`, `"last_result": "failed"`,
			`"error": "Get \"https://example.com/feed\": EOF"`, `"last_run_error": "Get`,
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%s is missing from %s", want, text)
			}
		}
		if strings.Contains(text, "secret") || strings.Contains(snapshotText(app), "example.com") {
			t.Errorf("the snapshot says too much: %s", text)
		}
	})
}

func TestSnapshotLeavesOutARequestsPath(t *testing.T) {
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)))
	defer app.Shutdown()
	during := make(chan string, 1)
	mux := http.NewServeMux()
	mux.HandleFunc("/reset/{token}", func(_ http.ResponseWriter, r *http.Request) {
		app.Stop(nil)
		<-lifecycle.UntilDrain(r.Context()).Done()
		during <- snapshotText(app, health.ShowErrors())
	})
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:0", Handler: mux}))
	if err := app.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	resp, err := http.Get("http://" + app.Snapshot().Parts[0].Addr.String() + "/reset/secret")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if text := <-during; !strings.Contains(text, `"method": "GET"`) || strings.Contains(text, "secret") {
		t.Errorf("want the request without its path, got %s", text)
	}
}
