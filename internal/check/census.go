package check

import (
	"fmt"
	"strings"
	"time"
)

// An activity is what a client is doing.
type activity int

const (
	absent    activity = iota // It has not begun, or has left.
	connected                 // It has a connection, and has yet to send its first request.
	asking                    // It has a request in flight.
	receiving                 // It has a stream open.
	waiting                   // It is between two requests.
)

// longIdle is how long a connection must have been unused to count as long idle.
const longIdle = 500 * time.Millisecond

// A Census counts the clients at one moment, by what they were doing.
type Census struct {
	Busy          int `json:"busy"`
	JustStarted   int `json:"just_started"`
	Paused        int `json:"paused"`
	LongIdle      int `json:"long_idle"`
	JustConnected int `json:"just_connected"`
	Streaming     int `json:"streaming"`
	// Handlers counts the clients, among the busy and the just started, whose request a slow handler had in hand.
	Handlers int `json:"handlers_running"`
}

func (c *Census) add(more Census) {
	c.Busy += more.Busy
	c.JustStarted += more.JustStarted
	c.Paused += more.Paused
	c.LongIdle += more.LongIdle
	c.JustConnected += more.JustConnected
	c.Streaming += more.Streaming
	c.Handlers += more.Handlers
}

// String lists the kinds of client that there were.
func (c Census) String() string {
	var kinds []string
	for _, kind := range []struct {
		count int
		name  string
	}{
		{c.Busy, "busy"}, {c.JustStarted, "just started"}, {c.Paused, "paused"},
		{c.LongIdle, "long idle"}, {c.JustConnected, "just connected"}, {c.Streaming, "streaming"},
	} {
		if kind.count > 0 {
			kinds = append(kinds, fmt.Sprint(kind.count, " ", kind.name))
		}
	}
	return strings.Join(kinds, ", ")
}

// census needs the load's mutex.
func (t *tally) census(now time.Time, roundTrip time.Duration) (c Census) {
	// A request has just started while it is on its way, and for the first tenth of its handler's time.
	young := roundTrip/2 + min(max(t.quickest/10, mostPause/2), briefPause)
	for _, v := range t.visitors {
		l, age := v.link.Load(), now.Sub(v.since)
		if !l.isOpen() {
			continue
		}
		switch {
		case v.activity == receiving:
			c.Streaming++
		case v.activity == connected:
			c.JustConnected++
		case v.activity == asking && now.Sub(v.leftAt(v.since)) < young:
			c.JustStarted++
		case v.activity == asking, v.activity == waiting && v.habit == busy:
			c.Busy++
		case v.activity == waiting && v.habit == paused:
			c.Paused++
		case v.activity == waiting && v.habit == idle && age >= longIdle:
			c.LongIdle++
		}
		if asked := l.asked.Load(); v.activity == asking && t.isSlow() && asked != nil && now.Sub(*asked) < t.quickest {
			c.Handlers++
		}
	}
	return c
}

// hasEveryKind reports whether the census has each kind of client that the target can have.
func (t *tally) hasEveryKind(c Census) bool {
	if t.target.streams {
		return c.Streaming == streamClients
	}
	kept := !t.keepsConnections || c.Paused > 0 && c.LongIdle > 0
	working := !t.isSlow() || c.Handlers > 0
	return kept && working && c.Busy > 0 && c.JustStarted > 0 && c.JustConnected > 0
}
