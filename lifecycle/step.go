package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/lastcall/lastcall/internal/work"
)

const (
	// maxRunWarnings bounds what a long life, with a job that keeps failing, say,
	// adds to the report. The reporter still hears of each.
	maxRunWarnings = 100
	// maxStackDumps bounds how often abandoned steps stop the world.
	maxStackDumps = 8
)

// A record is the report in the making. It is guarded by App.mu.
type record struct {
	reason      string
	forced      bool
	failures    []Failure
	runWarnings int
	stackDumps  int
	cut         []Work
	unlisted    int
	steps       []Step
}

// fail records f and passes it on.
func (a *App) fail(f Failure) {
	if p, ok := errors.AsType[*panicError](f.Err); ok {
		f.Stack = p.stack
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	routine := !f.Fatal && f.Phase == PhaseRun
	if routine {
		a.record.runWarnings++
	}
	if !routine || a.record.runWarnings <= maxRunWarnings {
		a.record.failures = append(a.record.failures, f)
	}
	a.emit(f)
}

// A step is a [Step] that has begun.
type step struct {
	app    *App
	phase  Phase
	part   string
	start  time.Time
	marker work.Item

	failuresBefore int
	ended          bool // guarded by app.mu
}

func (a *App) beginPhase(phase Phase) *step {
	a.setPhase(phase)
	return a.begin(phase, "")
}

func (a *App) begin(phase Phase, part string) *step { return a.beginUnless(false, phase, part) }

// beginUnless returns a step that leaves no record if silent is set.
func (a *App) beginUnless(silent bool, phase Phase, part string) *step {
	s := &step{app: a, phase: phase, part: part, start: time.Now(), ended: silent}
	a.mu.Lock()
	defer a.mu.Unlock()
	if phase != PhaseShutdown { // A failure that began the run is the root's too.
		s.failuresBefore = len(a.record.failures)
	}
	if !silent {
		a.emit(StepBegan{Name: stepName(phase, part), Phase: phase, Part: part, Start: s.start})
	}
	return s
}

// end records the step, unless it has ended, with the outcome in result. A whole
// phase takes its error from the fatal failures during it.
func (s *step) end(result Step) {
	result.Phase, result.Part, result.Start, result.End = s.phase, s.part, s.start, time.Now()
	result.Name = stepName(s.phase, s.part)
	a := s.app
	a.mu.Lock()
	defer a.mu.Unlock()
	if s.ended {
		return
	}
	s.ended = true
	if s.part == "" {
		result.Err = joinFatal(a.record.failures[s.failuresBefore:])
	}
	a.record.steps = append(a.record.steps, result)
	a.emit(result)
}

// abandon ends a step whose function has not returned.
func (s *step) abandon(fatal bool) {
	s.app.fail(Failure{Part: s.part, Phase: s.phase, Err: ErrAbandoned, Fatal: fatal, Stack: s.app.stackOf(&s.marker)})
	s.end(Step{Err: ErrAbandoned})
}

// stackOf returns where it is stuck, or nothing after maxStackDumps calls.
func (a *App) stackOf(it *work.Item) string {
	a.mu.Lock()
	a.record.stackDumps++
	allowed := a.record.stackDumps <= maxStackDumps
	a.mu.Unlock()
	if !allowed {
		return ""
	}
	return work.Stacks(it)[it]
}

// protect is like the function protect, and lets abandon find f's stack.
func (s *step) protect(ctx context.Context, f func(context.Context) error) error {
	return protectItem(ctx, &s.marker, f)
}

func protect(ctx context.Context, f func(context.Context) error) error {
	return protectItem(ctx, new(work.Item), f)
}

// protectItem calls a user's function and turns a panic into an error. It uses a
// goroutine of its own because nothing can stop runtime.Goexit, which a test's
// Fatal calls, and the caller has bookkeeping to do.
func protectItem(ctx context.Context, it *work.Item, f func(context.Context) error) error {
	result := make(chan error)
	go func() {
		err := errors.New("called runtime.Goexit")
		defer func() {
			if value := recover(); value != nil {
				cause, ok := value.(error)
				if !ok {
					cause = fmt.Errorf("%v", value)
				}
				err = &panicError{cause, string(debug.Stack())}
			}
			result <- err
		}()
		it.Run(func() { err = f(ctx) })
		if err != nil { // A nil pointer in an error must panic here, not in the run.
			_, _ = errors.Is(err, ErrCut), err.Error()
		}
	}()
	return <-result
}

type panicError struct {
	cause error
	stack string
}

func (p *panicError) Error() string { return "panic: " + p.cause.Error() }
func (p *panicError) Unwrap() error { return p.cause }
