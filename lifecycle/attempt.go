package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// newsOfAStart is how often one start may notify the starter: when it first goes on in
// the background, when it times out and when it returns.
const newsOfAStart = 3

// start brings the part up. It runs on a goroutine of its own, possibly until long after
// the run.
func (p *part) start(deadline time.Time, notify func()) {
	abort := latchUnder(p.app.health.stopping)
	defer abort.fire(nil)
	var err error
	if p.retries && p.optional {
		err = p.tryUntilUp(abort, sync.OnceFunc(notify))
	} else {
		judged := make(chan struct{})
		limit := time.AfterFunc(time.Until(deadline), func() {
			defer close(judged)
			if now := p.current(); now.state.starting() && !abort.fired() {
				err := p.timedOut(now.trouble)
				abort.fire(err)
				p.die(PhaseStartup, err)
				notify()
			}
		})
		err = p.tryUntilUp(abort, nil)
		if !limit.Stop() {
			<-judged // Or the part would look healthy between its last attempt and its death.
		}
	}
	p.finishStart(err, abort)
	notify()
}

func (p *part) timedOut(last error) error {
	if last == nil && p.reportsReady {
		return fmt.Errorf("did not start within %v, by calling lifecycle.Ready: %w", p.app.cfg.start, context.DeadlineExceeded)
	}
	if last == nil {
		return fmt.Errorf("did not start within %v: %w", p.app.cfg.start, context.DeadlineExceeded)
	}
	return fmt.Errorf("did not start within %v (%w); last error: %w", p.app.cfg.start, context.DeadlineExceeded, last)
}

// tryUntilUp makes attempts until one succeeds, one fails for good or abort fires. A
// part that tries in the background is given inBackground, to call when it is not up.
func (p *part) tryUntilUp(abort latch, inBackground func()) error {
	var pauses backoff
	for attempt := 1; ; attempt++ {
		err := p.attempt(abort, inBackground)
		if err == nil || !p.retries || isFinal(err) || isPanic(err) || abort.fired() || p.opened.Load() {
			return err
		}
		pause := pauses.next()
		p.move(stateRetrying, err)
		p.app.journal.emit(Retrying{Part: p.name, Err: err, Attempt: attempt, Pause: pause})
		if inBackground != nil {
			inBackground()
		}
		if !sleep(abort, pause) {
			return context.Canceled
		}
		p.host.Store(newHost(p.app.run.base, p))
	}
}

// attempt calls the part's open once, and leaves nothing running if that fails.
func (p *part) attempt(abort latch, inBackground func()) error {
	host := p.host.Load()
	release := context.AfterFunc(abort, func() {
		if p.app.health.stopping.fired() && !errors.Is(context.Cause(abort), context.DeadlineExceeded) {
			host.life.fire(ErrStopping)
		}
		host.life.fire(context.Cause(abort))
	})
	if inBackground != nil {
		limit := time.AfterFunc(p.app.cfg.start, func() {
			host.life.fire(p.timedOut(nil))
			p.move(stateRetrying, p.timedOut(nil))
			inBackground()
		})
		defer limit.Stop()
	}
	err := p.starting.spawn(host.life, p.open).wait()
	if release(); err == nil && inBackground != nil && host.life.fired() && !abort.fired() {
		host.Warn(errors.New("came up after the limit on its attempt, so the context that it was given has ended"))
	}
	if err != nil && !p.opened.Load() {
		if p.server != nil {
			host.cutLeftovers()
		}
		host.release()
	}
	return err
}

func (p *part) finishStart(err error, abort latch) {
	host, next := p.host.Load(), stateUp
	if err != nil {
		if next = stateStopped; p.opened.Load() {
			next = stateWaiting // It was serving already, and must still be stopped.
		}
	}
	switch {
	case err == nil:
	case !abort.fired():
		p.die(PhaseStartup, err)
	case errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(host.life)):
		err = nil
	default:
		// Drivers wrap a cancellation in errors of their own, so this must not
		// turn a plain stop into a failure.
		reason, _ := p.app.health.stopped()
		p.app.journal.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: err, Fatal: reason == reasonFailure && !p.optional})
	}
	from, _ := p.move(next, nil)
	p.starting.end(Step{Err: err, addr: host.Addr()})
	close(p.startIsOver)
	if from == stateAbandoned && p.opened.Load() {
		p.closeLate()
	}
}
