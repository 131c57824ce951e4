package grpcserver

import (
	"time"

	"github.com/lastcall/lastcall/internal/conns"
)

// firstWindow is how much HTTP/2 sends before flow control can hold it up.
const firstWindow = 65535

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
		c.State.greetingAtStop = greeting(c, c.State.atStop)
	}
	return &sweeper{running: r, since: time.Now()}
}

func longAgo(t time.Time) bool { return time.Since(t) >= conns.QuietTime }

func (s *sweeper) sweep(open []*conn) {
	if longAgo(s.since) && !s.counted {
		s.callsSeen, s.counted = s.lateCalls.Load(), true
	}
	// Calls that keep beginning suggest that the GOAWAY is held up.
	heldUp := s.counted && s.lateCalls.Load() > s.callsSeen

	var frozen []*conn
	dropped := false
	for _, c := range open {
		switch s.judge(c, heldUp) {
		case neverUsed:
			s.table.Drop(c)
			dropped = true
		case usedButFrozen:
			frozen = append(frozen, c)
		}
	}
	if dropped { // The others may be getting their GOAWAY only now.
		s.since, s.counted = time.Now(), false
		return
	}
	for _, c := range frozen {
		_ = c.Abort()
	}
}

type verdict int

const (
	leaveToGRPC verdict = iota
	neverUsed
	usedButFrozen
)

func (s *sweeper) judge(c *conn, heldUp bool) verdict {
	state, use, traffic, quiet := &c.State, s.usage(c), c.Traffic(), c.QuietFor() >= conns.QuietTime
	if traffic.Backlog {
		c.Outlast() // grpc-go closes a second after the last stream, delivered or not.
	}
	if use.busy || traffic.Backlog {
		state.busyAt = time.Now()
	}
	if !traffic.Ignored {
		state.readingAt = time.Now()
	}
	idle := longAgo(s.since) && longAgo(state.busyAt)
	// A live client answers the ping that follows the GOAWAY, and hangs up once it has
	// no streams. Below the first window, no message can be waiting for flow control.
	answered := traffic.Received != state.atStop.Received
	light := traffic.Received+traffic.Sent < firstWindow
	deaf := idle && light && traffic.Known && !answered
	// A frozen client may just be idle, unless it was being sent a lot.
	state.stalled.Store(idle && traffic.Sent >= firstWindow && (answered || traffic.Sent-state.atStop.Sent >= firstWindow/2))

	switch {
	case greeting(c, traffic) && c.Age() >= conns.QuietTime:
		return neverUsed
	case use.called && deaf:
		return usedButFrozen
	case use.called:
		return leaveToGRPC
	case deaf, idle && longAgo(state.readingAt), quiet && light && (state.greetingAtStop || heldUp && c.Bare()):
		return neverUsed
	}
	return leaveToGRPC
}
