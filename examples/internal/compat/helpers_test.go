package compat

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func newApp(opts ...lifecycle.Option) *lifecycle.App {
	return lifecycle.New(append(opts, lifecycle.Logger(slog.New(slog.DiscardHandler)))...)
}

// serve runs srv as the part "web".
func serve(t *testing.T, app *lifecycle.App, srv *http.Server) *lifecycletest.Harness {
	t.Helper()
	lifecycle.Add(app, "web", httpserver.New(srv))
	return lifecycletest.Start(t, app)
}
