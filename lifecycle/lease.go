package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
)

// ErrLeaseLost is the [context.Cause] with which work under [WhileHolding] is cancelled when
// the lease is lost.
var ErrLeaseLost = errors.New("lease lost")

// A Lease is a right that only one process has at a time, such as a database's advisory lock.
// The app calls Acquire, Keep and Release in that order, and then may begin again. Their
// contexts belong to the lease's part, so [Handle.Get] works with them.
type Lease interface {
	// Acquire returns nil once this process holds the lease, however long that takes, or an
	// error when ctx ends. After any other error it is tried again, as under [Retry]. If it
	// returns nil, ctx stays live until Release has returned.
	Acquire(ctx context.Context) error
	// Keep renews or watches the lease, and returns as soon as that is lost or in doubt. It
	// also returns when ctx ends, which is just before Release is called.
	Keep(ctx context.Context) error
	// Release gives the lease up and frees what Acquire took. It is called after a loss too.
	// It has the limit of [PhaseWithdraw], and its failure is only a warning.
	Release(ctx context.Context) error
}

// Lease adds a lease, which workers and jobs name in [WhileHolding] so that only one replica
// runs them. The app bids for it from when it is first ready until the shutdown begins, and
// again after a loss. A replica that does not hold it is ready and healthy. While Acquire
// fails, the app is degraded.
//
// The lease is released as soon as the work under it has returned, including what that started
// with [Go], and never before. It is also given up if all the parts that need it have died, so
// that another replica can do their work.
func (a *App) Lease(name string, store Lease, opts ...PartOption) Part {
	p := a.newPart(name, kindLease, store != nil, opts)
	l := &lease{part: p, store: store, unwanted: latch.New(), nextTerm: make(chan struct{})}
	l.loop = newLoop(l.live)
	p.serve(l)
	replaceable(p, func(standIn Lease) { l.store = standIn })
	return a.add(p)
}

// A lease is the [Server] behind [App.Lease].
type lease struct {
	*loop
	part     *part
	store    Lease
	unwanted latch.Latch // It fires when every part that needs the lease has died.

	mu       sync.Mutex
	current  *term
	nextTerm chan struct{} // It is closed when another term begins.
}

// leaseOf returns nil if p is not a lease.
func leaseOf(p Part) *lease {
	if p == nil || p.node() == nil {
		return nil
	}
	l, _ := p.node().server.(*lease)
	return l
}

// noteDeath is called when a part that needs the lease has failed.
func (l *lease) noteDeath() {
	if !slices.ContainsFunc(l.part.namedBy, func(user *part) bool { return user.condition().failure == nil }) {
		l.unwanted.Fire(nil)
	}
}

// live bids for the lease, term after term, until the shutdown begins.
func (l *lease) live(host *Host) {
	p, bidding := l.part, latch.Under(l.unwanted)
	defer bidding.Follow(p.health.stopping)()
	if !p.health.await(bidding, p.health.wasReady) {
		return
	}
	p.journal.emit(Standby{Part: p.name})
	_, err := call.Retry(bidding, func() (bool, error) { return l.bid(host, bidding) }, func(s call.Setback) bool {
		if call.Crashed(s.Err) {
			return false
		}
		if errors.Is(s.Err, ErrLeaseLost) { // After a loss the process is a standby like any other.
			p.journal.emit(Standby{Part: p.name})
		} else {
			p.noteSetback(s, true)
		}
		return true
	})
	if err != nil && (!bidding.Fired() || call.Crashed(err)) {
		Fail(host.life, err)
	}
}

// bid acquires the lease and holds it for one term. It returns nil if no other should follow.
func (l *lease) bid(host *Host, bidding latch.Latch) (progress bool, err error) {
	p, scope := l.part, host.inner(host.life)
	defer scope.spend(ErrStopping)
	if p.health.stopping.Fired() {
		return false, nil
	}
	detach := scope.life.Follow(bidding)
	acquiring := call.Start(scope.life, &p.mark, l.store.Acquire)
	if !latch.ClosedWithin(acquiring.Done(), probation) {
		p.setTrouble(nil) // It is waiting its turn, so the store can be reached again.
	}
	err = acquiring.Wait()
	if detach(); err != nil {
		if bidding.Fired() && !call.Crashed(err) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.Cause(bidding)) {
			p.journal.remark(p.name, err)
		}
		return false, err
	}
	p.setTrouble(nil)
	if began := time.Now(); !bidding.Fired() && !p.health.stopping.Fired() {
		var idle bool
		if idle, err = l.lead(scope); !idle {
			host.warn(fmt.Errorf("the lease was not released, because work under it was %w", ErrAbandoned))
			return false, nil
		}
		progress = time.Since(began) >= goodRun
	}
	g := p.guard(p.health.now().phase, p.limits.Withdraw)
	g.label, g.mark, g.abandons = "Release", &p.mark, true
	if o := g.call(host.cut.Splice(scope.life), l.store.Release); o.hung && !p.health.stopping.Fired() {
		latch.ClosedBefore(o.Done(), bidding.Done()) // The next Acquire must not overlap it.
	} else if o.err != nil && !o.hung {
		p.journal.fail(g.failure(o.err, ""))
	}
	return progress, err
}

// lead lets the work run until the lease is lost or no longer needed. It reports whether all
// that work has returned, and the loss if there was one.
func (l *lease) lead(scope *Host) (idle bool, lost error) {
	p, t, keep := l.part, newTerm(), latch.Under(scope.life)
	keeping := call.Start(keep, &p.mark, l.store.Keep)
	l.setLeading(true, nil)
	l.mu.Lock()
	close(l.nextTerm)
	l.current, l.nextTerm = t, make(chan struct{})
	l.mu.Unlock()

	select {
	case <-keeping.Done():
		t.end(ErrLeaseLost)
		if lost = ErrLeaseLost; keeping.Wait() != nil {
			lost = fmt.Errorf("%w: %w", ErrLeaseLost, keeping.Wait())
		}
		l.setLeading(false, lost)
	case <-l.unwanted.Done():
		t.end(ErrLeaseLost)
	case <-scope.draining.Done(): // The parts that need the lease have stopped, or been abandoned.
		t.end(ErrStopping)
	}
	if !l.awaitIdle(t, scope) {
		return false, lost // Keep goes on until the part closes.
	}
	if keep.Fire(ErrStopping); lost == nil {
		if !keeping.Await(keep, longestLinger) {
			p.journal.fail(Failure{Part: p.name, Phase: p.health.now().phase, Err: fmt.Errorf("the method Keep: %w", ErrAbandoned), Stack: p.journal.stacks.Of(&p.mark)})
		} else if err := keeping.Wait(); call.Crashed(err) {
			scope.warn(err)
		} else if err != nil && !errors.Is(err, context.Canceled) {
			p.journal.remark(p.name, err)
		}
		l.setLeading(false, nil)
	}
	return true, lost
}

// awaitIdle reports whether the term's work returned before the lease had to stop.
func (l *lease) awaitIdle(t *term, scope *Host) bool {
	grace := max(l.part.limits.Grace, time.Second)
	patience, cancel := context.WithTimeout(scope.draining, grace)
	defer cancel()
	if !latch.ClosedBefore(t.idle.Done(), patience.Done()) && !scope.draining.Fired() {
		scope.warn(fmt.Errorf("work is still running %v after the lease was lost, so another replica may be doing it too", grace))
	}
	return latch.ClosedBefore(t.idle.Done(), scope.draining.Done())
}

func (l *lease) setLeading(leading bool, lost error) {
	l.part.health.update(l.part, func(c *condition) { c.leading = leading })
	l.part.journal.emit(LeaseChanged{Part: l.part.name, Leading: leading, Err: lost})
}

// awaitTerm returns the term that is under way or the next, or nil if ctx ends first.
func (l *lease) awaitTerm(ctx context.Context) *term {
	for ctx.Err() == nil {
		l.mu.Lock()
		t, next := l.current, l.nextTerm
		l.mu.Unlock()
		if t != nil && !t.over.Fired() {
			return t
		}
		latch.ClosedBefore(next, ctx.Done())
	}
	return nil
}

// terms yields a scope for each time that the part may do its work, until ctx ends. A part
// that needs no lease gets h itself, once.
func (h *Host) terms(ctx context.Context) iter.Seq[*Host] {
	return func(yield func(*Host) bool) {
		l := h.part.lease
		if l == nil {
			yield(h)
			return
		}
		for t := l.awaitTerm(ctx); t != nil; t = l.awaitTerm(ctx) {
			scope := h.inner(h.life)
			scope.term, scope.draining, scope.cut = t, latch.Under(h.draining), latch.Under(h.cut)
			context.AfterFunc(t.over, func() {
				for _, end := range []latch.Latch{scope.cut, scope.draining, scope.life} {
					end.Fire(context.Cause(t.over))
				}
			})
			if !yield(scope) {
				return
			}
		}
	}
}
