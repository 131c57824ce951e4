package lifecycle

import (
	"slices"
	"time"
)

// A state is where a part is in its life. The package doc has the diagram.
type state uint8

const (
	stateWaiting state = iota
	stateStarting
	stateRetrying
	stateAbandoned // its start outlasted the run, so it must clean up after itself
	stateUp
	stateRestarting
	stateFinished
	stateDraining
	stateDrained
	stateClosing
	stateStopped
)

// states holds the name that users see for each state, and the legal moves from it.
// A part that was open before the start can be drained or closed without starting.
var states = [...]struct {
	name string
	next []state
}{
	stateWaiting:    {"waiting", []state{stateStarting, stateDraining, stateClosing, stateStopped}},
	stateStarting:   {"starting", []state{stateUp, stateRetrying, stateAbandoned, stateWaiting, stateStopped}},
	stateRetrying:   {"retrying", []state{stateUp, stateRetrying, stateAbandoned, stateWaiting, stateStopped}},
	stateAbandoned:  {"starting", []state{stateUp, stateWaiting, stateStopped}},
	stateUp:         {"up", []state{stateRestarting, stateFinished, stateDraining, stateClosing}},
	stateRestarting: {"restarting", []state{stateUp, stateRestarting, stateFinished, stateDraining}},
	stateFinished:   {"finished", []state{stateClosing}},
	stateDraining:   {"draining", []state{stateDrained}},
	stateDrained:    {"draining", []state{stateClosing}},
	stateClosing:    {"closing", []state{stateStopped}},
	stateStopped:    {"stopped", nil},
}

func (s state) starting() bool { return s == stateStarting || s == stateRetrying }

// usable reports whether the part has started and has not begun to close.
func (s state) usable() bool { return s >= stateUp && s < stateClosing }

// A condition is a part's state, and what is wrong with it.
type condition struct {
	state     state
	since     time.Time // when it entered the state
	trouble   error     // why it is retrying or restarting
	failure   error     // why it did not start, or died
	pushed    error     // from SetHealth or a check
	restarted int
}

func (c condition) problem() error {
	switch {
	case c.failure != nil:
		return c.failure
	case c.trouble != nil:
		return c.trouble
	}
	return c.pushed
}

// move is the one place where a part's state changes. A move that is not legal has
// lost a race, as a worker's restart may against its drain, and changes nothing.
func (p *part) move(to state, trouble error) (from state, moved bool) {
	p.app.health.update(p, func() {
		from = p.state
		if moved = slices.Contains(states[from].next, to); !moved {
			return
		}
		if to != stateRetrying { // Its age is that of the whole start.
			p.since = time.Now()
		}
		if to == stateUp {
			p.opened.Store(true)
		}
		p.state, p.trouble = to, trouble
	})
	return from, moved
}

func (p *part) current() condition {
	p.app.health.mu.Lock()
	defer p.app.health.mu.Unlock()
	return p.condition
}
