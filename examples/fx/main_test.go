package main

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/fx/fxtest"

	"github.com/lastcall/lastcall/examples/internal/midway"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestFxStopsTheApp(t *testing.T) {
	app := lifecycle.New()
	h := lifecycletest.New(t, app) // for its free ports
	outer := fxtest.New(t, module(app)).RequireStart()
	stopped := make(chan error, 1)
	midway.Post(t, app, func() { stopped <- outer.Stop(t.Context()) }, "http://"+h.Addr("web"), "tea", "tea")
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestTheAppStopsFx(t *testing.T) {
	app, die, boom := lifecycle.New(), make(chan struct{}), errors.New("boom")
	app.Worker("consumer", func(context.Context) error { <-die; return boom })
	defer lifecycletest.New(t, app).Stop()
	outer := fxtest.New(t, module(app)).RequireStart()
	close(die)
	<-outer.Wait()
	if err := outer.Stop(t.Context()); !errors.Is(err, boom) {
		t.Errorf("Stop: %v", err)
	}
}
