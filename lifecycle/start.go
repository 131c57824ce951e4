package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
)

// newsOfAStart is how often one start may notify the starter: when it goes on in the
// background or times out, and when it returns.
const newsOfAStart = 2

// A starter decides when each part starts. Only the coordinator's goroutine uses it.
type starter struct {
	health    *health
	base      context.Context
	limit     time.Duration
	onStarted func()        // It is called when no part that readiness needs is still starting.
	closeLate func(p *part) // It is called for a part that comes up after the shutdown gave up on it.

	deadline  time.Time
	news      chan *part     // It carries the parts whose start has got somewhere.
	missing   map[*part]int  // It counts each part's dependencies that are not up yet.
	decided   map[*part]bool // The dependants of these parts have been launched or skipped.
	unsettled map[*part]bool // The startup phase waits for these parts.
	awaited   int            // It counts the unsettled parts that readiness waits for.
}

// gatesReadiness is true of an optional server too, since ready means that no port is about to be bound.
func (p *part) gatesReadiness() bool { return !p.optional || p.traits.serves }

// startsInBackground reports whether the part goes on trying to start with no limit, while the app serves.
func (p *part) startsInBackground() bool { return p.optional && (p.retries || p.forever) }

// startAll starts each part as soon as its dependencies are up. It returns when all have
// settled or the app is stopping. The shutdown waits for the starts that are still running then.
func (s *starter) startAll(parts []*part) {
	n := len(parts)
	s.deadline, s.news = time.Now().Add(s.limit), make(chan *part, newsOfAStart*n)
	s.missing, s.decided, s.unsettled = make(map[*part]int, n), make(map[*part]bool, n), setOf(parts)
	for _, p := range parts {
		s.missing[p] = len(p.dependencies(edgeStart))
		if p.gatesReadiness() {
			s.awaited++
		}
	}
	if s.awaited == 0 {
		s.onStarted()
	}
	for _, p := range parts {
		if s.missing[p] == 0 {
			s.launch(p)
		}
	}
	s.followUntil(func() bool { return len(s.unsettled) == 0 })
}

// followUntil acts on news until done returns true or the app is stopping.
func (s *starter) followUntil(done func() bool) {
	for !done() && !s.health.stopping.Fired() {
		select {
		case p := <-s.news:
			s.review(p)
		case <-s.health.stopping.Done():
		}
	}
}

func (s *starter) launch(p *part) {
	if s.health.stopping.Fired() {
		return
	}
	deadline := s.deadline
	if !s.unsettled[p] { // It has waited for a part that came up in the background.
		deadline = time.Now().Add(s.limit)
	}
	p.move(stateStarting)
	p.startStep = p.begin(PhaseStartup)
	go func() {
		notify := func() { s.news <- p }
		tooLate := p.start(s.base, deadline, notify)
		notify()
		if tooLate && p.opened.Load() {
			s.closeLate(p)
		}
	}()
}

// review starts the dependants that were waiting for p, skips them, or lets the
// startup phase end without them.
func (s *starter) review(p *part) {
	if s.decided[p] || s.health.stopping.Fired() {
		return
	}
	dependants := p.dependants(edgeStart)
	switch now := p.condition(); {
	case now.failure != nil && !p.optional:
		return // Its failure is about to stop the app.
	case now.failure != nil:
		s.decided[p] = true
		for _, d := range dependants {
			d.setFailure(fmt.Errorf("not started, because %q failed", p.name))
			s.review(d)
		}
	case now.state.usable():
		s.decided[p] = true
		for _, d := range dependants {
			s.missing[d]--
			if s.missing[d] == 0 {
				s.launch(d)
			}
		}
	default: // It goes on trying in the background.
		for _, d := range dependantsFirst(edgeStart, dependants) {
			s.settle(d)
		}
	}
	s.settle(p)
}

func (s *starter) settle(p *part) {
	if !s.unsettled[p] {
		return
	}
	delete(s.unsettled, p)
	if p.gatesReadiness() {
		s.awaited--
		if s.awaited == 0 {
			s.onStarted()
		}
	}
}

// start brings the part up, and reports whether the shutdown gave up on it meanwhile. It
// runs on a goroutine of its own, possibly until long after the shutdown.
func (p *part) start(base context.Context, deadline time.Time, notify func()) (tooLate bool) {
	abort := latch.New()
	defer context.AfterFunc(p.health.stopping, func() { abort.Fire(ErrStopping) })()

	stopWatching := p.watchStart(deadline, abort, notify)
	var attempts int
	var cancelled bool
	interrupted, err := call.Retry(abort, func() (progress bool, err error) {
		attempts++
		if attempts > 1 {
			p.host.Store(newHost(base, p))
		}
		cancelled, err = p.attempt(abort)
		return false, err
	}, func(s call.Setback) bool {
		again := p.mayRetry(s.Err)
		if again {
			p.noteSetback(s, p.startsInBackground())
		}
		return again
	})
	// The limit is judged before the start ends, or the part would look healthy between its
	// last attempt and its death.
	stopWatching()

	if interrupted {
		err = context.Canceled
	} else if err == nil && attempts > 1 {
		p.setTrouble(nil)
	}
	// A failure that came before the stop is no less one, unless another attempt would have followed.
	return p.finishStart(err, cancelled || abort.Fired() && p.mayRetry(err))
}

// watchStart kills the part at the deadline or, if it starts in the background, lets the starter
// go on without it from its first setback. The function that it returns waits for either to be done.
func (p *part) watchStart(deadline time.Time, abort latch.Latch, notify func()) (stop func()) {
	var callOff func() bool
	done := make(chan struct{})
	if p.startsInBackground() {
		callOff = context.AfterFunc(p.troubled, func() {
			defer close(done)
			notify()
		})
	} else {
		callOff = time.AfterFunc(max(time.Until(deadline), 1), func() {
			defer close(done)
			if !p.health.stopping.Fired() {
				err := p.timedOut(p.condition().trouble)
				abort.Fire(err)
				p.die(PhaseStartup, err)
				notify()
			}
		}).Stop
	}
	return func() {
		if !callOff() {
			<-done
		}
	}
}

func (p *part) mayRetry(err error) bool {
	return p.retries && !call.Crashed(err) && !call.IsFinal(err) && !p.opened.Load()
}

func (p *part) timedOut(last error) error {
	switch limit := p.limits.Start; {
	case last != nil:
		return fmt.Errorf("did not start within %v (%w); last error: %w", limit, context.DeadlineExceeded, last)
	case p.reportsReady && p.component:
		return fmt.Errorf("did not start within %v (if its start blocks, use lifecycle.Runner): %w", limit, context.DeadlineExceeded)
	case p.reportsReady:
		return fmt.Errorf("did not start within %v, by calling lifecycle.Ready: %w", limit, context.DeadlineExceeded)
	default:
		return fmt.Errorf("did not start within %v: %w", limit, context.DeadlineExceeded)
	}
}

// attempt calls the part's open once, and leaves nothing running if that fails. Cancelled says
// that the start had been called off by the time that open returned.
func (p *part) attempt(abort latch.Latch) (cancelled bool, err error) {
	host := p.host.Load()
	release := host.life.Follow(abort)
	if p.startsInBackground() && p.retries {
		err = p.attemptWithinLimit(host)
	} else {
		err = call.Start(host.life, &p.mark, p.open).Wait()
	}
	cancelled = abort.Fired() || p.health.stopping.Fired()
	release()
	if err != nil && !p.opened.Load() {
		host.spent.Store(true)
		host.cutLeftovers()
		host.release()
	}
	return cancelled, err
}

// attemptWithinLimit gives one of endless attempts the start limit to itself.
func (p *part) attemptWithinLimit(host *Host) error {
	g := p.guard(PhaseStartup, p.limits.Start)
	g.mark, g.cause, g.end = &p.mark, p.timedOut(nil), host.life.Fire
	o := g.call(host.life, p.open)
	if o.hung {
		p.setTrouble(g.cause)
		o.err = o.Wait()
	}
	if o.late && o.err == nil {
		host.warn(warning.New("context ignored", errors.New("came up after the limit on its attempt, so the context that it was given has ended")))
		p.setTrouble(nil)
	}
	return o.err
}

// finishStart gives the part the state that its start has earned. Aborted says that the start
// was cancelled, by its limit or by the shutdown.
func (p *part) finishStart(err error, aborted bool) (tooLate bool) {
	host, next := p.host.Load(), stateUp
	if err != nil {
		next = stateStopped
		if p.opened.Load() {
			next = stateWaiting // It was serving already, and must still be stopped.
		}
	}
	if now := p.condition(); now.trouble != nil && now.failure == nil && aborted && !p.health.now().started {
		p.journal.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: warning.New("never started", fmt.Errorf("never started; last error: %w", now.trouble))})
	}
	switch {
	case err == nil:
	case !aborted:
		p.die(PhaseStartup, err)
	case call.Crashed(err) || call.IsFinal(err) && !errors.Is(err, context.Canceled):
		p.journal.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: err, Fatal: !p.optional})
	case errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(host.life)):
		err = nil
	default:
		// Drivers wrap a cancellation in errors of their own, so this must not
		// turn a plain stop into a failure.
		p.journal.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: warning.New("start interrupted", err), Fatal: p.health.now().reason == reasonFailure && !p.optional})
	}
	tooLate = p.move(next) == stateAbandoned
	if !tooLate {
		p.startStep.end(Step{Err: err, addr: host.addr()})
	}
	close(p.startIsOver)
	return tooLate
}

// abandonStart gives up on a start that has not returned, and reports false if it just has.
func (p *part) abandonStart() (abandoned bool) {
	p.health.update(p, func(c *condition) {
		abandoned = c.state == stateStarting
		if abandoned {
			c.move(p, stateAbandoned)
		}
	})
	if abandoned {
		p.journal.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: ErrAbandoned, Fatal: !p.optional, Stack: p.journal.stacks.Of(&p.mark)})
		p.startStep.end(Step{Err: ErrAbandoned})
		p.host.Load().cut.Fire(ErrCut) // This ends what the start does under UntilCut, such as a migration.
	}
	return abandoned
}
