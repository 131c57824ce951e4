package drain

import (
	"time"

	"github.com/lastcall/lastcall/internal/verdict"
)

// A State is what a server says that a connection is doing.
type State = verdict.State

// The states, which package verdict describes.
const (
	StateIdle      = verdict.Idle
	StateHandshake = verdict.Handshake
	StateActive    = verdict.Active
	StateArriving  = verdict.Arriving
)

// A status is a connection's state, its flags and the time at which it entered that state. They make
// one word, so that a request changes them with no lock.
type status uint64

const (
	stateMask status = 1<<2 - 1

	// These are the flags of [verdict.Account].
	described status = 2 << iota
	served
	kept
	detached
	framed
	wrapped

	// secluded says that only the server has the accepted connection.
	secluded
	// unlisted says that a handler is running whose request is recorded on the connection alone.
	unlisted
	// examined says that the drain has looked at the connection, or that it has left the table. From
	// then on every request is a task of the part, and every change takes the lock.
	examined

	// The time is in the remaining bits. Shifting it there in place of its lowest bits costs two
	// microseconds of precision.
	timeMask = ^(examined<<1 - 1)
)

func (s status) has(flags status) bool { return s&flags != 0 }
func (s status) state() State          { return State(s & stateMask) }
func (s status) since() time.Duration  { return time.Duration(s & timeMask) }

func (s status) withState(state State) status    { return s&^stateMask | status(state) | described }
func (s status) withTime(t time.Duration) status { return s&^timeMask | status(t)&timeMask }

func (s status) account() verdict.Account {
	return verdict.Account{
		Since: s.since(), State: s.state(), Described: s.has(described), Served: s.has(served),
		Kept: s.has(kept), Detached: s.has(detached), Framed: s.has(framed), Wrapped: s.has(wrapped),
	}
}

// A reading counts the bytes that a server has read, and in its lowest bits the calls that are waiting
// for more. They make one word, so that the drain never sees a read end before it sees the bytes.
type reading uint64

const readerBits = 16

func (r reading) received() uint64 { return uint64(r >> readerBits) }
func (r reading) waiting() bool    { return r&(1<<readerBits-1) != 0 }
