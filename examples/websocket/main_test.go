package main

import (
	"testing"

	"github.com/coder/websocket"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestGoingAwayAtTheDrain(t *testing.T) {
	h := lifecycletest.Start(t, newApp())
	h.HoldAt(lifecycle.PhasePreStop) // Upgrades and messages still work after the signal.
	c, _, err := websocket.Dial(t.Context(), "ws://"+h.Addr("web"), nil)
	if err != nil {
		t.Fatal(err)
	}
	_ = c.Write(t.Context(), websocket.MessageText, []byte("tea"))
	if _, got, err := c.Read(t.Context()); string(got) != "tea" {
		t.Fatalf("echo: %q, %v", got, err)
	}
	closed := make(chan error, 1)
	go func() { _, _, err := c.Read(t.Context()); closed <- err }()
	report := h.Stop()
	if err := <-closed; websocket.CloseStatus(err) != websocket.StatusGoingAway || report.Err() != nil {
		t.Errorf("closed with %v:\n%v", err, report)
	}
}
