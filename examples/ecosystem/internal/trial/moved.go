//go:build linux

package trial

import "github.com/lastcall/lastcall/internal/testkit"

// Process is package testkit's.
type Process = testkit.Process

// These values are package testkit's.
var (
	ErrRefused = testkit.ErrRefused
	Start      = testkit.Start
	Await      = testkit.Eventually
	Must       = testkit.Must
	Need       = testkit.Need
)
