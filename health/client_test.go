package health_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/health"
	"github.com/lastcall/lastcall/lifecycle"
)

func ExampleProbe() {
	admin := httptest.NewServer(health.Probes(lifecycle.New()))
	defer admin.Close()
	fmt.Println("live:", health.Probe(context.Background(), admin.URL+"/livez") == nil)
	fmt.Println("ready:", health.Probe(context.Background(), admin.URL+"/readyz") == nil)
	// Output:
	// live: true
	// ready: false
}

func TestProbeFailsWithoutRepeatingSecrets(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/moved", http.RedirectHandler("/ok", http.StatusFound))
	mux.HandleFunc("/hangs", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	srv := httptest.NewServer(mux)
	defer srv.Close()
	if err := health.Probe(t.Context(), " "+srv.URL+"/ok\n"); err != nil {
		t.Error(err)
	}
	for address, want := range map[string]string{srv.URL + "/moved": "302", srv.URL + "/hangs": "deadline", "127.0.0.1:8081": "want a URL"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err := health.Probe(ctx, address+"?token=hunter2")
		cancel()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v, want %q", address, err, want)
		}
	}
}
