package lifecycle

import (
	"context"
	"time"
)

const (
	// stopLastLimit is how long a part that stops last is waited for: enough for
	// a probe or a scrape, but not for a profile.
	stopLastLimit = 100 * time.Millisecond
	// shortestTurn is how long a part has to show that it was idle, even if the grace
	// period is zero, skipped or used up. It comes out of the force limit.
	shortestTurn = 20 * time.Millisecond
)

// A budget divides the grace period and the force limit among the parts' turns.
type budget struct {
	plan      plan
	graceOver latch
	graceEnd  time.Time // zero before the drain
	hurried   context.Context

	// Once something has outlasted its time, the parts that still have to stop one after
	// another share what is left. chain is the longest line of them from each part down.
	chain     map[*part]int
	lastChain int
}

func newBudget(p plan) budget { return budget{plan: p, graceOver: newLatch()} }

func (b *budget) beginGrace(hurried context.Context) {
	b.graceEnd, b.hurried = time.Now().Add(b.plan.grace), hurried
	if b.plan.grace == 0 || hurried.Err() != nil {
		b.graceOver.fire(nil)
		return
	}
	grace, cancel := context.WithDeadline(hurried, b.graceEnd)
	context.AfterFunc(grace, func() { b.graceOver.fire(nil) })
	context.AfterFunc(b.graceOver, cancel)
}

// left returns what remains of the grace period and of the force limit.
func (b *budget) left() (grace, force time.Duration) {
	if b.graceEnd.IsZero() {
		return b.plan.grace, b.plan.force
	}
	if now := time.Now(); b.hurried.Err() != nil && b.graceEnd.After(now) {
		b.graceEnd = now
	}
	grace = time.Until(b.graceEnd)
	return max(grace, 0), max(b.plan.force+min(grace, 0), 0)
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
		if _, ok := unfinished[p]; ok && p.server != nil && p.opened.Load() && p.current().state != stateFinished {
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
	grace context.Context // if not nil, the turn also lasts until this ends
	end   time.Time       // when that is expected to be
	cutBy time.Time       // the end of its share, if it has one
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
	if l.end = now.Add(l.least); !last {
		l.grace, l.end = b.graceOver, now.Add(max(l.least, grace))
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
	return closedWithin(done, l.least) || l.grace != nil && closedBefore(done, l.grace.Done())
}

// patience is how much of the turn may go on waiting for other servers.
func (l turnLimit) patience() time.Duration { return time.Until(l.end) / 2 }
