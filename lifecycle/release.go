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

// letGo ends Keep, if that was called, and then calls Release. No two calls of the store overlap.
func (l *lease) letGo(scope *Host, keeper *keeper, bidding latch.Latch) {
	p := l.part
	l.releasing.Store(true)
	defer l.releasing.Store(false)
	if keeper != nil && !l.stopKeeping(keeper, bidding) {
		return
	}
	g := p.guard(p.health.now().phase, p.limits.Withdraw)
	g.label, g.mark, g.abandons, g.within = "Release", &p.mark, true, l.outOfTime
	o := g.call(l.outOfTime.Splice(scope.life), l.store.Release)
	switch {
	case o.hung:
		latch.ClosedBefore(o.Done(), bidding.Done())
	case o.err != nil:
		p.journal.fail(g.failure(warning.New("lease not released", o.err), ""))
	}
}

// stopKeeping reports whether Keep returned within its limit or, failing that, before the shutdown began.
func (l *lease) stopKeeping(keeper *keeper, bidding latch.Latch) bool {
	p := l.part
	keeper.stop.Fire(ErrStopping)
	limit, cancel := context.WithTimeout(l.outOfTime, p.limits.Withdraw)
	defer cancel()
	if !keeper.Await(limit, longestLinger) {
		err := warning.New("lease not released", fmt.Errorf("the lease was not released, because Keep was %w", ErrAbandoned))
		p.journal.fail(Failure{Part: p.name, Phase: p.health.now().phase, Err: err, Stack: p.journal.stacks.Of(&p.mark)})
		if !latch.ClosedBefore(keeper.Done(), bidding.Done()) {
			return false
		}
	}
	switch err := keeper.Wait(); {
	case keeper.lost:
	case call.Crashed(err):
		p.health.warn(p.name, warning.New("lease's Keep panicked", err))
	case err != nil && !errors.Is(err, context.Canceled):
		p.journal.remark(p.name, err)
	}
	return true
}

// mayOutlastItsTurn reports whether a release may go on past the cut. It may unless a server or
// worker waits for the lease to stop, since those have no time to spare then.
func (l *lease) mayOutlastItsTurn() bool { return !l.part.holdsUpADrain(make(map[*part]bool)) }

// Cut leaves a release that is under way to [awaitReleases]. The work may have used nearly all
// of the grace period, and a lease that stays held leaves every replica on standby.
func (l *lease) Cut(ctx context.Context) error {
	err := l.loop.Cut(ctx)
	if l.releasing.Load() && l.mayOutlastItsTurn() {
		return nil
	}
	return err
}

// awaitReleases waits for the releases that have outlasted the drain, for limit at most. It comes
// before the closers, since a release may need a pool.
func awaitReleases(parts []*part, limit time.Duration) {
	deadline := time.Now().Add(limit)
	var leases []*lease
	for _, p := range parts {
		if l := leaseOf(p); l != nil && l.releasing.Load() {
			leases = append(leases, l)
		}
	}
	// A release that is out of time needs a moment to return, and then one to be reported.
	for _, l := range leases {
		latch.ClosedWithin(l.done, time.Until(deadline)-2*longestLinger)
	}
	for _, l := range leases {
		l.outOfTime.Fire(ErrCut)
	}
	for _, l := range leases {
		latch.ClosedWithin(l.done, time.Until(deadline))
	}
}
