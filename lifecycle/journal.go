package lifecycle

import (
	"errors"
	"slices"
	"sync"
)

// maxRunWarnings bounds what a long life, with a job that keeps failing, say,
// adds to the report. The reporter still hears of each.
const maxRunWarnings = 100

// The journal keeps the report in the making, and queues each event for the
// observers. It does both under one lock, so that all of them see one order.
type journal struct {
	stacks stacks

	mu          sync.Mutex
	observers   []*observer
	backlog     int // how many events may wait for one observer, beyond maxBacklog
	record      Report
	runWarnings int
}

func (j *journal) emit(e Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queue(e)
}

// queue needs the caller to hold j.mu.
func (j *journal) queue(e Event) {
	for _, o := range j.observers {
		o.enqueue(e, maxBacklog+j.backlog)
	}
}

// fail records f and passes it on.
func (j *journal) fail(f Failure) {
	if p, ok := errors.AsType[*panicError](f.Err); ok {
		f.Stack = p.stack
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	routine := !f.Fatal && (f.Phase == PhaseRun || f.Phase.recurs())
	if routine {
		j.runWarnings++
	}
	if !routine || j.runWarnings <= maxRunWarnings {
		j.record.Failures = append(j.record.Failures, f)
	}
	j.queue(f)
}

// cut records work that was cut, of which only some may be listed.
func (j *journal) cut(listed []Work, count int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.record.CutWork = append(j.record.CutWork, listed...)
	j.record.Unlisted += count - len(listed)
	for _, w := range listed {
		j.queue(w)
	}
}

// amend changes the report in the making.
func (j *journal) amend(change func(*Report)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.record)
}

// report returns a copy of what has been recorded so far.
func (j *journal) report() *Report {
	j.mu.Lock()
	defer j.mu.Unlock()
	r := j.record
	r.Failures, r.CutWork, r.Steps = slices.Clone(r.Failures), slices.Clone(r.CutWork), slices.Clone(r.Steps)
	return &r
}
