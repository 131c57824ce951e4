// Package health serves the health of a [lifecycle.App] over HTTP.
//
// The state itself is the app's: see [lifecycle.App.Check] and
// [lifecycle.Part]. Package grpcserver serves the same state over gRPC. A probe
// only reads it, so probes cost the dependencies nothing.
package health

import (
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/lastcall/lastcall/internal/redact"
	"github.com/lastcall/lastcall/lifecycle"
)

// An Option configures a handler.
type Option struct{ apply func(*config) }

type config struct{ showErrors bool }

// ShowErrors puts the text of errors into responses. It is left out by default,
// since it may hold addresses or credentials.
func ShowErrors() Option { return Option{func(c *config) { c.showErrors = true }} }

func newConfig(opts []Option) (c config) {
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&c)
		}
	}
	return c
}

// Probes returns a handler for the paths that end in /livez and /readyz, under
// any prefix.
//
// Liveness is 200 unless a [lifecycle.Liveness] check fails: a restart cures neither a failing
// dependency nor a shutdown. Readiness is 200 while the app is ready, even if degraded, and 503
// before that and from the moment that the shutdown begins. The body is "ok", or a line
// for each part if the probe fails or has the parameter "verbose".
func Probes(app *lifecycle.App, opts ...Option) http.Handler {
	live, ready := Live(app), Ready(app, opts...)
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "livez":
			live.ServeHTTP(w, r)
		case "readyz":
			ready.ServeHTTP(w, r)
		default:
			http.NotFound(w, r)
		}
	})
}

// Live returns the liveness probe of [Probes], which answers on any path.
func Live(app *lifecycle.App) http.Handler {
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !app.Snapshot().Live:
			respondWithText(w, http.StatusServiceUnavailable, "[-]a liveness check failed\nlivez check failed\n")
		case r.URL.Query().Has("verbose"):
			respondWithText(w, http.StatusOK, "[+]process ok\nlivez check passed\n")
		default:
			respondWithText(w, http.StatusOK, "ok\n")
		}
	})
}

// Ready returns the readiness probe of [Probes], which answers on any path.
func Ready(app *lifecycle.App, opts ...Option) http.Handler {
	c := newConfig(opts)
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		switch now := app.Snapshot(); {
		case !now.Ready:
			respondWithText(w, http.StatusServiceUnavailable, c.explain(now, app.Stopping().Err() != nil))
		case r.URL.Query().Has("verbose"):
			respondWithText(w, http.StatusOK, c.explain(now, false))
		default:
			respondWithText(w, http.StatusOK, "ok\n")
		}
	})
}

// Gate puts the app's readiness in front of a readiness probe that the service has already. It
// answers 503 while the app is not ready, and otherwise leaves the answer to probe. Like the
// other handlers here, it keeps its requests from counting as traffic for the pre-stop delay.
func Gate(app *lifecycle.App, probe http.Handler, opts ...Option) http.Handler {
	c := newConfig(opts)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lifecycle.MarkProbe(r.Context())
		now := app.Snapshot()
		if now.Ready {
			probe.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		respondWithText(w, http.StatusServiceUnavailable, c.explain(now, app.Stopping().Err() != nil))
	})
}

func (c config) explain(now lifecycle.Snapshot, stopping bool) string {
	var b strings.Builder
	if !now.Serving && stopping {
		b.WriteString("[-]shutdown in progress\n")
	} else if !now.Serving {
		b.WriteString("[-]startup in progress\n")
	}
	for _, p := range now.Parts {
		if p.Err == nil && (p.State == lifecycle.StateFinished || p.State == lifecycle.StateStandby) {
			fmt.Fprintf(&b, "[+]%s %s\n", p.Name, p.State)
			continue
		}
		if p.Healthy {
			fmt.Fprintf(&b, "[+]%s ok\n", p.Name)
			continue
		}
		mark, problem := "-", p.State
		if p.Err != nil && p.State != lifecycle.StateRetrying && p.State != lifecycle.StateRestarting {
			problem = "failed"
		}
		if p.Optional {
			mark, problem = "!", problem+" (optional)"
		}
		if p.Err != nil && c.showErrors {
			problem += ": " + strconv.Quote(redact.Text(p.Err.Error()))
		}
		fmt.Fprintf(&b, "[%s]%s %s\n", mark, p.Name, problem)
	}
	switch {
	case !now.Ready:
		b.WriteString("readyz check failed\n")
	case now.Degraded:
		b.WriteString("readyz check passed, degraded\n")
	default:
		b.WriteString("readyz check passed\n")
	}
	return b.String()
}

func readOnly(h http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lifecycle.MarkProbe(r.Context())
		w.Header().Set("Cache-Control", "no-store")
		// HAProxy's checks use OPTIONS unless told otherwise.
		if r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodOptions {
			w.Header().Set("Allow", "GET, HEAD, OPTIONS")
			http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
			return
		}
		h(w, r)
	})
}

func respondWithText(w http.ResponseWriter, code int, text string) {
	respond(w, code, "text/plain; charset=utf-8", []byte(text))
}

func respond(w http.ResponseWriter, code int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = w.Write(body) // The client has gone, and nobody else cares.
}
