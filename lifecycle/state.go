package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// A state is where a part is in its life. The package doc has the diagram.
type state uint8

const (
	stateWaiting state = iota
	stateStarting
	stateAbandoned // Its start has outlasted the shutdown's patience, so it must clean up after itself.
	stateUp
	stateDraining
	stateDrained
	stateClosing
	stateStopped
)

// states holds the name that users see for each state, and the legal moves from it. A part
// that was open before the start goes back to waiting if its start fails, and can be drained
// or closed from there.
var states = [...]struct {
	name string
	next []state
}{
	stateWaiting:   {StateWaiting, []state{stateStarting, stateDraining, stateClosing}},
	stateStarting:  {StateStarting, []state{stateUp, stateAbandoned, stateWaiting, stateStopped}},
	stateAbandoned: {StateStarting, []state{stateUp, stateWaiting, stateStopped}},
	stateUp:        {StateUp, []state{stateDraining, stateClosing}},
	stateDraining:  {StateDraining, []state{stateDrained}},
	stateDrained:   {StateDraining, []state{stateClosing}},
	stateClosing:   {StateClosing, []state{stateStopped}},
	stateStopped:   {StateStopped, nil},
}

// usable reports whether the part has started and has not begun to close.
func (s state) usable() bool { return s >= stateUp && s < stateClosing }

// errUnchecked is the health of a check that has no verdict yet.
var errUnchecked = errors.New("not checked yet")

// A condition is a part's state, and what is wrong with it. Only the start and the shutdown
// change the state. What the part does meanwhile is in the other fields, so that a restart
// cannot race with a drain.
type condition struct {
	state state
	since time.Time // It entered the state at this time.

	failure error // This is why it did not start, or died.
	trouble error // This is why it is retrying or restarting.
	pushed  error // This comes from SetHealth or from a check.

	finished, leading bool
	restarts          int

	// Only a job has these.
	lastRun, nextRun time.Time
	lastRunErr       error
}

func (c *condition) problem() error {
	switch {
	case c.failure != nil:
		return c.failure
	case c.trouble != nil:
		return c.trouble
	}
	return c.pushed
}

// unchecked compares with ==, since errors.Is would run a user's method under health's lock.
func (c *condition) unchecked() bool { return c.problem() == errUnchecked } //nolint:errorlint // See above.

// move is the one place where a state changes. An impossible move is a bug in this package.
func (c *condition) move(p *part, to state) {
	if !slices.Contains(states[c.state].next, to) {
		panic(fmt.Sprintf("lifecycle: bug: part %q cannot go from %s (%d) to %s (%d)", p.name, states[c.state].name, c.state, states[to].name, to))
	}
	c.state, c.since = to, time.Now()
	if to == stateUp {
		p.opened.Store(true)
	} else {
		c.trouble = nil // It will not be tried again.
	}
}

func (p *part) move(to state) (from state) {
	p.health.update(p, func(c *condition) {
		from = c.state
		c.move(p, to)
	})
	return from
}

func (p *part) condition() condition { return p.health.conditionOf(p) }
