package lifecycle

import (
	"context"
	"time"
)

// A step is a [Step] that has begun.
type step struct {
	StepBegan
	journal *journal
	marker  Task // for finding the stack of the step's function

	failuresBefore int
	ended          bool // guarded by journal.mu
}

// begin fills in the name and time of e, and announces it.
func (j *journal) begin(e StepBegan) *step {
	e.Name, e.Start = stepName(e.Phase, e.Part), time.Now()
	s := &step{StepBegan: e, journal: j}
	j.mu.Lock()
	defer j.mu.Unlock()
	if e.Phase != PhaseShutdown { // A failure that began the run is the root's too.
		s.failuresBefore = len(j.record.Failures)
	}
	j.queue(e)
	return s
}

// begin begins the part's share of a phase. The stop of a check or a reload hook has
// nothing to tell, and leaves no record.
func (p *part) begin(phase Phase) *step {
	e := StepBegan{Phase: phase, Part: p.name}
	if (p.kind == kindCheck || p.kind == kindReload) && (phase == PhaseDrain || phase == PhaseForce) {
		return &step{StepBegan: e, journal: p.app.journal, ended: true}
	}
	return p.app.journal.begin(e)
}

// end records the step, unless it has ended, with the outcome in result. A whole
// phase takes its error from the fatal failures during it.
func (s *step) end(result Step) {
	result.Name, result.Phase, result.Part, result.Start, result.End = s.Name, s.Phase, s.Part, s.Start, time.Now()
	j := s.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	if s.ended {
		return
	}
	s.ended = true
	if !s.Phase.recurs() { // Those could grow the report without end.
		if s.Part == "" {
			result.Err = joinFatal(j.record.Failures[s.failuresBefore:])
		}
		j.record.Steps = append(j.record.Steps, result)
	}
	j.queue(result)
}

// abandon ends a step whose function has not returned.
func (s *step) abandon(fatal bool) {
	s.journal.fail(Failure{Part: s.Part, Phase: s.Phase, Err: ErrAbandoned, Fatal: fatal, Stack: s.stack()})
	s.end(Step{Err: ErrAbandoned})
}

func (s *step) stack() string { return s.journal.stacks.of(&s.marker) }

func (s *step) spawn(ctx context.Context, f func(context.Context) error) *call {
	return spawn(ctx, &s.marker, f)
}

// callWithin ends the step with f's result, or abandons f when ctx ends.
func (s *step) callWithin(ctx context.Context, f func(context.Context) error, fatal bool) {
	c := s.spawn(ctx, f)
	select {
	case <-c.done:
		if c.err != nil {
			s.journal.fail(Failure{Part: s.Part, Phase: s.Phase, Err: c.err, Fatal: fatal})
		}
		s.end(Step{Err: c.err})
	case <-ctx.Done():
		s.abandon(fatal)
	}
}
