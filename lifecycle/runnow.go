package lifecycle

import (
	"context"
	"errors"
	"fmt"
)

// ErrStandby says that this process does not hold the lease that was needed.
var ErrStandby = errors.New("on standby")

// RunNow runs a job from [App.Every] or [App.OnSchedule] ahead of its time, and returns the run's
// error. It is for a handler, such as one on an admin port.
//
// The run follows the same rules as any other. It waits for a run in progress, and the calls that
// wait together share one run. It has the job's context, so if ctx ends, RunNow returns and a run
// that has begun goes on. Under [Remember], a success is recorded as the last run.
//
// RunNow makes no run, and returns [ErrStandby], if this process does not hold the job's lease. It
// returns [ErrStopping] once the shutdown has begun, and the store's error while that is failing.
func (a *App) RunNow(ctx context.Context, job Part) error {
	j := jobOf(job)
	if j == nil || j.part.app != a {
		return errors.New("lifecycle: RunNow needs a part that this app's Every or OnSchedule returned")
	}
	p := j.part
	if host := HostOf(ctx); host != nil && host.part == p {
		return fmt.Errorf("lifecycle: the job %q called RunNow, and would wait for itself", p.name)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if p.condition().failure != nil {
		return j.whyNotRunning()
	}
	var termOver <-chan struct{}
	if p.lease != nil {
		t := p.lease.currentTerm()
		if t == nil {
			return j.whyNotRunning()
		}
		termOver = t.over.Done()
	}

	result := make(chan error, 1)
	select {
	case j.requests <- result:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-termOver:
		return j.whyNotRunning()
	case <-p.health.stopping.Done():
		return j.whyNotRunning()
	case <-j.done:
		return j.whyNotRunning()
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// jobOf returns nil if p is not a job.
func jobOf(p Part) *job {
	if p == nil || p.node() == nil {
		return nil
	}
	j, _ := p.node().server.(*job)
	return j
}

func (j *job) whyNotRunning() error {
	switch now := j.part.condition(); {
	case j.part.health.stopping.Fired():
		return ErrStopping
	case now.failure != nil:
		return fmt.Errorf("the job %q has died: %w", j.part.name, now.failure)
	case now.finished:
		return fmt.Errorf("the job %q has finished", j.part.name)
	}
	return ErrStandby
}

// takeRequests returns the channels of the calls of RunNow that are waiting.
func (j *job) takeRequests() (waiting []chan<- error) {
	for {
		select {
		case result := <-j.requests:
			waiting = append(waiting, result)
		default:
			return waiting
		}
	}
}
