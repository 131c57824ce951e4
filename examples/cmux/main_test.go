package main

import (
	"net"
	"testing"

	"github.com/lastcall/lastcall/examples/internal/load"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestStopUnderLoad(t *testing.T) { load.Stop(t, newApp, "port", load.HTTP, load.GRPC) }

// A client that says nothing stays inside cmux, whose Serve waits for it.
func TestSilentClientHoldsNothingUp(t *testing.T) {
	h := lifecycletest.Start(t, newApp())
	conn, err := net.Dial("tcp", h.Addr("port"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if report := h.Stop(); report.ExitCode() != 0 {
		t.Error(report)
	}
}
