package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
)

// A turn is the one way to stop a part: it closes admission and drains until its limit,
// and if that was not enough it is cut until a deadline. The drain, a failed start and a
// start that returns too late differ only in those two times.
type turn struct {
	part  *part
	host  *Host
	limit turnLimit
	step  *step
	mark  call.Mark // The server's StopAdmitting and Drain run under this.

	finishedBefore, lostBefore int

	admissionClosed chan struct{}
	returned        chan struct{} // It is closed when the server's methods have returned, and its tasks have ended or been cut.
	err             error         // It is valid once returned is closed.
}

func (p *part) beginTurn(limit turnLimit) *turn {
	host := p.host.Load()
	t := &turn{
		part: p, host: host, limit: limit, step: p.begin(PhaseDrain),
		admissionClosed: make(chan struct{}), returned: make(chan struct{}),
	}
	host.enlist()
	_, t.finishedBefore = host.tasks.Counts()
	host.ledger.write(func(e *entries) { e.deadline = limit.end })
	p.move(stateDraining)
	if !p.traits.serves {
		host.beginDraining(0) // It has no admission to close.
	}
	go func() {
		defer close(t.returned)
		admitErr := t.call(p.server.StopAdmitting)
		close(t.admissionClosed)
		<-host.draining.Done()
		t.err = errors.Join(admitErr, t.call(p.server.Drain))
		if t.err == nil {
			host.tasks.Wait(host.cut)
		}
	}()
	return t
}

// streamPace returns the time over which the part's streams should end.
func (t *turn) streamPace() time.Duration {
	if p := t.part; p.traits.serves && !p.health.hurried.Fired() {
		return min(p.limits.StreamsOver, time.Until(t.limit.end())/10*9) // The last of them needs time to finish too.
	}
	return 0
}

func (t *turn) call(method func(context.Context) error) error {
	err := call.Start(t.host.cut.Splice(t.host.life), &t.mark, method).Wait()
	if err != nil && !t.host.causedByCut(err) {
		t.part.journal.fail(Failure{Part: t.part.name, Phase: PhaseDrain, Err: err, Fatal: true})
	}
	return err
}

// drain waits for the part, and reports whether it needs no cut.
func (t *turn) drain() (clean bool, counts Step) {
	if t.limit.wait(t.returned) {
		counts.Err, clean = t.err, t.err == nil
		if !clean {
			t.awaitTasks() // The tasks keep their time, though the server has failed.
		}
	}
	_, finished := t.host.tasks.Counts()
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
		t.host.tasks.Wait(ctx)
	}()
	rest := t.limit
	rest.least -= time.Since(t.step.Start)
	rest.wait(idle)
	cancel()
	<-idle
}

func (t *turn) newLosses() int {
	before := t.lostBefore
	t.lostBefore, _ = t.host.ledger.losses()
	return t.lostBefore - before
}

// conclude ends the turn, and reports the requests that the part has lost.
func (t *turn) conclude(phase Phase) {
	if lost, warning := t.host.ledger.losses(); lost > 0 {
		journal := t.part.journal
		journal.amend(func(r *Report) { r.Lost += lost })
		journal.fail(Failure{Part: t.part.name, Phase: phase, Err: warning})
	}
	t.part.move(stateDrained)
}

// listWork begins the part's force step, and reports what it is about to cut.
func (t *turn) listWork() *cut {
	p, c := t.part, t.host.seal()
	c.step = p.begin(PhaseForce)
	if c.err == nil && p.traits.serves && !c.vouched && !latch.IsClosed(t.returned) {
		c.err = fmt.Errorf("still draining: %w", ErrCut) // It does not say what it holds.
	}
	if c.err != nil {
		p.journal.fail(Failure{Part: p.name, Phase: PhaseForce, Err: c.err, Fatal: !p.last})
		p.journal.amend(func(r *Report) { r.Forced = r.Forced || !p.last })
	}
	return c
}

// cut cancels the part's work, and waits for it until the deadline.
func (t *turn) cut(c *cut, deadline time.Time) Step {
	p, host := t.part, t.host
	limit, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	host.cut.Fire(ErrCut)
	host.beginDraining(0)

	g := p.guard(PhaseForce, time.Until(deadline))
	g.mark, g.abandons, g.fatal, g.silent = &c.mark, true, true, true // The cut says below what is stuck.
	o := g.call(context.WithoutCancel(host.life), p.server.Cut)
	gaveUp := o.late && !call.Crashed(o.err) && errors.Is(o.err, context.DeadlineExceeded)
	if o.err != nil && !o.hung && !gaveUp {
		p.journal.fail(g.failure(o.err, ""))
	}
	// A server that gave up waiting for its tasks has stopped after all if those end in the time that is left.
	running, _ := host.tasks.Counts()
	ended := !o.hung && (!gaveUp || running > 0) && latch.ClosedBefore(t.returned, limit.Done()) && host.tasks.Wait(limit)
	// A server that vouches for having no work may just have had no time to say so.
	if !ended && (c.count > 0 || !c.vouched || p.limits.Force > 0) {
		c.abandon(t)
	}
	c.record(!p.last)

	counts := Step{Err: c.err, Cut: c.count, Lost: t.newLosses()}
	if p.last {
		counts.Err = nil // A cut is expected of a part that stops last, so its span shows no error.
	}
	t.conclude(PhaseForce)
	c.step.end(counts)
	return counts
}
