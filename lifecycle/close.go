package lifecycle

import (
	"context"
	"slices"
	"time"
)

// closeReserve is the time kept back for each closer that has yet to run.
const closeReserve = 500 * time.Millisecond

// closeParts runs the closers one at a time. Abandoned parts close by themselves.
func (r *run) closeParts(abandoned map[*part]bool) {
	phase := r.beginPhase(StepBegan{Phase: PhaseClose, Limit: r.plan.close})
	deadline := time.Now().Add(r.plan.close)
	order := slices.DeleteFunc(dependantsFirst(r.graph.parts...), func(p *part) bool { return abandoned[p] })

	closers := 0
	for _, p := range order {
		if p.hasCloser() {
			closers++
		}
	}
	reserve := min(closeReserve, r.plan.close/2/time.Duration(max(closers-1, 1)))
	for _, p := range order {
		p.closeWith(func() {
			closers--
			ctx, cancel := p.closeContext(deadline.Add(-reserve * time.Duration(closers)))
			defer cancel()
			p.begin(PhaseClose).callWithin(ctx, p.close, true)
		})
	}
	phase.end(Step{})
}

func (p *part) hasCloser() bool { return p.close != nil && p.opened.Load() }

func (p *part) closeContext(deadline time.Time) (context.Context, context.CancelFunc) {
	return context.WithDeadline(context.WithoutCancel(p.host.Load().life), deadline)
}

// closeWith takes the part to its last state, and calls runCloser if it has a closer.
func (p *part) closeWith(runCloser func()) {
	p.move(stateClosing, nil)
	if p.hasCloser() {
		runCloser()
	}
	p.move(stateStopped, nil)
	p.host.Load().release()
}

// closeLate stops and closes a part whose start returned after the run had given up on
// it. The report may be final by now, so a failure goes straight to the reporter.
func (p *part) closeLate() {
	deadline := time.Now().Add(p.app.cfg.close)
	if p.server != nil {
		t := p.beginTurn(turnLimit{end: time.Now()})
		closedWithin(t.admissionClosed, admissionLimit)
		t.step.end(Step{})
		t.cut(t.listWork(), deadline)
	}
	p.closeWith(func() {
		ctx, cancel := p.closeContext(deadline)
		defer cancel()
		if err := protect(ctx, p.close); err != nil {
			_ = p.app.run.log.reportLate(Failure{Part: p.name, Phase: PhaseClose, Err: err}).wait() // Nobody is left to hear of a panic.
		}
	})
}
