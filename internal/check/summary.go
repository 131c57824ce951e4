package check

import (
	"fmt"
	"slices"
)

// newReport sums up the stops.
func newReport(c Config, stops []*observation) *Report {
	r := &Report{Version: 1, Verdict: Passed, Stops: []Stop{}, Findings: Catalogue(), Notes: []string{}}
	for i, t := range c.Targets {
		r.Targets = append(r.Targets, summarise(t, i, stops))
	}
	secrets := c.redactor()
	// A quick drain may go unseen, so a sign of one in any stop speaks for all of them.
	drains := slices.ContainsFunc(stops, (*observation).drained)
	for _, o := range stops {
		stop := o.timeline()
		if c.Verify != "" {
			stop.Verified = len(o.acknowledged())
		}
		faults := o.faults(c.Lag, drains)
		for i := range r.Findings {
			f := &r.Findings[i]
			if !f.add(faults, secrets) {
				continue
			}
			stop.Causes = append(stop.Causes, f.Cause)
			f.Waived = slices.Contains(c.Waived, f.Cause)
			if !f.Waived && r.Verdict != Failed {
				r.Verdict, r.Output = Failed, secrets.hide(o.output.String())
			}
		}
		r.Stops = append(r.Stops, stop)
		if o.endedBySignal && !o.killed && !o.undelivered && drains {
			r.note(fmt.Sprintf("After its drain, the program ended as if the signal had killed it (%s). That loses nothing, but a supervisor may record it as a failure.", o.exit))
		}
	}
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return f.Stops == 0 })
	r.ExitCode = r.Verdict.ExitCode()
	r.noteGaps(stops)
	return r
}

func summarise(target *Target, index int, stops []*observation) TargetReport {
	r := target.report()
	if target.streams {
		r.Streams = new(Streams)
	}
	for n, o := range stops {
		t := o.tallies[index]
		r.add(t.Counts)
		r.Before += t.before
		if took := milliseconds(t.quickest); n == 0 || took < r.Handler {
			r.Handler = took
		}
		if target.streams {
			r.Streams.Ended += t.streams.Ended
			r.Streams.Cut += t.streams.Cut
			r.Streams.Held += t.streams.Held
		}
	}
	return r
}

// add takes those faults of one stop that have the finding's cause, and reports whether there were any.
func (f *Finding) add(faults []fault, secrets redactor) (found bool) {
	for _, fault := range faults {
		if fault.cause != f.Cause {
			continue
		}
		if f.Sample == "" {
			f.Sample, f.Targets = secrets.describe(fault.sample), []string{}
		}
		if fault.target != nil && !slices.Contains(f.Targets, fault.target.label()) {
			f.Targets = append(f.Targets, fault.target.label())
		}
		f.Requests += fault.requests
		found = true
	}
	if found {
		f.Stops++
	}
	return found
}

// noteGaps says what the stops did not test.
func (r *Report) noteGaps(stops []*observation) {
	if len(stops) == 0 {
		return
	}
	if !slices.ContainsFunc(r.Targets, func(t TargetReport) bool { return t.Streams == nil }) {
		r.note("Only streams were tested. To test requests and kept connections too, add a target that answers and ends.")
	} else if !slices.ContainsFunc(r.Stops, func(s Stop) bool { return s.Clients.Handlers > 0 }) {
		r.note("No slow handler was running at the signal, so waiting for work was not tested. To test it, add a target that takes a second or more to answer.")
	}
	for i, target := range r.Targets {
		if !slices.ContainsFunc(stops, func(o *observation) bool { return o.tallies[i].hadEveryKind }) {
			r.note(target.Label() + " never had every kind of client at once at the signal, since it or this machine was too busy. More --stops make up for that.")
		}
	}
	tardy := 0
	for _, o := range stops {
		for _, t := range o.tallies {
			tardy += t.tardy
		}
	}
	if tardy > 0 {
		r.note(fmt.Sprintf("The check itself was held up, so %d of its requests came late and met a connection that had been idle for long. They are not counted.", tardy))
	}
}

func (r *Report) note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

// halt leaves the verdict alone if a stop has shown a fault, which stays proven.
func (r *Report) halt(secrets redactor, h halt, output string) {
	r.Problem, r.Output = h.problem, secrets.hide(output)
	if h.cause != nil {
		r.Problem += ": " + secrets.describe(h.cause)
	}
	if r.Verdict != Failed {
		r.Verdict, r.ExitCode = h.verdict, h.verdict.ExitCode()
	}
}
