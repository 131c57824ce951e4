package grpcserver

import (
	"time"

	"github.com/lastcall/lastcall/internal/conns"
)

const (
	// greetingSize is HTTP/2's preface and an empty SETTINGS frame.
	greetingSize = 24 + 9
	// firstWindow is how much HTTP/2 sends before flow control can hold it up.
	firstWindow = 65535
)

type conn = conns.Conn[connState]

type connState struct {
	usage

	// Only the sweeper uses these.
	atStop conns.Traffic
	busyAt time.Time
}

// A sweeper closes the connections that GracefulStop would wait for in vain.
//
// GracefulStop sends no GOAWAY until every handshake has ended, which may take two
// minutes, and then waits six seconds for a client that is frozen. But a request or
// reply may be under way while no handler runs, and only grpc-go knows its streams.
// So a connection is closed only on evidence that it has none.
type sweeper struct {
	*running
	since     time.Time // the latest that the GOAWAY can have gone out
	callsSeen int64     // lateCalls, a quiet time after that
	counted   bool
}

func newSweeper(r *running) *sweeper {
	for _, c := range r.table.Open() {
		c.State.atStop = c.Traffic()
	}
	return &sweeper{running: r, since: time.Now()}
}

type connUse struct{ called, busy bool }

// usage errs towards "in use" where calls cannot be told apart by connection.
func (r *running) usage(c *conn) connUse {
	return connUse{
		called: !r.tracked || c.State.called.Load() || r.strays.called.Load(),
		busy:   !r.tracked || c.State.handlers.Load() > 0 || r.strays.handlers.Load() > 0,
	}
}

// greeting reports whether a connection is certainly still in its handshake.
func greeting(t conns.Traffic) bool { return t.Known && (t.Received < greetingSize || t.Sent == 0) }

func (s *sweeper) sweep(open []*conn) {
	waited := time.Since(s.since) >= conns.QuietTime
	if waited && !s.counted {
		s.callsSeen, s.counted = s.lateCalls.Load(), true
	}
	// No call begins after the GOAWAY, so one that does shows that it is held up.
	heldUp := waited && s.lateCalls.Load() > s.callsSeen

	var frozen []*conn
	dropped := false
	for _, c := range open {
		use, traffic, quiet := s.usage(c), c.Traffic(), c.QuietFor() >= conns.QuietTime
		if use.busy || traffic.Backlog {
			c.State.busyAt = time.Now()
		}
		// It has not answered the ping that follows the GOAWAY, and has carried too
		// little for flow control to be holding a message back.
		deaf := waited && time.Since(c.State.busyAt) >= conns.QuietTime &&
			traffic.Received == c.State.atStop.Received && traffic.Received+traffic.Sent < firstWindow
		unused := !use.called && (deaf || heldUp || quiet && greeting(c.State.atStop))
		switch {
		case greeting(traffic) && c.Age() >= conns.QuietTime, unused:
			s.table.Drop(c)
			dropped = true
		case deaf && traffic.Known:
			frozen = append(frozen, c)
		}
	}
	if dropped { // The others may be getting their GOAWAY only now.
		s.since, s.counted = time.Now(), false
		return
	}
	for _, c := range frozen {
		_ = c.Close()
	}
}
