package health_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/lifecycle"
)

func ExampleProbes() {
	app := lifecycle.New()
	broker := app.OnClose("broker", func(context.Context) error { return nil })
	if err := app.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	defer app.Shutdown()
	broker.SetHealth(errors.New("disconnected"))

	w := httptest.NewRecorder()
	health.Probes(app).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	fmt.Print(w.Code, "\n", w.Body)
	// Output:
	// 503
	// [-]broker failed
	// readyz check failed
}

func ExampleSnapshot() {
	w := httptest.NewRecorder()
	health.Snapshot(lifecycle.New()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/status", nil))
	fmt.Print(w.Body)
	// Output:
	// {
	//   "phase": "startup",
	//   "serving": false,
	//   "ready": false,
	//   "degraded": false,
	//   "parts": [],
	//   "live": true
	// }
}
