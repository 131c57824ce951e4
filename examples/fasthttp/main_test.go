package main

import (
	"testing"

	"github.com/lastcall/lastcall/examples/internal/load"
)

func TestStopUnderLoad(t *testing.T) { load.Stop(t, newApp, "web", load.HTTP) }
