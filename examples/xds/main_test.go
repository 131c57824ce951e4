package main

import (
	"testing"

	"github.com/lastcall/lastcall/examples/internal/load"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestStopUnderLoad(t *testing.T) {
	m := startManager(t)
	close(m.answer)
	load.Stop(t, func() *lifecycle.App { return newApp(m.bootstrap) }, "grpc", load.GRPC)
}

func TestReadyOnlyOnceConfigured(t *testing.T) {
	m := startManager(t)
	app := newApp(m.bootstrap)
	h := lifecycletest.New(t, app)
	h.HoldAt(lifecycle.PhaseStartup)
	for _, p := range app.Snapshot().Parts {
		if p.Name == "grpc" && (p.State != "up" || p.Healthy) {
			t.Errorf("with no configuration the server is %+v", p)
		}
	}
	close(m.answer)
	h.AwaitReady()
}

func TestStopBeforeAnyConfiguration(t *testing.T) {
	h := lifecycletest.New(t, newApp(startManager(t).bootstrap))
	h.HoldAt(lifecycle.PhasePreStop)
	if report := h.Stop(); len(report.Failures) > 0 {
		t.Error(report)
	}
}
