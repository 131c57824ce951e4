package httpserver_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

var silent = httpserver.Lifecycle(lifecycle.Logger(slog.New(slog.DiscardHandler)))

func TestServeDrainsWhenItsContextEnds(t *testing.T) {
	for name, grace := range map[string]time.Duration{"finishes": time.Minute, "is cut": 50 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			bound, served := make(chan net.Addr, 1), make(chan error, 1)
			srv := &http.Server{
				Addr:        "127.0.0.1:0",
				BaseContext: func(l net.Listener) context.Context { bound <- l.Addr(); return context.Background() },
				Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					cancel()
					<-lifecycle.UntilDrain(r.Context()).Done()
					if name == "is cut" {
						<-r.Context().Done()
					}
					_, _ = fmt.Fprint(w, r.Context().Err())
				}),
			}
			go func() {
				served <- httpserver.Serve(ctx, srv, silent, httpserver.Lifecycle(lifecycle.GracePeriod(grace)))
			}()
			var body []byte
			if resp, err := http.Get("http://" + (<-bound).String()); err == nil {
				body, _ = io.ReadAll(resp.Body)
				_ = resp.Body.Close()
			}
			if err := <-served; name == "finishes" && (err != nil || string(body) != "<nil>") || name == "is cut" && !errors.Is(err, lifecycle.ErrCut) {
				t.Errorf("the client got %q, and Serve returned %v", body, err)
			}
		})
	}
}

func TestServeThatCannotOrNeedNotStart(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	if _, ok := errors.AsType[*net.OpError](httpserver.Serve(t.Context(), &http.Server{Addr: taken.Addr().String()}, silent)); !ok {
		t.Error("Serve did not return the failure to bind")
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := httpserver.Serve(ended, &http.Server{Addr: taken.Addr().String()}, silent); err != nil {
		t.Errorf("with a context that had ended: %v", err)
	}
	app := newApp()
	lifecycle.Add(app, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:0"}, silent))
	if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "only for Serve") {
		t.Errorf("the option Lifecycle in an app: %v", err)
	}
}
