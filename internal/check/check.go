// Package check stops a program under load, several times, and says whether and why it drops requests.
//
// It treats the program as a black box: it knows only what clients see, and how its processes end.
package check

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"
)

// A Config describes a check.
type Config struct {
	Command []string
	// Env is added to the program's environment.
	Env     []string
	Targets []*Target
	// Ready is nil if the program has no readiness endpoint.
	Ready  *Target
	Signal syscall.Signal
	Stops  int
	// RoundTrip is what the relay adds. Lag is for how long after the signal a balancer sends new
	// connections. Limit is when the program is killed, and StartLimit when it must be ready.
	RoundTrip, Lag, Limit, StartLimit time.Duration
	// Verify is a shell command that is given the acknowledged requests of each stop.
	Verify string
	// Waived causes are reported, and do not fail the check.
	Waived []Cause
	// Progress is told what the check is doing.
	Progress func(stop int, doing string)
}

// endpoints returns the targets, and the readiness endpoint if there is one.
func (c Config) endpoints() []*Target {
	if c.Ready == nil {
		return c.Targets
	}
	return append(slices.Clip(c.Targets), c.Ready)
}

// A halt ends a check before it has a verdict on the shutdown.
type halt struct {
	verdict Verdict
	// The problem is in the checker's own words, and the cause may quote the program.
	problem string
	cause   error
}

func (h halt) Error() string { return h.problem }

// Run runs the check. It returns an error only if ctx ends. Either way, every process that
// it started has ended by then, with all their descendants.
//
// The calling process adopts the program's orphans, so it must start no other child meanwhile.
func Run(ctx context.Context, c Config) (*Report, error) {
	var stops []*observation
	for n := 1; n <= c.Stops; n++ {
		t := &trial{Config: c, number: n}
		err := t.run(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if t.seen.isComplete() {
			stops = append(stops, &t.seen)
		}
		if err != nil {
			h := halt{Inconclusive, "the check could not go on", err}
			errors.As(err, &h)
			report := newReport(c, stops)
			report.halt(c.redactor(), h, t.seen.output.String())
			return report, nil
		}
		if t.seen.tookLimit { // Another stop would cost the whole limit again.
			break
		}
	}
	return newReport(c, stops), nil
}
