package lifecycletest_test

import (
	"net/http"
	"testing"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// The package needs a running test, so its example is one.
func TestNotReadyDuringTheDelay(t *testing.T) {
	app := lifecycle.New()
	lifecycle.Add(app, "admin", httpserver.New(&http.Server{Addr: ":8081", Handler: health.Probes(app)}))

	h := lifecycletest.Start(t, app)
	h.HoldAt(lifecycle.PhasePreStop)
	resp, err := http.Get("http://" + h.Addr("admin") + "/readyz")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if report := h.Stop(); resp.StatusCode != http.StatusServiceUnavailable || report.Forced {
		t.Errorf("readiness %s:\n%v", resp.Status, report)
	}
}
