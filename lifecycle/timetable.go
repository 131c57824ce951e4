package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/warning"
)

const (
	// clockSlack is how far the clock can be behind a job's last run without repeating that run.
	// It covers a small correction, and the difference between two replicas' clocks.
	clockSlack = 5 * time.Minute
	// A run that begins within punctual of its time, beyond any jitter, counts as made at that time.
	punctual = time.Second
)

// A Schedule gives the times at which a job runs. Cron libraries provide these.
type Schedule interface {
	// Next returns the first time that is later than after, or the zero time if there is
	// none. After is in the local time zone. If Next panics or gives a time that is not later,
	// that is a warning, and it is asked again. If it is slow, the job waits for its answer.
	Next(after time.Time) time.Time
}

// A timetable is what a job knows of its earlier runs.
type timetable struct {
	last    time.Time // The next run is counted from this. If it is zero, a run is due at once.
	justRan bool      // No plan has been made since the last run.
	misled  time.Time // The schedule was last found to give a wrong answer to this.
	memory
}

// beginTerm starts the timetable afresh, unless a store carries it over.
func (j *job) beginTerm() {
	j.justRan, j.redo = false, redo{}
	switch p := j.part; {
	case p.store != nil:
	case j.schedule != nil:
		j.last = j.now()
	case p.skipFirst: // Every process finds the same time, however often it is restarted.
		j.last = j.now().Truncate(p.interval)
	default:
		j.last = time.Time{}
	}
}

// plan returns when the next run is due, or the zero time if there is none.
func (j *job) plan(ctx context.Context) (due time.Time, err error) {
	err = j.persist(ctx, func() (err error) {
		if j.part.store != nil {
			due, err = j.planFromMemory(ctx)
		} else {
			due, err = j.planAlone(ctx)
		}
		return err
	})
	return due, err
}

// planAlone plans for a job that has no store.
func (j *job) planAlone(ctx context.Context) (time.Time, error) {
	due, err := j.dueAfter(ctx, j.last)
	now, justRan := j.now(), j.justRan
	j.justRan = false
	if err != nil || due.IsZero() {
		return due, err
	}
	if j.schedule != nil && justRan && due.Before(now) {
		missed := fmt.Errorf("missed the run that was due at %s, since the one before it had not ended", due.Format(time.RFC3339))
		j.part.health.warn(j.part.name, warning.New("job missed a run", missed))
		j.last = now
		return j.dueAfter(ctx, now)
	}
	return due, nil
}

// dueAfter returns when the run after the one at last is due. That may be in the past.
func (j *job) dueAfter(ctx context.Context, last time.Time) (time.Time, error) {
	now := j.now()
	if j.schedule == nil {
		return nextInterval(last, now, j.part.interval), nil
	}
	last, now = last.Round(0), now.Round(0)
	if last.Sub(now) > clockSlack { // The clock has been set back.
		last = now
	}
	return j.askSchedule(ctx, last, now)
}

func nextInterval(last, now time.Time, interval time.Duration) time.Time {
	elapsed := now.Sub(last)
	switch {
	case last.IsZero():
		return now
	case -elapsed > max(clockSlack, interval): // The clock has been set back.
		return last.Add(elapsed.Truncate(interval))
	}
	return last.Add(max(interval, elapsed.Truncate(interval))) // Runs that were missed count as one.
}

// askSchedule returns the schedule's first time after last. A schedule that is wrong about one
// time would be wrong about it for ever, so it is then asked about later ones, up to now.
func (j *job) askSchedule(ctx context.Context, last, now time.Time) (time.Time, error) {
	for after, step := last, time.Second; ; step *= 2 {
		due, err := j.callSchedule(ctx, after)
		if err != nil || due.IsZero() || due.After(after) {
			return due, err
		}
		wrong := fmt.Errorf("its schedule gave %v, which is not after %v", due, after)
		if !last.Equal(j.misled) {
			j.misled = last
			j.part.health.warn(j.part.name, warning.New("job's schedule is wrong", wrong))
		}
		if !after.Before(now) {
			return time.Time{}, wrong
		}
		after = after.Add(min(step, now.Sub(after)))
	}
}

func (j *job) callSchedule(ctx context.Context, after time.Time) (time.Time, error) {
	var due time.Time
	err := j.consult(ctx, "Schedule", askLimit, func(context.Context) error {
		// A store may give any zone, and many schedules read their hours in that of their argument.
		due = j.schedule.Next(after.Local())
		return nil
	})
	if err != nil {
		return time.Time{}, err
	}
	return due.Round(0), nil
}

// noteRun moves the timetable on after a run. Due is zero for a run that was only asked for.
func (j *job) noteRun(ctx context.Context, due, began time.Time, result error) {
	p := j.part
	j.justRan = true
	switch {
	case p.store != nil:
		at := began
		// Counting from the time that it was due keeps an interval from drifting.
		if j.schedule == nil && !due.IsZero() && began.Sub(due) < min(p.jitter+punctual, p.interval) {
			at = due
		}
		j.remember(ctx, at.Round(0), !due.IsZero(), result)
	case j.schedule != nil:
		j.last = began
	case !due.IsZero():
		j.last = due
	}
}
