package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
)

const (
	// storeLimit is how long each call of a [JobStore] may take.
	storeLimit = 10 * time.Second
	// The pause before a failed run is tried again doubles from shortestRedo up to longestRedo.
	shortestRedo, longestRedo = time.Minute, time.Hour
	// sinceSuffix ends the name under which a store keeps the time that a job was first seen.
	sinceSuffix = ".since"
)

// A JobStore keeps the time of each job's last successful run, for [Remember]. Its contexts
// belong to the job, so [Handle.Get] works with them, and they end after 10 s. Different jobs
// may call it at the same time.
//
// A job that does not run at its very first start has a second entry, under its name followed
// by ".since". That holds the time of that start, so that its first run cannot be missed either.
type JobStore interface {
	// LastRun returns the time that was last set for the job, or the zero time if there was none.
	LastRun(ctx context.Context, job string) (time.Time, error)
	// SetLastRun records a time for the job.
	SetLastRun(ctx context.Context, job string, at time.Time) error
}

// Remember makes a job count from its last successful run in any process, which the store keeps
// under the job's name. A restart then neither adds a run nor loses one, and runs that were
// missed are made up by one run. Replicas also need [WhileHolding], since a store is no lock.
//
// A run that fails is tried again after a minute, and then after pauses that double up to an
// hour, or at its next regular time if that is sooner. A run that is cut or loses its lease does
// not count either, whatever it returns. The next process to take the job tries again at once.
//
// While the store fails, the app is degraded and no run begins. A run is recorded before its
// lease is released, and the drain waits for that. If it cannot be recorded, a warning says so,
// and another process may repeat it.
func Remember(store JobStore) PartOption {
	return partOption("Remember", store != nil, "a store", func(p *part) { p.store = store })
}

// A memory is the share of a timetable that only a job with a store has.
type memory struct {
	stored time.Time // The store last gave this.
	redo   redo
}

// A redo is a run that was due and has failed. Its zero value says that there is none.
type redo struct {
	Retrying
	at        time.Time // The run would have been recorded with this time.
	failedAt  time.Time // The pause counts from this time.
	announced bool      // The observers have heard when it will be tried again.
}

// planFromMemory plans for a job that has a store.
func (j *job) planFromMemory(ctx context.Context) (time.Time, error) {
	if _, err := j.recall(ctx); err != nil {
		return time.Time{}, err
	}
	if j.last.IsZero() && (j.schedule != nil || j.part.skipFirst) {
		if err := j.recallFirstStart(ctx); err != nil {
			return time.Time{}, err
		}
	}
	if j.redo.Err == nil {
		return j.dueAfter(ctx, j.last)
	}
	regular, err := j.dueAfter(ctx, j.redo.at)
	again := j.redo.failedAt.Add(j.redo.Pause)
	if err == nil && (regular.IsZero() || again.Before(regular)) {
		return again, nil
	}
	return regular, err
}

// recall reads the store, and reports whether it told of a run that this process did not know of.
// An older time is ignored, so a store that lags or rounds cannot make this process repeat a run.
func (j *job) recall(ctx context.Context) (news bool, err error) {
	p := j.part
	stored, err := j.read(ctx, p.name)
	if err != nil {
		return false, err
	}
	news = stored.After(j.last) && !stored.Equal(j.stored)
	j.stored = stored
	if !news {
		return false, nil
	}
	j.last, j.redo = stored, redo{}
	if stored.Sub(j.now()) > clockSlack {
		ahead := fmt.Errorf("its last run is recorded at %s, which is in the future: a clock is or was wrong", stored.Format(time.RFC3339))
		p.health.warn(p.name, warning.New("job's last run is in the future", ahead))
	}
	p.health.update(p, func(c *condition) {
		if stored.After(c.lastRun) {
			c.lastRun, c.lastRunErr = stored, nil
		}
	})
	return true, nil
}

// recallFirstStart makes a job that has never run count from when any process first had it.
func (j *job) recallFirstStart(ctx context.Context) error {
	name := j.part.name + sinceSuffix
	since, err := j.read(ctx, name)
	if err == nil && since.IsZero() {
		since = j.now().Round(0)
		err = j.write(ctx, name, since)
	}
	if err == nil {
		j.last = since
	}
	return err
}

// stillOwes reports whether a run that has fallen due should be made. It should not if another
// process has made it during the wait, or if the store cannot say.
func (j *job) stillOwes(ctx context.Context) bool {
	if j.part.store == nil {
		return true
	}
	news, err := j.recall(ctx)
	if err != nil && ctx.Err() == nil {
		j.part.noteSetback(call.Setback{Err: err, Attempt: 1, Pause: call.ShortestPause}, true)
		latch.Sleep(ctx, call.ShortestPause)
	}
	return err == nil && !news
}

// remember records a run that succeeded, and arranges for one that was due and failed to be tried again.
func (j *job) remember(ctx context.Context, at time.Time, wasDue bool, result error) {
	p := j.part
	switch {
	case result == nil:
		j.last, j.redo = at, redo{}
		if err := j.persist(ctx, func() error { return j.write(ctx, p.name, at) }); err != nil {
			unrecorded := fmt.Errorf("its run could not be recorded, so another process may repeat it: %w", err)
			p.health.warn(p.name, warning.New("job's run was not recorded", unrecorded))
		}
	case wasDue:
		pause := min(max(2*j.redo.Pause, shortestRedo), longestRedo)
		j.redo = redo{Retrying: Retrying{Part: p.name, Err: result, Attempt: j.redo.Attempt + 1, Pause: pause}, at: at, failedAt: j.now()}
	}
}

// announceRetry says when a run that has just failed will be tried again.
func (j *job) announceRetry(start time.Time) {
	if j.redo.Err == nil || j.redo.announced {
		return
	}
	j.redo.announced = true
	event := j.redo.Retrying
	event.Pause = max(start.Sub(j.now()), 0)
	j.part.journal.emit(event)
}

func (j *job) read(ctx context.Context, name string) (time.Time, error) {
	var at time.Time
	err := j.consult(ctx, "LastRun", storeLimit, func(ctx context.Context) (err error) {
		at, err = j.part.store.LastRun(ctx, name)
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	return at.Round(0), nil
}

func (j *job) write(ctx context.Context, name string, at time.Time) error {
	return j.consult(ctx, "SetLastRun", storeLimit, func(ctx context.Context) error { return j.part.store.SetLastRun(ctx, name, at) })
}
