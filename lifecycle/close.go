package lifecycle

import (
	"context"
	"errors"
	"time"
)

// closeReserve is the time kept back for each closer that has yet to run.
const closeReserve = 500 * time.Millisecond

// closeParts runs the closers one at a time.
func (a *App) closeParts() {
	phase := a.beginPhase(PhaseClose)
	deadline := time.Now().Add(a.cfg.close)
	order := a.closeOrder()

	counted := make(map[*part]bool)
	for _, p := range order {
		if p.closer() != nil && (p.starting != nil || p.isOpened()) {
			counted[p] = true
		}
	}
	reserve := min(closeReserve, a.cfg.close/2/time.Duration(max(len(counted)-1, 1)))

	for _, p := range order {
		delete(counted, p)
		var opened bool
		p.update(func() {
			if p.orphaned = p.state == stateStarting; !p.orphaned {
				opened, p.state = p.opened, stateClosing
			}
		})
		if closer := p.closer(); opened && closer != nil {
			a.runCloser(p, closer, deadline.Add(-reserve*time.Duration(len(counted))))
		}
		p.release()
	}
	a.hold(PhaseClose)
	phase.end(Step{})
}

// closeOrder lists dependants before their dependencies, and otherwise keeps
// the order in which the parts were added.
func (a *App) closeOrder() []*part {
	order := make([]*part, 0, len(a.parts))
	placed := make(map[*part]bool, len(a.parts))
	var place func(*part)
	place = func(p *part) {
		if placed[p] {
			return
		}
		placed[p] = true
		for _, d := range p.dependants {
			place(d)
		}
		order = append(order, p)
	}
	for _, p := range a.parts {
		place(p)
	}
	return order
}

// closer returns what is left to do for a part that opened, or nil.
func (p *part) closer() func(context.Context) error {
	if p.server != nil && p.turn == nil {
		return p.halt
	}
	return p.close
}

// halt stops a server that came up too late for the drain.
func (p *part) halt(ctx context.Context) error {
	err := protect(ctx, p.server.StopAdmitting)
	p.draining.fire(ErrStopping)
	err = errors.Join(err, p.cutOutOfTurn(), p.server.Cut(ctx))
	if !p.link.Work.Wait(ctx) {
		return errors.Join(err, ErrAbandoned)
	}
	return err
}

func (a *App) runCloser(p *part, closer func(context.Context) error, deadline time.Time) {
	step := a.begin(PhaseClose, p.name)
	ctx, cancel := context.WithDeadline(context.WithoutCancel(p.life), deadline)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- step.protect(ctx, closer) }()
	select {
	case err := <-result:
		if err != nil {
			a.fail(Failure{Part: p.name, Phase: PhaseClose, Err: err, Fatal: true})
		}
		step.end(Step{Err: err})
	case <-ctx.Done():
		step.abandon(true)
	}
}

// release ends the part's contexts, unless it is still starting.
func (p *part) release() {
	p.update(func() {
		if p.state == stateStarting || p.orphaned {
			return
		}
		p.state = stateStopped
		p.draining.fire(ErrStopping)
		p.cut.fire(ErrStopping)
		p.life.fire(ErrStopping)
	})
}

// closeOrphan closes a part whose start returned after the run had passed it.
// The report may be final by now, so a failure goes straight to the reporter.
func (p *part) closeOrphan() {
	if closer := p.closer(); closer != nil && p.isOpened() {
		p.update(func() { p.state = stateClosing })
		ctx, cancel := context.WithTimeout(context.WithoutCancel(p.life), p.app.cfg.close)
		defer cancel()
		if err := protect(ctx, closer); err != nil {
			_ = protect(ctx, func(context.Context) error { // Nobody is left to hear of a panic.
				p.app.cfg.report(Failure{Part: p.name, Phase: PhaseClose, Err: err})
				return nil
			})
		}
	}
	p.update(func() { p.orphaned = false })
	p.release()
}
