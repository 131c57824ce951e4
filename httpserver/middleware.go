package httpserver

import (
	"context"
	"errors"
	"net/http"

	"github.com/lastcall/lastcall/lifecycle"
)

// EndAtDrain gives h's requests the context of [lifecycle.UntilDrain]. Use it for event
// streams, long polls and proxied WebSockets, not for requests that should finish.
//
// If h returns at the drain without having written anything, the client gets a 503 with
// Retry-After, since an empty 200 would read as an answer.
func EndAtDrain(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, watched := lifecycle.UntilDrain(r.Context()), &writer{ResponseWriter: w}
		h.ServeHTTP(watched, r.WithContext(ctx))
		if !watched.committed && errors.Is(context.Cause(ctx), lifecycle.ErrStopping) {
			refuse(w)
		}
	})
}

// Track makes the drain wait for h even if it outlives its request, as it can behind
// [http.TimeoutHandler], which runs it on a goroutine of its own:
//
//	http.TimeoutHandler(httpserver.Track(h), limit, "")
//
// Outside an app it only calls h.
func Track(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if lifecycle.HostOf(r.Context()) == nil {
			h.ServeHTTP(w, r)
			return
		}
		err := lifecycle.Do(r.Context(), r.Method+" "+r.URL.Path, func(ctx context.Context) error {
			h.ServeHTTP(w, r.WithContext(ctx))
			return nil
		})
		if err != nil {
			refuse(w)
		}
	})
}

func refuse(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, "shutting down", http.StatusServiceUnavailable)
}
