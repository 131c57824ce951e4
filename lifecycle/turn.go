package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A turn is the one way to stop a part: it closes admission and drains until its limit,
// and if that was not enough it is cut until a deadline. The drain, a failed start and a
// start that returns too late differ only in those two times.
type turn struct {
	part  *part
	host  *Host
	limit turnLimit
	step  *step

	finishedBefore, lostBefore int

	admissionClosed chan struct{}
	returned        chan struct{} // the server's methods have, and its tasks or the cut
	err             error         // valid once returned
}

func (p *part) beginTurn(limit turnLimit) *turn {
	host := p.host.Load()
	t := &turn{
		part: p, host: host, limit: limit, step: p.begin(PhaseDrain),
		admissionClosed: make(chan struct{}), returned: make(chan struct{}),
	}
	_, t.finishedBefore = host.tasks.counts()
	host.mu.Lock()
	host.drainBy = limit.end
	host.mu.Unlock()
	p.move(stateDraining, nil)
	if p.kind != kindServer {
		host.beginDraining() // It has no admission to close.
	}
	go func() {
		defer close(t.returned)
		admitErr := t.call(p.server.StopAdmitting)
		close(t.admissionClosed)
		<-host.draining.Done()
		if t.err = errors.Join(admitErr, t.call(p.server.Drain)); t.err == nil {
			host.tasks.wait(host.cut)
		}
	}()
	return t
}

func (t *turn) call(method func(context.Context) error) error {
	err := t.step.spawn(t.host.untilCut(t.host.life), method).wait()
	if err != nil && !t.host.causedByCut(err) {
		t.part.app.journal.fail(Failure{Part: t.part.name, Phase: PhaseDrain, Err: err, Fatal: true})
	}
	return err
}

// drain waits for the part, and reports whether it needs no cut.
func (t *turn) drain() (clean bool, counts Step) {
	if t.limit.wait(t.returned) {
		if counts.Err = t.err; t.err == nil {
			clean = true
		} else {
			t.awaitTasks() // They keep their time, though the server has failed.
		}
	}
	_, finished := t.host.tasks.counts()
	counts.Drained = finished - t.finishedBefore
	counts.Lost = t.newLosses()
	if clean {
		t.conclude(PhaseDrain)
	}
	t.step.end(counts)
	return clean, counts
}

func (t *turn) awaitTasks() {
	ctx, cancel := context.WithCancel(context.Background())
	idle := make(chan struct{})
	go func() {
		defer close(idle)
		t.host.tasks.wait(ctx)
	}()
	rest := t.limit
	rest.least -= time.Since(t.step.Start)
	rest.wait(idle)
	cancel()
	<-idle
}

func (t *turn) newLosses() int {
	before := t.lostBefore
	t.lostBefore, _ = t.host.losses()
	return t.lostBefore - before
}

// conclude owns up to what the part lost.
func (t *turn) conclude(phase Phase) {
	if lost, warning := t.host.losses(); lost > 0 {
		journal := t.part.app.journal
		journal.amend(func(r *Report) { r.Lost += lost })
		journal.fail(Failure{Part: t.part.name, Phase: phase, Err: warning})
	}
	t.part.move(stateDrained, nil)
}

// listWork begins the part's force step, and reports what it is about to cut.
func (t *turn) listWork() *cut {
	p, c := t.part, t.host.seal()
	c.step = p.begin(PhaseForce)
	if c.err == nil && p.kind == kindServer && !c.vouched && !isClosed(t.returned) {
		c.err = fmt.Errorf("still draining: %w", ErrCut) // It does not say what it holds.
	}
	if c.err != nil {
		p.app.journal.fail(Failure{Part: p.name, Phase: PhaseForce, Err: c.err, Fatal: !p.last})
		p.app.journal.amend(func(r *Report) { r.Forced = r.Forced || !p.last })
	}
	return c
}

// cut cancels the part's work, and waits for it until the deadline.
func (t *turn) cut(c *cut, deadline time.Time) Step {
	p, host := t.part, t.host
	ctx, cancel := context.WithDeadline(context.WithoutCancel(host.life), deadline)
	defer cancel()
	host.cut.fire(ErrCut)
	host.beginDraining()

	cutting := c.step.spawn(ctx, p.server.Cut)
	ended := closedBefore(cutting.done, ctx.Done())
	if ended && cutting.err != nil && ctx.Err() == nil {
		p.app.journal.fail(Failure{Part: p.name, Phase: PhaseForce, Err: cutting.err, Fatal: true})
	}
	ended = ended && closedBefore(t.returned, ctx.Done()) && host.tasks.wait(ctx) && ctx.Err() == nil
	// A server that vouches for having no work may just have had no time to say so.
	if !ended && (c.count > 0 || !c.vouched || p.app.run.plan.force > 0) {
		c.abandon(t)
	}
	c.record()

	counts := Step{Err: c.err, Cut: c.count, Lost: t.newLosses()}
	if p.last {
		counts.Err = nil // Expected there, so its span shows no error.
	}
	t.conclude(PhaseForce)
	c.step.end(counts)
	return counts
}
