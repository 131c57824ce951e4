package lifecycle

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/settings"
)

const (
	// stopLastLimit is how long a part that stops last is waited for: enough for
	// a probe or a scrape, but not for a profile.
	stopLastLimit = 100 * time.Millisecond
	// shortestTurn is how long a part has to show that it was idle, even if the grace
	// period is zero, skipped or used up. It comes out of the force limit.
	shortestTurn = 20 * time.Millisecond
	// Workers have the last quarter of the grace period, even if a request is stuck.
	workersShare = 4
)

// A budget divides the grace period and the force limit among the parts' turns. Only the
// coordinator's goroutine uses it, apart from the function that it gives to each turn.
type budget struct {
	plan       settings.Plan
	hold       time.Duration // After an upgrade, this much may come before the grace period.
	holdOver   latch.Latch
	hurried    context.Context
	graceOver  latch.Latch
	workersDue latch.Latch               // It fires when workers can wait no longer for the servers.
	graceEnd   atomic.Pointer[time.Time] // It is nil before the drain, and moves forward if the hold ends early.
	hurriedAt  time.Time

	// Once something has outlasted its time, the parts that still have to stop one after
	// another share what is left. Chain holds the longest line of them from each part down.
	chain     map[*part]int
	lastChain int
}

func newBudget(p settings.Plan, hold time.Duration, h *health) *budget {
	b := &budget{plan: p, hold: hold, holdOver: h.holdOver, hurried: h.hurried, graceOver: latch.New()}
	b.workersDue = latch.Under(b.graceOver)
	return b
}

func (b *budget) beginGrace() {
	latest := time.Now().Add(b.hold + b.plan.Grace)
	b.graceEnd.Store(&latest)
	release := b.graceOver.Follow(b.hurried)
	if b.plan.Grace == 0 {
		b.graceOver.Fire(nil)
	}
	go func() {
		defer release()
		latch.Sleep(b.holdOver, b.hold)
		b.holdOver.Fire(nil)
		if end := time.Now().Add(b.plan.Grace); b.hold > 0 && end.Before(latest) {
			b.graceEnd.Store(&end)
		}
		latch.Sleep(b.graceOver, time.Until(*b.graceEnd.Load())-b.plan.Grace/workersShare)
		b.workersDue.Fire(nil)
		latch.Sleep(b.graceOver, time.Until(*b.graceEnd.Load()))
		b.graceOver.Fire(nil)
	}()
}

// release ends the budget's timers, once every part has stopped.
func (b *budget) release() {
	b.graceOver.Fire(nil)
	b.holdOver.Fire(nil)
}

// left returns what remains of the grace period and of the force limit.
func (b *budget) left() (grace, force time.Duration) {
	end := b.graceEnd.Load()
	if end == nil {
		return b.plan.Grace, b.plan.Force
	}
	grace = time.Until(*end)
	if b.hurried.Err() != nil {
		if b.hurriedAt.IsZero() {
			b.hurriedAt = time.Now()
		}
		grace = min(grace, time.Until(b.hurriedAt))
	}
	return max(grace, 0), max(b.plan.Force+min(grace, 0), 0)
}

// spare returns how much of the grace period is unused.
func (b *budget) spare() time.Duration {
	grace, _ := b.left()
	return min(grace, b.plan.Grace) // What is left of the hold after an upgrade is not part of the longest shutdown.
}

// shareForce makes the unfinished parts share the force limit from now on.
func (b *budget) shareForce(parts []*part, unfinished map[*part]int) {
	if b.chain != nil {
		return
	}
	b.chain = make(map[*part]int, len(parts))
	for _, p := range parts {
		for _, dep := range p.outlivedBy() {
			if p.last || !dep.last {
				b.chain[p] = max(b.chain[p], b.chain[dep])
			}
		}
		if _, ok := unfinished[p]; ok && p.server != nil && p.opened.Load() && !p.condition().finished {
			b.chain[p]++
		}
		if p.last {
			b.lastChain = max(b.lastChain, b.chain[p])
		}
	}
}

// share returns how much of the force limit p may use, and still leave as much to each
// part after it. Parts that stop last need less.
func (b *budget) share(p *part) time.Duration {
	_, left := b.left()
	n := max(b.chain[p], 1)
	if !p.last {
		left -= time.Duration(b.lastChain) * min(stopLastLimit, left/time.Duration(n+b.lastChain))
	}
	return left / time.Duration(n)
}

// A turnLimit is how long one turn may take.
type turnLimit struct {
	least time.Duration
	grace context.Context  // If it is not nil, the turn also lasts until this ends.
	end   func() time.Time // It says when the turn is expected to end.
	cutBy time.Time        // This is the end of its share of the force limit, if it has one.
}

func (b *budget) limitFor(p *part, last bool) turnLimit {
	grace, force := b.left()
	l, now := turnLimit{least: min(shortestTurn, force/2)}, time.Now()
	if last {
		l.least = max(l.least, min(stopLastLimit, grace))
	}
	if b.chain != nil && grace == 0 {
		share := b.share(p)
		l.least, l.cutBy = share/4*3, now.Add(share)
		if last {
			l.least = min(l.least, stopLastLimit)
		}
	}
	earliest := now.Add(l.least)
	l.end = func() time.Time {
		if end := b.graceEnd.Load(); !last && grace > 0 && end != nil && end.After(earliest) {
			return *end
		}
		return earliest
	}
	if !last {
		l.grace = b.graceOver
	}
	return l
}

func (b *budget) cutBy(t *turn) time.Time {
	if !t.limit.cutBy.IsZero() {
		return t.limit.cutBy
	}
	return time.Now().Add(b.share(t.part))
}

// wait reports whether done was closed within the limit.
func (l turnLimit) wait(done <-chan struct{}) bool {
	return latch.ClosedWithin(done, l.least) || l.grace != nil && latch.ClosedBefore(done, l.grace.Done())
}

// patience is how much of the turn may go on waiting for other servers.
func (l turnLimit) patience() time.Duration { return time.Until(l.end()) / 2 }
