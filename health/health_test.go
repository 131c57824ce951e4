package health_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newApp() (app *lifecycle.App, db, cache lifecycle.Part) {
	app = lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)))
	nothing := func(context.Context) error { return nil }
	return app, app.OnClose("db", nothing), app.OnClose("cache", nothing, lifecycle.Optional())
}

func ask(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func TestProbes(t *testing.T) {
	app, db, cache := newApp()
	probes, candid := health.Probes(app), health.Probes(app, health.ShowErrors())
	want := func(h http.Handler, target string, code int, body string) {
		t.Helper()
		if w := ask(h, "GET", target); w.Code != code || w.Body.String() != body {
			t.Errorf("%s: %d %q, want %d %q", target, w.Code, w.Body, code, body)
		}
		if w := ask(h, "GET", "/livez"); w.Code != 200 || w.Body.String() != "ok\n" {
			t.Errorf("/livez: %d %q", w.Code, w.Body)
		}
	}
	want(probes, "/readyz", 503, "[-]startup in progress\n[-]db waiting\n[!]cache waiting (optional)\nreadyz check failed\n")
	h := lifecycletest.Start(t, app)
	want(probes, "/under/a/prefix/readyz", 200, "ok\n")
	want(probes, "/readyz/?verbose", 200, "[+]db ok\n[+]cache ok\nreadyz check passed\n")
	want(probes, "/livez?verbose", 200, "[+]process ok\nlivez check passed\n")
	want(probes, "/other", 404, "404 page not found\n")

	cache.SetHealth(errors.New("secret"))
	want(probes, "/readyz?verbose=1", 200, "[+]db ok\n[!]cache failed (optional)\nreadyz check passed, degraded\n")
	cache.SetHealth(nil)
	db.SetHealth(errors.New("secret\n[+]db ok"))
	want(probes, "/readyz", 503, "[-]db failed\n[+]cache ok\nreadyz check failed\n")
	want(candid, "/readyz", 503, `[-]db failed: "secret\n[+]db ok"`+"\n[+]cache ok\nreadyz check failed\n")
	db.SetHealth(nil)
	h.HoldAt(lifecycle.PhasePreStop)
	want(probes, "/readyz", 503, "[-]shutdown in progress\n[+]db ok\n[+]cache ok\nreadyz check failed\n")
}

func TestMethodsAndCaching(t *testing.T) {
	app, _, _ := newApp()
	for method, code := range map[string]int{"GET": 200, "HEAD": 200, "OPTIONS": 200, "POST": 405} {
		for _, h := range []http.Handler{health.Probes(app), health.Snapshot(app)} {
			if w := ask(h, method, "/livez"); w.Code != code || w.Header().Get("Cache-Control") != "no-store" {
				t.Errorf("%s: %d %v", method, w.Code, w.Header())
			}
		}
	}
}

func TestSnapshot(t *testing.T) {
	app, _, cache := newApp()
	lifecycle.Add(app, "web", httpserver.New(&http.Server{}))
	addr := lifecycletest.Start(t, app).Addr("web")
	cache.SetHealth(errors.New("<secret>"))
	want := `{"phase":"run","serving":true,"ready":true,"degraded":true,"parts":[` +
		`{"name":"db","kind":"resource","state":"up","optional":false,"healthy":true,"in_flight":0},` +
		`{"name":"cache","kind":"resource","state":"up","optional":true,"healthy":false,"in_flight":0},` +
		`{"name":"web","kind":"server","state":"up","optional":false,"healthy":true,"in_flight":0,"addr":"` + addr + `"}],"live":true}`
	if got := strings.Join(strings.Fields(ask(health.Snapshot(app), "GET", "/").Body.String()), ""); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got := ask(health.Snapshot(app, health.ShowErrors()), "GET", "/").Body.String(); !strings.Contains(got, `"error": "\u003csecret\u003e"`) {
		t.Errorf("with errors shown: %s", got)
	}
}
