package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
)

const (
	// maxRunWarnings bounds what a long life adds to the report, as when a job keeps failing.
	// The observers still hear of each warning.
	maxRunWarnings = 100
	// maxBacklog bounds the events that wait for an observer that is stuck, beyond those
	// that the parts' own steps need.
	maxBacklog = 4096
	// farBehind is how many events must be waiting for the log before a fatal failure goes
	// ahead of them. At the back, it might not be written within the flush limit.
	farBehind = 16
)

// The journal keeps the report in the making, and queues each event for the
// observers. It does both under one lock, so that all of them see one order.
type journal struct {
	stacks call.Stacks

	mu          sync.Mutex
	observers   []*observer
	inboxes     []inbox // There is one for each of observers.
	backlog     int     // So many events may wait in an inbox, beyond maxBacklog.
	record      Report
	runWarnings int
}

type observer struct {
	observe func(context.Context, Event) error
	// builtIn marks the log and the reporter. They end after the other observers, so that they
	// can tell how those ended.
	builtIn bool
	expired latch.Latch
	wake    chan struct{}
	done    chan struct{}
}

type inbox struct {
	urgent, events []Event
	dropped        int
	closed         bool
}

func (j *journal) emit(e Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queueLocked(e)
}

func (j *journal) queueLocked(e Event) {
	_, final := e.(*Report)
	var private, fatal bool
	switch e := e.(type) {
	case remark:
		private = true
	case logLine:
		private, fatal = true, e.level == slog.LevelError
	case Failure:
		fatal = e.Fatal
	}
	for i, o := range j.observers {
		switch in := &j.inboxes[i]; {
		case in.closed || private && !o.builtIn:
		case fatal && o.builtIn && (len(in.events) > farBehind || len(in.urgent) > 0):
			in.urgent = append(in.urgent, e)
		case fatal || final || len(in.events) < maxBacklog+j.backlog:
			in.events, in.closed = append(in.events, e), final && !o.builtIn
		default:
			in.dropped++
		}
		o.nudge()
	}
}

// fail records f and passes it on.
func (j *journal) fail(f Failure) {
	if stack := call.CrashStack(f.Err); stack != "" {
		f.Stack = stack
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
	j.queueLocked(f)
}

// remark logs an error that a function returned as it was being stopped. It is no failure,
// but it may tell of work that was left undone.
func (j *journal) remark(part string, err error) {
	level := slog.LevelWarn
	if errors.Is(err, context.Canceled) {
		level = slog.LevelInfo
	}
	j.emit(remark{level, part, err})
}

// cut records work that was cut, of which only some may be listed.
func (j *journal) cut(part string, listed []Work, count int, fatal bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.record.CutWork = append(j.record.CutWork, listed...)
	j.record.Unlisted += count - len(listed)
	for _, w := range listed {
		j.queueLocked(w)
	}
	for _, line := range cutLines(part, listed, count-len(listed), fatal) {
		j.queueLocked(line)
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

func (j *journal) failuresSince(count int) []Failure {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.record.Failures[count:])
}

// A step is a [Step] that has begun.
type step struct {
	StepBegan
	journal        *journal // It is nil for a step that is not recorded.
	failuresBefore int
}

// begin fills in the name and time of e, and announces it.
func (j *journal) begin(e StepBegan) *step {
	e.Name, e.Start = stepName(e.Phase, e.Part), time.Now()
	s := &step{StepBegan: e, journal: j}
	j.mu.Lock()
	defer j.mu.Unlock()
	if e.Phase != PhaseShutdown { // The failure that began a shutdown belongs to it too.
		s.failuresBefore = len(j.record.Failures)
	}
	j.queueLocked(e)
	return s
}

// begin begins the part's share of a phase.
func (p *part) begin(phase Phase) *step {
	e := StepBegan{Phase: phase, Part: p.name, Start: time.Now()}
	if p.traits.unrecorded && phase != PhaseStartup {
		return &step{StepBegan: e}
	}
	return p.journal.begin(e)
}

// end records the step, with the outcome in result. A whole phase takes its error from the
// fatal failures during it.
func (s *step) end(result Step) {
	j := s.journal
	if j == nil {
		return
	}
	result.Name, result.Phase, result.Part, result.Start, result.End = s.Name, s.Phase, s.Part, s.Start, time.Now()
	if s.Part == "" && !s.Phase.recurs() {
		result.Err = joinFatal(j.failuresSince(s.failuresBefore))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if !s.Phase.recurs() { // Steps that recur could grow the report without end.
		j.record.Steps = append(j.record.Steps, result)
	}
	j.queueLocked(result)
}

func (j *journal) addObserver(observe func(context.Context, Event) error, builtIn bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	o := &observer{observe: observe, builtIn: builtIn, expired: latch.New(), wake: make(chan struct{}, 1), done: make(chan struct{})}
	j.observers, j.inboxes = append(j.observers, o), append(j.inboxes, inbox{})
}

func (o *observer) nudge() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// startDelivery gives each observer its goroutine.
func (j *journal) startDelivery(parts int, warn func(error)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.backlog = 16 * parts
	j.record.Steps = slices.Grow(j.record.Steps, parts+1) // The start has a step for each.
	for i, o := range j.observers {
		go j.deliver(i, o, warn)
	}
}

// next takes the next event from an inbox, or returns nil if it is empty.
func (j *journal) next(i int) (e Event, closed bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	in := &j.inboxes[i]
	for _, queue := range []*[]Event{&in.urgent, &in.events} {
		if len(*queue) > 0 {
			e, (*queue)[0] = (*queue)[0], nil
			*queue = (*queue)[1:]
			break
		}
	}
	return e, in.closed
}

// deliver gives the observer its events on one goroutine, and on a new one after each failure,
// since that may have been a panic.
func (j *journal) deliver(i int, o *observer, warn func(error)) {
	defer close(o.done)
	var last Event
	observeUntilFailure := func(ctx context.Context) error {
		for !o.expired.Fired() {
			e, closed := j.next(i)
			if e == nil && closed {
				break
			}
			if e == nil {
				<-o.wake
				continue
			}
			last = e
			if err := o.observe(ctx, redacted(e)); err != nil {
				return err
			}
		}
		return nil
	}
	for warned := false; ; {
		err := call.Start(o.expired, nil, observeUntilFailure).Wait()
		if err == nil || o.expired.Fired() {
			return
		}
		if _, final := last.(*Report); final {
			j.fail(Failure{Phase: PhaseFlush, Err: err})
		} else if !warned {
			warned = true
			warn(warning.New("observer failed", fmt.Errorf("observer: %w", err)))
		}
	}
}

// dropped returns the most events that any observer has missed.
func (j *journal) dropped() (most int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, in := range j.inboxes {
		most = max(most, in.dropped)
	}
	return most
}

// endDelivery waits for one group of observers, and returns how many missed the deadline.
func (j *journal) endDelivery(builtIn bool, deadline time.Time) (late int) {
	var group []*observer
	j.mu.Lock()
	for i, o := range j.observers {
		if o.builtIn == builtIn {
			group, j.inboxes[i].closed = append(group, o), true
			o.nudge()
		}
	}
	j.mu.Unlock()

	for _, o := range group {
		if !latch.ClosedWithin(o.done, time.Until(deadline)) {
			late++
		}
	}
	for _, o := range group {
		o.expired.Fire(context.DeadlineExceeded)
	}
	return late
}
