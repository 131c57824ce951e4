package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/work"
)

var errUnchecked = errors.New("not checked yet")

// Check adds a health check, as a part of its own. It runs in the background from
// when its dependencies are up until the run begins, so probes cost nothing: see
// [CheckTiming]. Runs never overlap, and one that hangs or
// panics has failed.
//
// The app is not ready until the check has passed, nor while it fails. If it is
// [Optional], its failure only makes the app degraded.
func (a *App) Check(name string, check func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindCheck, opts)
	p.need(check != nil)
	p.health = errUnchecked
	p.serve(newLoop(func(ctx context.Context) func() {
		return func() { p.keepChecking(ctx, check) }
	}))
	a.add(p)
	return p
}

func (p *part) keepChecking(ctx context.Context, check func(context.Context) error) {
	for stopping := p.app.stopping; !stopping.fired(); {
		p.checkOnce(ctx, check)
		select {
		case <-time.After(p.app.cfg.checkInterval):
		case <-stopping.Done():
		}
	}
}

// checkOnce returns when the check has, unless it is overdue and the app is
// stopping: a hung check must not use up the grace period.
func (p *part) checkOnce(ctx context.Context, check func(context.Context) error) {
	a := p.app
	ctx, cancel := context.WithTimeout(ctx, a.cfg.checkTimeout)
	defer cancel()
	defer context.AfterFunc(a.stopping, cancel)()
	overdue := time.After(a.cfg.checkTimeout)
	var result error
	marker, returned := new(work.Item), make(chan struct{})
	go func() {
		defer close(returned)
		result = protectItem(ctx, marker, check)
	}()

	setHealth := func(err error) {
		if !a.stopping.fired() {
			p.SetHealth(err)
		}
	}
	select {
	case <-returned:
		setHealth(result)
		return
	case <-overdue:
		setHealth(fmt.Errorf("no answer within %v: %w", a.cfg.checkTimeout, context.DeadlineExceeded))
	case <-p.cut.Done():
	}
	select {
	case <-returned:
		return
	case <-a.stopping.Done():
	}
	select {
	case <-returned:
	case <-time.After(min(lastChance, a.cfg.force/2)):
		a.fail(Failure{Part: p.name, Phase: PhaseDrain, Err: ErrAbandoned, Stack: a.stackOf(marker)})
	}
}
