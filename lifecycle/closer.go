package lifecycle

import (
	"context"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
)

// closeReserve is the time kept back for each closer that has yet to run.
const closeReserve = 500 * time.Millisecond

// Defer adds the closer of something that is open already, in the place of a defer statement.
// It runs once the servers and workers have stopped, and in the order that a deferred call would:
// after the closers that are added later, and before those that were added earlier. It runs
// once, even if the app never starts.
func Defer[F Func](app *App, name string, f F, opts ...PartOption) Part {
	p := app.newCloser(name, plain(f), opts)
	p.deferred = true
	return app.add(p)
}

// OnClose is like [Defer], except that its closers run in the order in which they were added.
// With either, a part closes before those that it names in [After].
func (a *App) OnClose(name string, close func(context.Context) error, opts ...PartOption) Part {
	return a.add(a.newCloser(name, close, opts))
}

func (a *App) newCloser(name string, close call.Func, opts []PartOption) *part {
	p := a.newPart(name, kindResource, close != nil, opts)
	p.open, p.close = func(context.Context) error { return nil }, close
	p.onlyCloses = true
	p.opened.Store(true)
	replaceable(p, func(standIn call.Func) { p.close = standIn })
	return p
}

// closingOrder lists the parts in the order added, except that dependants come first, and that
// a deferred closer comes after all that was added later and before all that was added earlier.
func closingOrder(parts []*part) []*part {
	order, end := make([]*part, 0, len(parts)), len(parts)
	for i, p := range slices.Backward(parts) {
		if p.deferred {
			order = append(order, parts[i+1:end]...)
			order = append(order, p)
			end = i
		}
	}
	return dependantsFirst(edgeStop, append(order, parts[:end]...))
}

// close runs the closers one at a time. Parts whose start was abandoned close by themselves.
// Spare is the time that the drain has left unused.
func (c *coordinator) close(abandoned map[*part]bool, spare time.Duration) {
	if !c.plan.CloseGrows {
		spare = 0
	}
	defer c.beginPhase(StepBegan{Phase: PhaseClose, Limit: c.plan.Close + spare})(Step{})
	deadline := time.Now().Add(c.plan.Close)
	awaitReleases(c.graph.parts, c.plan.Close/2)
	order := slices.DeleteFunc(closingOrder(c.graph.parts), func(p *part) bool { return abandoned[p] })
	closers := 0
	for _, p := range order {
		if p.hasCloser() {
			closers++
		}
	}
	reserve := min(closeReserve, c.plan.Close/2/time.Duration(max(closers-1, 1)))
	for _, p := range order {
		if p.hasCloser() {
			closers--
		}
		reserved := reserve * time.Duration(closers)
		_ = p.closeBy(deadline.Add(-reserved), spare) // It has reported any failure.
		if c.health.hurried.Fired() && spare > 0 {
			// The spare time is gone, but the later closers keep their reserves.
			spare = 0
			deadline = deadline.Add(max(reserved-time.Until(deadline), 0))
		}
	}
}

func (p *part) hasCloser() bool { return p.close != nil && p.opened.Load() }

// closeBy takes the part to its last state, through its closer if it has one. The closer may
// go on for spare beyond the deadline, unless a second signal comes.
func (p *part) closeBy(deadline time.Time, spare time.Duration) error {
	host := p.host.Load()
	defer p.closed.Fire(nil)
	defer host.release()
	if p.condition().state == stateStopped {
		return nil // Its start has failed.
	}
	p.move(stateClosing)
	defer p.move(stateStopped)
	if !p.hasCloser() {
		return nil
	}

	ctx := latch.Under(context.WithoutCancel(host.life))
	defer ctx.Fire(nil)
	if spare > 0 {
		defer context.AfterFunc(p.health.hurried, func() {
			latch.Sleep(ctx, time.Until(deadline))
			ctx.Fire(context.DeadlineExceeded)
		})()
	}
	step, g := p.begin(PhaseClose), p.guard(PhaseClose, time.Until(deadline)+spare)
	g.within, g.abandons, g.fatal = ctx, true, true
	err := g.run(ctx, p.close)
	step.end(Step{Err: err})
	return err
}

// closeLate stops and closes a part whose start returned after the shutdown had given up on it.
func (c *coordinator) closeLate(p *part) {
	for _, user := range dependantsFirst(edgeStop, p.dependants(edgeStop)) {
		if user.opened.Load() { // It names p in StopBefore, and so has started without it.
			latch.ClosedBefore(user.closed.Done(), c.done)
		}
	}
	deadline := time.Now().Add(c.plan.Close)
	if p.server != nil {
		t := p.beginTurn(turnLimit{end: time.Now})
		latch.ClosedWithin(t.admissionClosed, admissionLimit)
		t.step.end(Step{})
		t.cut(t.listWork(), deadline)
	}
	// Once the report has gone out, a failure reaches nobody unless it goes straight to the reporter.
	if err := p.closeBy(deadline, 0); err != nil && c.health.now().phase == PhaseFlush {
		c.log.reportLate(Failure{Part: p.name, Phase: PhaseClose, Err: err})
	}
}
