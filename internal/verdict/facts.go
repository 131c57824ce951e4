// Package verdict holds the rules by which a drain ends a connection. Each is a pure function of what
// the server has said, what the kernel says and the time, so that a table can test it.
package verdict

import "time"

// A State is what a server says that a connection is doing.
type State uint8

const (
	// Idle is waiting for a request, as a connection is at first. The drain holds it for a while and
	// then closes it, unless a request has begun to arrive. Saying it again means that the bytes read
	// so far were no request.
	Idle State = iota
	// Handshake is exchanging bytes that are no request. The drain closes it if the client stalls.
	Handshake
	// Active is between a request and the end of its response. The drain waits for it.
	Active
	// Arriving takes the place of Idle if the server has read a part of the next request already. The
	// drain waits for the rest, and counts the request as lost if that does not come.
	Arriving
)

// A Stage is how far a connection has come towards its end.
type Stage uint32

// The stages, in order.
const (
	Open     Stage = iota
	Retired        // the drain has half-closed the connection, and takes no more requests
	Closed         // the server has closed it, and its last bytes are on their way
	Gone           // its socket is closed
	Released       // another record stands for it now
)

// An Account is what a server has said about a connection.
type Account struct {
	Since    time.Duration // when it entered its state, or began to close
	Baseline uint64        // bytes that the server had read when the connection last turned idle
	State    State

	Described bool // the server has said what the connection is doing
	Served    bool // it has carried a request
	Kept      bool // its protocol ends it, so the drain only waits
	Detached  bool // the server reads from the socket directly, so only the kernel counts its bytes
	Framed    bool // its peer may send a few bytes that are no request, as TLS does
	Wrapped   bool // a wrapper reads from the socket, and may keep some bytes for itself
}

// Progress is when the drain last saw a connection move.
type Progress struct {
	Bytes uint64
	At    time.Duration
}

// A Conn is all that is known about a connection without asking the kernel.
type Conn struct {
	Account
	Progress   Progress
	Stage      Stage
	Received   uint64 // bytes that the server has read
	Queued     uint64 // bytes of responses that the server has said that it will write
	Handling   bool   // a handler is running
	Reading    bool   // the server is waiting for the client's bytes
	Responding bool   // a response may still be on its way
	WasRetired bool   // the drain half-closed it before the server closed it
}

// A Moment is the time of a verdict, and the terms of the drain. All times are on one clock.
type Moment struct {
	Now time.Duration

	Draining        bool // if false, the fields below are not set
	Began, Deadline time.Duration
	Hold            time.Duration
	Fixed           bool // the hold does not grow with the round trip
	Unhurried       bool // a successor is serving, so idle connections stay for as long as they can
}

// GiveUp returns when handshakes stop being waited for.
func (m Moment) GiveUp() time.Duration { return m.Began + (m.Deadline-m.Began)/4*3 }

// latest returns the last time at which a close leaves time for its acknowledgement.
func (m Moment) latest(roundTrip time.Duration) time.Duration {
	whole := m.Deadline - m.Began
	return m.Deadline - max(whole/10, min(2*roundTrip+50*time.Millisecond, whole/2))
}
