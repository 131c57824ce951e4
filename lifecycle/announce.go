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

// Announce adds an entry in a registry such as Consul or etcd. Register is called once the
// app is first ready, and has the start limit. If it fails, the part has died, as with [Fail].
// Under [Retry] it is tried until it succeeds, and the app is ready but degraded meanwhile.
// See also [Reannounce].
//
// The context of a register that succeeded stays live, so that a heartbeat can use it. It ends
// before withdraw is called, or when a later register has succeeded.
//
// Withdraw is called when the shutdown begins, before the pre-stop delay and while the ports
// still serve. It is called only if register succeeded, here or in the process that this one
// replaced, and not if a successor has replaced this one. It has the limit of [PhaseWithdraw],
// and its failure is only a warning.
func (a *App) Announce(name string, register, withdraw func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindAnnouncement, register != nil && withdraw != nil, opts)
	entry := &announcement{part: p, handover: a.handover, register: register, withdraw: withdraw, tried: latch.New(), again: make(chan struct{}, 1)}
	entry.loop = newLoop(entry.live)
	p.serve(entry)
	replaceable(p, func(standIn call.Func) { entry.register, entry.withdraw = standIn, standIn })
	a.graph.change(func() { a.graph.announcements = append(a.graph.announcements, entry) })
	return a.add(p)
}

// An announcement is the [Server] behind [App.Announce].
type announcement struct {
	*loop
	part               *part
	handover           *handover
	register, withdraw call.Func

	tried latch.Latch   // It fires when the first attempt is over, and the app can go on.
	again chan struct{} // It holds a token if register should be called again.

	// current is the scope of the last register that succeeded. Only keepRegistered uses it
	// until that has returned.
	current *Host
}

func (a inside) Reannounce() {
	for _, entry := range a.graph.announcements {
		select {
		case entry.again <- struct{}{}:
		default:
		}
	}
}

// live is an announcement's whole life: it is registered until the shutdown begins, and then withdrawn.
func (a *announcement) live(host *Host) {
	p, renewing := a.part, newTerm()
	registering := call.Start(host.life, nil, func(context.Context) error { a.keepRegistered(host, renewing); return nil })
	<-p.health.stopping.Done()
	renewing.end(ErrStopping)

	<-a.handover.decided.Done()
	deadline := time.Now().Add(p.limits.Withdraw)
	owned := a.handover.ownsAnnouncements(p.health.now(), p.limits.Withdraw/2)
	limit, cancel := context.WithDeadline(host.cut, deadline)
	defer cancel()
	if !latch.ClosedBefore(registering.Done(), limit.Done()) {
		// Withdrawing now could be overtaken by the register that is still running.
		p.journal.fail(Failure{Part: p.name, Phase: PhaseWithdraw, Err: ErrAbandoned, Stack: p.journal.stacks.Of(&p.mark)})
		return
	}
	// A heartbeat that was started with Go can be waited for, so that none lands after the withdrawal.
	if !latch.ClosedWithin(renewing.idle.Done(), time.Until(deadline)/2) {
		host.warn(warning.New("heartbeat outlives its announcement", errors.New("work that register started is still running, and may list the instance again")))
	}
	if owned && (a.current != nil || a.handover.isSuccessor()) {
		step, g := p.begin(PhaseWithdraw), p.guard(PhaseWithdraw, time.Until(deadline))
		g.abandons, g.within = true, host.cut
		step.end(Step{Err: g.run(host.cut.Splice(host.life), a.withdraw)})
	}
}

// keepRegistered registers the entry, and does so again when that is due, until renewing ends.
func (a *announcement) keepRegistered(host *Host, renewing *term) {
	p := a.part
	milestone := p.health.wasReady
	if a.handover.isSuccessor() { // A successor is ready only once it has registered.
		milestone = p.health.prepared
	}
	if !p.health.await(renewing.over, milestone) {
		return
	}
	for !p.health.stopping.Fired() {
		_, err := call.Retry(renewing.over, func() (bool, error) { return false, a.registerOnce(host, renewing) }, func(s call.Setback) bool {
			again := a.mayRetry(s.Err) && !p.health.stopping.Fired()
			if again {
				p.noteSetback(s, true)
				a.tried.Fire(nil)
			}
			return again
		})
		switch {
		case err == nil:
			p.setTrouble(nil)
		case !p.health.stopping.Fired():
			Fail(host.life, err)
			return
		case call.Crashed(err):
			host.warn(warning.New("register panicked", err))
		case !errors.Is(err, context.Canceled):
			p.journal.remark(p.name, err)
		}
		if p.condition().failure != nil {
			return
		}
		a.tried.Fire(nil)
		var due <-chan time.Time
		if p.interval > 0 {
			due = time.After(p.interval)
		}
		select {
		case <-due:
		case <-a.again:
		case <-renewing.over.Done():
		}
	}
}

// mayRetry is true of any entry that has been registered, since the app is serving by then.
func (a *announcement) mayRetry(err error) bool {
	return (a.part.retries || a.current != nil) && !call.Crashed(err)
}

// registerOnce calls register in a scope of its own, which lasts if the call succeeds.
func (a *announcement) registerOnce(host *Host, renewing *term) error {
	p := a.part
	if p.health.stopping.Fired() {
		return context.Canceled
	}
	scope := host.inner(renewing.over)
	scope.term, scope.cut = renewing, latch.New()
	scope.cut.Follow(scope.life) // What register starts with Go ends with the scope.

	g := p.guard(p.health.now().phase, p.limits.Start)
	g.mark, g.end = &p.mark, scope.spend
	g.cause = fmt.Errorf("did not register within %v: %w", p.limits.Start, context.DeadlineExceeded)
	o := g.call(scope.life, a.register)
	if o.hung {
		if a.mayRetry(o.err) {
			p.setTrouble(g.cause)
			a.tried.Fire(nil)
		} else {
			Fail(host.life, g.cause)
		}
		o.err = o.Wait()
	}
	if o.err != nil {
		scope.spend(o.err)
		return o.err
	}
	if o.late {
		host.warn(warning.New("registered late", errors.New("registered after its limit, so the context that it was given has ended")))
	}
	if a.current != nil {
		a.current.spend(context.Canceled)
	}
	a.current = scope
	return nil
}
