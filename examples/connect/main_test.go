package main

import (
	"net/http"
	"testing"

	"connectrpc.com/connect"

	"github.com/lastcall/lastcall/examples/internal/midway"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestCallSurvivesTheDrain(t *testing.T) {
	app := newApp()
	url := "http://" + lifecycletest.Start(t, app).Addr("web") + "/greeter.v1.Greeter/Greet"
	midway.Post(t, app, func() { app.Stop(nil) }, url, `"Ada"`, "Hello, Ada")
}

func TestStreamEndsAtTheDrain(t *testing.T) {
	h := lifecycletest.Start(t, newApp())
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client := connect.NewClient[text, text](&http.Client{Transport: transport}, "http://"+h.Addr("web")+listenPath, connect.WithGRPC())
	stream, err := client.CallServerStream(t.Context(), connect.NewRequest(&text{}))
	if err != nil || !stream.Receive() {
		t.Fatalf("no first message: %v", err)
	}
	report := h.Stop()
	if stream.Receive() || connect.CodeOf(stream.Err()) != connect.CodeUnavailable || report.Err() != nil {
		t.Errorf("the stream ended with %v:\n%v", stream.Err(), report)
	}
}
