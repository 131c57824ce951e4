package main

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/examples/internal/midway"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestRequestSurvivesTheDrain(t *testing.T) {
	app := newApp()
	url := "http://" + lifecycletest.Start(t, app).Addr("web") + "/shout/rooftops"
	midway.Post(t, app, func() { app.Stop(nil) }, url, `tea`, "TEA from the rooftops")
}

func TestProbesAndStream(t *testing.T) {
	h := lifecycletest.Start(t, newApp())
	probe, err := http.Get("http://" + h.Addr("web") + "/health/readyz")
	if err != nil || probe.Body.Close() != nil || probe.StatusCode != http.StatusOK {
		t.Fatalf("readiness: %v, %v", probe, err)
	}
	stream, err := http.Get("http://" + h.Addr("web") + "/events")
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	report := h.Stop()
	if got, err := io.ReadAll(stream.Body); err != nil || !strings.Contains(string(got), "goodbye") || report.Err() != nil {
		t.Errorf("the stream gave %q, %v:\n%v", got, err, report)
	}
}
