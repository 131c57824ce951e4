package main

import (
	"testing"

	"github.com/lastcall/lastcall/examples/internal/midway"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestBackendOutlastsTheGatewaysRequests(t *testing.T) {
	app := newApp()
	url := "http://" + lifecycletest.Start(t, app).Addr("gateway") + "/greeter.v1.Greeter/Greet"
	midway.Post(t, app, func() { app.Stop(nil) }, url, `{"name": "Ada"}`, "Hello, Ada")
}
