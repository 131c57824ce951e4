package rig

import "github.com/lastcall/lastcall/internal/testkit"

// These types are package testkit's.
type (
	Client = testkit.Client
	Load   = testkit.Load
	Tally  = testkit.Tally
)

// These values are package testkit's.
var (
	ErrRefused = testkit.ErrRefused
	Begin      = testkit.Begin
	Dial       = testkit.Dial
)
