package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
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
	// also returns when ctx ends, and has the limit of [PhaseWithdraw] for that. Release is
	// called only once Keep has returned.
	Keep(ctx context.Context) error
	// Release gives the lease up and frees what Acquire took. It is called after a loss too.
	// It has the limit of [PhaseWithdraw], even past the end of the grace period, and its failure
	// is only a warning.
	Release(ctx context.Context) error
}

// Lease adds a lease, which workers and jobs name in [WhileHolding] so that only one replica
// runs them. The app bids for it from when it is first ready until the shutdown begins, and
// again after a loss. A replica that does not hold it is ready and healthy. While Acquire
// fails, the app is degraded. A lease that [App.Once] needs is bid for as soon as the app has
// started. See also [ReadyWhileLeading].
//
// The lease is released as soon as the work under it has returned, including what that started
// with [Go], and never before. It is also given up if all the parts that need it have died, so
// that another replica can do their work.
func (a *App) Lease(name string, store Lease, opts ...PartOption) Part {
	p := a.newPart(name, kindLease, store != nil, opts)
	if p.readyWhileLeading && p.optional {
		p.refuse(errors.New("cannot be both Optional and ReadyWhileLeading"))
	}
	l := &lease{part: p, store: store, unwanted: latch.New(), outOfTime: latch.New(), nextTerm: make(chan struct{})}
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

	releasing atomic.Bool // The work has returned, and only Keep and Release are left to wait for.
	outOfTime latch.Latch // It fires when the shutdown can wait no longer for those two.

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
	isAlive := func(user *part) bool { return user.condition().failure == nil }
	if !l.part.readyWhileLeading && !slices.ContainsFunc(l.part.namedBy, isAlive) {
		l.unwanted.Fire(nil)
	}
}

// servesOnce reports whether a function of [App.Once] needs the lease. Such a function does not
// wait for health checks, which may need what it does.
func (l *lease) servesOnce() bool {
	return slices.ContainsFunc(l.part.namedBy, func(user *part) bool { return user.traits.mustFinish })
}

// needsFitness reports whether the lease may be held only while every required part is healthy.
func (l *lease) needsFitness() bool { return l.part.readyWhileLeading && !l.servesOnce() }

// live bids for the lease, term after term, until the shutdown begins.
func (l *lease) live(host *Host) {
	p, bidding := l.part, latch.Under(l.unwanted)
	defer bidding.Follow(p.health.stopping)()
	if !l.mayOutlastItsTurn() {
		defer l.outOfTime.Follow(host.cut)()
	}
	milestone := p.health.wasFit
	if l.servesOnce() {
		milestone = p.health.running
	}
	if !p.health.await(bidding, milestone) {
		return
	}
	p.journal.emit(Standby{Part: p.name})
	_, err := call.Retry(bidding, func() (bool, error) { return l.bid(host, bidding) }, func(s call.Setback) bool {
		switch {
		case call.Crashed(s.Err):
			return false
		case errors.Is(s.Err, ErrLeaseLost): // After a loss the process is a standby like any other.
			p.journal.emit(Standby{Part: p.name})
		default:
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
	if l.needsFitness() {
		p.health.awaitFitness(bidding, true)
	}
	isOver := func() bool { return bidding.Fired() || p.health.stopping.Fired() }
	if isOver() {
		return false, nil
	}
	if err := l.acquire(scope, bidding); err != nil {
		return false, err
	}
	if isOver() {
		l.letGo(scope, nil, bidding)
		return false, nil
	}

	began, keeper := time.Now(), l.keep(scope)
	t := l.beginTerm()
	lost := l.lead(t, scope, keeper)
	if !l.awaitIdle(t, scope) { // Keep goes on until the part closes.
		p.health.warn(p.name, warning.New("lease not released", fmt.Errorf("the lease was not released, because work under it was %w", ErrAbandoned)))
		return false, nil
	}
	progress = time.Since(began) >= goodRun
	if lost == nil {
		l.setLeading(false, nil)
	}
	l.letGo(scope, keeper, bidding)
	return progress, lost
}

// acquire calls Acquire, whose context ends with bidding only until it has returned.
func (l *lease) acquire(scope *Host, bidding latch.Latch) error {
	p := l.part
	detach := scope.life.Follow(bidding)
	acquiring := call.Start(scope.life, &p.mark, l.store.Acquire)
	if !latch.ClosedWithin(acquiring.Done(), probation) {
		p.setTrouble(nil) // It is waiting its turn, so the store can be reached again.
	}
	err := acquiring.Wait()
	detach()
	echoesStop := errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(bidding))
	switch {
	case err == nil:
		p.setTrouble(nil)
	case bidding.Fired() && !echoesStop && !call.Crashed(err):
		p.journal.remark(p.name, err)
	}
	return err
}

// A keeper is a call of Keep.
type keeper struct {
	*call.Call
	stop latch.Latch
	lost bool // It returned by itself, which has been reported as a loss.
}

func (l *lease) keep(scope *Host) *keeper {
	stop := latch.Under(scope.life)
	return &keeper{Call: call.Start(stop, &l.part.mark, l.store.Keep), stop: stop}
}

// beginTerm lets the work under the lease run.
func (l *lease) beginTerm() *term {
	t := newTerm()
	l.setLeading(true, nil)
	l.mu.Lock()
	next := l.nextTerm
	l.current, l.nextTerm = t, make(chan struct{})
	l.mu.Unlock()
	close(next)
	return t
}

// lead ends the term when the lease is lost or no longer needed, and returns the loss if there was one.
func (l *lease) lead(t *term, scope *Host, keeper *keeper) (lost error) {
	h, unfit := l.part.health, latch.New()
	if l.needsFitness() {
		watch := latch.Under(h.stopping)
		defer watch.Fire(nil)
		go func() {
			if h.awaitFitness(watch, false) {
				unfit.Fire(nil)
			}
		}()
	}
	select {
	case <-keeper.Done():
		keeper.lost, lost = true, ErrLeaseLost
		if err := keeper.Wait(); err != nil {
			lost = fmt.Errorf("%w: %w", ErrLeaseLost, err)
		}
	case <-unfit.Done():
		lost = fmt.Errorf("%w: given up, since a required part is unhealthy", ErrLeaseLost)
	case <-l.unwanted.Done():
		t.end(ErrLeaseLost)
		return nil
	case <-scope.draining.Done(): // The parts that need the lease have stopped, or been abandoned.
		t.end(ErrStopping)
		return nil
	}
	l.setLeading(false, lost) // This comes first, or the app would be ready for a moment as its work turned healthy.
	t.end(ErrLeaseLost)
	return lost
}

// awaitIdle reports whether the term's work returned before the lease had to stop. A goroutine
// cannot be killed, so the only way to end work that outlasts a loss is to stop the process.
func (l *lease) awaitIdle(t *term, scope *Host) bool {
	p, grace := l.part, max(l.part.limits.Grace, time.Second)
	patience, cancel := context.WithTimeout(scope.draining, grace)
	defer cancel()
	if !latch.ClosedBefore(t.idle.Done(), patience.Done()) && !scope.draining.Fired() {
		for _, user := range p.namedBy {
			if tasks := user.host.Load().tasks.List(); len(tasks) > 0 {
				err := fmt.Errorf("is still running %v after %q was lost, so another replica may be doing it too: %w", grace, p.name, ErrLeaseLost)
				p.health.abort(Failure{Part: user.name, Phase: p.health.now().phase, Err: err, Stack: p.journal.stacks.Of(&tasks[0].Mark)})
			}
		}
	}
	return latch.ClosedBefore(t.idle.Done(), scope.draining.Done())
}

func (l *lease) setLeading(leading bool, lost error) {
	l.part.health.update(l.part, func(c *condition) { c.leading = leading })
	l.part.journal.emit(LeaseChanged{Part: l.part.name, Leading: leading, Err: lost})
}

// currentTerm returns the term that is under way, or nil.
func (l *lease) currentTerm() *term {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil || l.current.over.Fired() {
		return nil
	}
	return l.current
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
