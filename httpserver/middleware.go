package httpserver

import (
	"context"
	"errors"
	"mime"
	"net/http"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/lifecycle"
)

// EndAtDrain gives h's requests the context of [lifecycle.UntilDrain]. Use it for event
// streams, long polls and proxied WebSockets, not for requests that should finish.
//
// If h returns at the drain without having written anything, the client gets a 503 with
// Retry-After, since an empty 200 would read as an answer. An event stream gets an empty stream
// instead, since only that makes a browser reconnect. It is known by the Content-Type that h has
// set, or else by a GET that accepts only text/event-stream.
//
// After an upgrade in place, a request that still reaches the old process gets a 307 to its own
// URL instead, which takes it to the successor. So does a GET that h left unanswered.
func EndAtDrain(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, watched := lifecycle.UntilDrain(r.Context()), &writer{ResponseWriter: w}
		if endedByUpgrade(ctx) {
			sendToSuccessor(w, r)
			return
		}
		h.ServeHTTP(watched.withPush(), r.WithContext(ctx))
		switch {
		case watched.committed:
		case r.Method == http.MethodGet && endedByUpgrade(ctx):
			sendToSuccessor(w, r)
		case errors.Is(context.Cause(ctx), lifecycle.ErrStopping):
			refuse(w, r)
		}
	})
}

func endedByUpgrade(ctx context.Context) bool {
	scope := core.ScopeOf(ctx)
	return scope != nil && errors.Is(context.Cause(ctx), lifecycle.ErrStopping) &&
		errors.Is(context.Cause(scope.App().Stopping()), lifecycle.ErrReplaced)
}

// sendToSuccessor makes the client ask again on another connection, since the drain closes this one.
// A 503 would end an EventSource for good. The location has no path, as a proxy may have changed that.
func sendToSuccessor(w http.ResponseWriter, r *http.Request) {
	w.Header().Del("Content-Length")
	w.Header().Set("Location", "?"+r.URL.RawQuery)
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusTemporaryRedirect)
}

// Track makes the drain wait for h even if it outlives its request, and name it by its method and
// path if it is cut. It is for middleware that runs h on a goroutine of its own, as a framework's
// timeout may. The drain waits for a handler behind [http.TimeoutHandler] without it, but cannot
// tell which request that was.
//
// Outside an app it only calls h.
func Track(h http.Handler) http.Handler { return &tracked{h} }

type tracked struct{ handler http.Handler }

func (t *tracked) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if core.ScopeOf(r.Context()) == nil {
		t.handler.ServeHTTP(w, r)
		return
	}
	err := lifecycle.Do(r.Context(), r.Method+" "+r.URL.Path, func(ctx context.Context) error {
		t.handler.ServeHTTP(w, r.WithContext(ctx))
		return nil
	})
	if err != nil {
		refuse(w, r)
	}
}

// refuse ends a request that has no answer, in a way that makes its client come back.
func refuse(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	// A browser's EventSource reconnects when a stream ends, and never after an error status.
	if answersWithEvents(w, r) {
		w.Header().Set("Content-Type", eventStream)
		w.Header().Del("Content-Length")
		w.WriteHeader(http.StatusOK)
		return
	}
	w.Header().Set("Retry-After", "1")
	http.Error(w, "shutting down", http.StatusServiceUnavailable)
}

const eventStream = "text/event-stream"

// answersWithEvents goes by the response's type, or by what the client asked for if that is not set.
func answersWithEvents(w http.ResponseWriter, r *http.Request) bool {
	if kind := w.Header().Get("Content-Type"); kind != "" {
		return isEventStream(kind)
	}
	return r.Method == http.MethodGet && isEventStream(r.Header.Get("Accept"))
}

func isEventStream(mediaType string) bool {
	name, _, _ := mime.ParseMediaType(mediaType)
	return name == eventStream
}
