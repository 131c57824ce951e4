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

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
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

func TestLivenessCheck(t *testing.T) {
	app, _, _ := newApp()
	app.Check("loop", func(context.Context) error { return errors.New("wedged") }, lifecycle.Liveness())
	testkit.Must(t, app.Start(t.Context()))
	await(t, app, func(now lifecycle.Snapshot) bool { return !now.Live })
	if w := ask(health.Probes(app), "GET", "/livez"); w.Code != 503 || strings.Contains(w.Body.String(), "wedged") {
		t.Errorf("%d %q", w.Code, w.Body)
	}
	app.Shutdown()
	if w := ask(health.Probes(app), "GET", "/livez"); w.Code != 200 {
		t.Errorf("after the shutdown: %d %q", w.Code, w.Body)
	}
}

func TestFinishedAndRetryingParts(t *testing.T) {
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)))
	app.Worker("backfill", func(context.Context) error { return nil })
	lifecycle.Open(app, "cache", func(context.Context) (int, error) { return 0, errors.New("refused") }, nil, lifecycle.Optional(), lifecycle.Retry())
	lifecycletest.Start(t, app)
	await(t, app, func(now lifecycle.Snapshot) bool {
		return now.Parts[0].State == "finished" && now.Parts[1].State == "retrying"
	})
	want := "[+]backfill finished\n[!]cache retrying (optional)\nreadyz check passed, degraded\n"
	if w := ask(health.Probes(app), "GET", "/readyz?verbose"); w.Code != 200 || w.Body.String() != want {
		t.Errorf("%d %q", w.Code, w.Body)
	}
}

func TestOwnHandlersAreNoTraffic(t *testing.T) {
	app, _, _ := newApp()
	mux := http.NewServeMux()
	mux.Handle("/unusual", health.Snapshot(app))
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Handler: mux}))
	h := lifecycletest.Start(t, app)
	h.HoldAt(lifecycle.PhasePreStop)
	resp, err := http.Get("http://" + h.Addr("web") + "/unusual")
	testkit.Must(t, err)
	testkit.Must(t, resp.Body.Close())
	if last := h.Stop().LastRequest; !last.IsZero() {
		t.Errorf("the probe counted as a request, at %v", last)
	}
}

func await(t *testing.T, app *lifecycle.App, reached func(lifecycle.Snapshot) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for now := range app.Watch(ctx) {
		if reached(now) {
			return
		}
	}
	t.Fatalf("the app stayed at %+v", app.Snapshot())
}

// A freeLease is won at once, and never lost.
type freeLease struct{}

func (freeLease) Acquire(context.Context) error  { return nil }
func (freeLease) Keep(ctx context.Context) error { <-ctx.Done(); return nil }
func (freeLease) Release(context.Context) error  { return nil }

func TestSnapshotSaysWhoLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := lifecycle.New()
		app.Lease("leader", freeLease{})
		lifecycletest.Start(t, app)
		synctest.Wait()
		if got := ask(health.Snapshot(app), "GET", "/").Body.String(); !strings.Contains(got, `"leading": true`) {
			t.Error(got)
		}
	})
}

// A takenLease belongs to another replica.
type takenLease struct{ freeLease }

func (takenLease) Acquire(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestReadinessSaysThatAReplicaIsOnStandby(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := lifecycle.New()
		app.Lease("leader", takenLease{})
		lifecycletest.Start(t, app)
		if got := ask(health.Ready(app), "GET", "/?verbose").Body.String(); !strings.Contains(got, "[+]leader standby\n") {
			t.Error(got)
		}
	})
}

func TestProbesOnAServicesOwnPaths(t *testing.T) {
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)), lifecycle.PreStopDelay(time.Millisecond))
	mux := http.NewServeMux()
	mux.Handle("/status/up", health.Live(app))
	mux.Handle("/status/in", health.Ready(app))
	mux.Handle("/status/own", health.Gate(app, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
	})))
	lifecycle.Add(app, "api", httpserver.New(&http.Server{Handler: mux}))
	h := lifecycletest.Start(t, app)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	want := func(codes map[string]int) {
		t.Helper()
		for path, code := range codes {
			resp, err := client.Get("http://" + h.Addr("api") + "/status/" + path)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			if resp.StatusCode != code {
				t.Errorf("%s answered %d, want %d", path, resp.StatusCode, code)
			}
		}
	}
	want(map[string]int{"up": 200, "in": 200, "own": 204})
	h.HoldAt(lifecycle.PhasePreStop)
	want(map[string]int{"up": 200, "in": 503, "own": 503})
	if report := h.Stop(); !report.LastRequest.IsZero() {
		t.Errorf("a probe counted as traffic:\n%v", report)
	}
}
