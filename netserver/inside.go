package netserver

import "github.com/lastcall/lastcall/internal/drain"

// Conn is for package httpserver.
type Conn = drain.Conn

// These are for package httpserver.
const (
	StateIdle      = drain.StateIdle
	StateHandshake = drain.StateHandshake
	StateActive    = drain.StateActive
	StateArriving  = drain.StateArriving
)
