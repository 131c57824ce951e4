package lifecycle

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// Every adds a job that runs as soon as the app is first ready and then at each
// interval. Runs never overlap: one that overruns is followed at once by the
// next. No run begins after the shutdown has; one in progress is waited for with
// a live context, and cut with the rest. An error or panic is a warning, and the
// schedule goes on. See also [Jitter] and [Thresholds].
func (a *App) Every(name string, interval time.Duration, job func(context.Context) error, opts ...PartOption) Part {
	p := newPart(a, name, kindJob, opts)
	p.need(job != nil)
	if interval <= 0 {
		p.faults = append(p.faults, fmt.Errorf("has the interval %v: want one above zero", interval))
	}
	p.serve(newLoop(func(ctx context.Context, _ *Host) { p.schedule(ctx, interval, job) }))
	a.graph.add(p)
	return p
}

func (p *part) schedule(ctx context.Context, interval time.Duration, job func(context.Context) error) {
	stopping := p.app.health.stopping
	if !p.app.health.awaitReadiness() {
		return
	}
	due, results := time.Now(), streak{part: p}
	for !stopping.fired() && (p.jitter == 0 || sleep(stopping, rand.N(p.jitter))) {
		t := &Task{Method: "job"}
		ctx, err := beginTask(UntilCut(ctx), t)
		if err != nil {
			return
		}
		err = spawn(ctx, t, job).wait()
		t.warnOf(err)
		t.End()
		if p.failures > 0 {
			results.add(err)
		}
		due = due.Add(max(interval, time.Since(due).Truncate(interval))) // Runs that were missed count as one.
		sleep(stopping, time.Until(due))
	}
}
