package check

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// A process that its signal ends within suddenDeath, that closed nothing on purpose, and that served
// nothing after the first moment made no attempt to drain.
const (
	suddenDeath = time.Second
	firstMoment = 100 * time.Millisecond
)

// An observation is what a trial saw.
type observation struct {
	signalledAt, exitedAt time.Time
	exit                  string // This is in the words of os.ProcessState.
	exitCode              int    // It is -1 if a signal ended the process.
	endedBySignal         bool   // The signal that was sent ended the process.
	killed                bool   // The process was killed at the limit.
	tookLimit             bool   // The check waited for the whole limit.
	undelivered           bool   // The server never got the signal.
	serverLeft            bool   // A descendant that listened was running when the process exited.
	childLeft             bool   // Some descendant was running well after that.
	closedOnPurpose       atomic.Bool
	unverified            error // The command of --verify failed.

	output           tail
	tallies          []*tally
	ports, readiness []*watch
}

// isComplete reports whether the trial got to the end of the program's stop.
func (o *observation) isComplete() bool { return o.tallies != nil }

func (o *observation) acknowledged() (values []string) {
	for _, t := range o.tallies {
		values = append(values, t.acknowledged...)
	}
	return values
}

// drained reports whether the program showed any sign of handling the signal.
func (o *observation) drained() bool {
	late := func(t time.Time) bool { return t.Sub(o.signalledAt) > firstMoment }
	return o.closedOnPurpose.Load() || o.serverLeft || o.exitedAt.Sub(o.signalledAt) > suddenDeath ||
		slices.ContainsFunc(o.readiness, func(w *watch) bool { return !w.saidNo.IsZero() }) ||
		slices.ContainsFunc(o.tallies, func(t *tally) bool { return late(t.lastServed) || t.streams.Ended > 0 })
}

// A fault is one cause as it showed in one stop, at one target. The target is nil for a fault of the whole process.
type fault struct {
	cause  Cause
	target *Target
	harm
}

// faults returns what was wrong with the stop. If the program died at the signal or never got it, all
// lost requests are counted under that cause, since curing any other would change nothing.
func (o *observation) faults(lag time.Duration, drains bool) []fault {
	losses, exit := o.losses(), harm{sample: quotation{own: o.exit}}
	var faults []fault
	switch {
	case o.undelivered:
		faults = append(blameOn(SignalNotPassed, losses), fault{cause: SignalNotPassed, harm: exit})
	case o.endedBySignal && !o.killed && !drains:
		faults = append(blameOn(DiedAtSignal, losses), fault{cause: DiedAtSignal, harm: exit})
	default:
		faults = slices.Concat(losses, o.exitFaults(), o.lagFaults(lag))
	}
	if (o.serverLeft || o.childLeft) && !o.undelivered {
		faults = append(faults, fault{cause: ChildLeft, harm: harm{sample: quotation{own: "a descendant was running after " + o.exit}}})
	}
	if o.unverified != nil {
		for _, t := range o.tallies {
			if len(t.acknowledged) > 0 {
				faults = append(faults, fault{WorkLost, t.target, harm{sample: o.unverified}})
			}
		}
	}
	return faults
}

func (o *observation) losses() (faults []fault) {
	for _, t := range o.tallies {
		for _, f := range Catalogue() {
			if h, found := t.harms[f.Cause]; found {
				faults = append(faults, fault{f.Cause, t.target, h})
			}
		}
	}
	return faults
}

func blameOn(cause Cause, faults []fault) []fault {
	for i := range faults {
		faults[i].cause = cause
	}
	return faults
}

func (o *observation) exitFaults() (faults []fault) {
	if !o.killed {
		if o.exitCode == 0 || o.endedBySignal {
			return nil
		}
		return []fault{{cause: ExitedNonZero, harm: harm{sample: quotation{own: o.exit}}}}
	}
	for _, t := range o.tallies {
		if open := t.atAbandon.String(); open != "" {
			faults = append(faults, fault{Outlasted, t.target, harm{sample: quotation{own: "clients at the limit: " + open}}})
		}
	}
	return append(faults, fault{cause: Outlasted, harm: harm{sample: quotation{own: "it had no client left at the limit"}}})
}

func (o *observation) lagFaults(lag time.Duration) (faults []fault) {
	if lag == 0 {
		return nil
	}
	for _, w := range o.ports {
		if !w.firstFail.IsZero() && w.failedBy.Sub(o.signalledAt) < lag {
			faults = append(faults, fault{StoppedListening, w.target, harm{sample: errors.New("the port was closed")}})
		}
	}
	for _, w := range o.readiness {
		// An endpoint that closes early fails its probes too.
		if w.saidNo.IsZero() && w.lastPass.Sub(o.signalledAt) > max(lag/2, firstMoment) {
			passed := w.lastPass.Sub(o.signalledAt).Round(time.Millisecond)
			faults = append(faults, fault{NeverUnready, w.target, harm{sample: quotation{own: "it still passed " + passed.String() + " after the signal"}}})
		}
	}
	return faults
}

func (o *observation) timeline() Stop {
	millis := func(t time.Time) float64 { return milliseconds(max(t.Sub(o.signalledAt), 0)) }
	earliest := func(current *float64, t time.Time) *float64 {
		if t.IsZero() || current != nil && *current < millis(t) {
			return current
		}
		return new(millis(t))
	}
	s := Stop{Exit: millis(o.exitedAt), ExitCode: o.exitCode, ExitStatus: o.exit, Causes: []Cause{}}
	// A poll can come after the exit, but a port that the exit closed was closed by then.
	byExit := func(t time.Time) time.Time {
		if t.After(o.exitedAt) && t.Sub(o.exitedAt) < firstMoment {
			return o.exitedAt
		}
		return t
	}
	for _, w := range o.readiness {
		s.NotReady = earliest(s.NotReady, byExit(w.firstFail))
	}
	for _, w := range o.ports {
		s.PortClosed = earliest(s.PortClosed, byExit(w.firstFail))
	}
	for _, t := range o.tallies {
		s.add(t.Counts)
		s.Clients.add(t.atSignal)
		if at := millis(byExit(t.lastResponse)); t.Answered > 0 && (s.LastResponse == nil || at > *s.LastResponse) {
			s.LastResponse = &at
		}
	}
	return s
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
