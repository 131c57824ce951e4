// Router runs a chi router, with the probes mounted under a prefix and an event
// stream that ends at the drain.
//
//	curl -d tea http://127.0.0.1:8080/shout/rooftops
//	curl -N http://127.0.0.1:8080/events
//	curl http://127.0.0.1:8080/health/readyz
package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func main() { newApp().Main() }

func newApp() *lifecycle.App {
	app := lifecycle.New()
	router := chi.NewRouter()
	router.Use(middleware.Recoverer, middleware.RequestSize(1<<10))
	router.Mount("/health", health.Probes(app))
	router.Post("/shout/{place}", shout)
	router.With(httpserver.EndAtDrain).Get("/events", events)
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:8080", Handler: router}))
	return app
}

func shout(w http.ResponseWriter, r *http.Request) {
	words, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, "could not read the body", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = fmt.Fprintf(w, "%s from the %s\n", bytes.ToUpper(words), chi.URLParam(r, "place"))
}

func events(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, "data: hello\n\n")
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
	_, _ = io.WriteString(w, "data: goodbye\n\n")
}
