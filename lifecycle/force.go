package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/work"
)

// maxListed is how much cut work is named for each part. The rest is counted.
const maxListed = 32

// A cut is the forced end of one part.
type cut struct {
	*part
	step   *step
	count  int
	items  []*work.Item // the oldest, up to maxListed
	listed []Work       // one for each of items
	err    error
}

// force cuts the parts that did not drain, and waits for their handlers.
func (a *App) force(d *drainer, deadline time.Time) {
	left := slices.DeleteFunc(slices.Clone(d.parts), func(p *part) bool {
		return p.turn == nil || p.turn.over && p.turn.err == nil
	})
	if len(left) == 0 {
		return
	}
	phase := a.beginPhase(PhaseForce)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()

	// List everything first: cutting a backend also ends its gateway's requests.
	cuts := make([]*cut, len(left))
	for i, p := range left {
		cuts[i] = a.listWork(p)
	}
	ended := make(chan *cut, len(cuts))
	for _, c := range cuts {
		c.cut.fire(ErrCut)
		go c.run(ctx, ended)
	}
	stuck := slices.Clone(cuts)
	finished := make(map[*cut]bool, len(cuts))
	for len(finished) < len(cuts) && (ctx.Err() == nil || len(ended) > 0) {
		select {
		case c := <-ended:
			finished[c] = true
			c.end()
		case <-ctx.Done():
		}
	}
	a.abandon(slices.DeleteFunc(stuck, func(c *cut) bool { return finished[c] }))

	var totals Step
	for _, c := range cuts {
		totals.Cut += c.count
	}
	a.hold(PhaseForce)
	phase.end(totals)
}

// seal closes the part to new work and lists what it still has.
func (p *part) seal() *cut {
	c, set := &cut{part: p}, p.link.Work
	items := set.Seal()
	if unfinished := p.link.Server().Unfinished; unfinished != nil {
		items = append(items, unfinished()...)
	}
	ages := make(map[*work.Item]time.Duration, len(items))
	for _, it := range items {
		ages[it] = set.Age(it)
	}
	slices.SortFunc(items, func(x, y *work.Item) int { return cmp.Compare(ages[y], ages[x]) })
	c.count, c.items = len(items), items[:min(len(items), maxListed)]
	for _, it := range c.items {
		method, path := it.Label()
		c.listed = append(c.listed, Work{Part: p.name, Method: method, Path: path, Age: ages[it]})
	}
	if c.count > 0 {
		c.err = fmt.Errorf("%d in flight: %w", c.count, ErrCut)
	}
	return c
}

// cutOutOfTurn names and cancels the work of a part that gets no drain.
func (p *part) cutOutOfTurn() error {
	c := p.seal()
	c.record()
	p.cut.fire(ErrCut)
	return c.err
}

// listWork begins the part's force step, and reports what it is about to cut.
func (a *App) listWork(p *part) *cut {
	c := p.seal()
	c.step = a.beginUnless(p.kind == kindCheck, PhaseForce, p.name)
	switch {
	case c.err != nil:
	case p.kind == kindServer && p.link.Server().Unfinished == nil && !p.turn.over:
		c.err = fmt.Errorf("still draining: %w", ErrCut) // It does not say what it holds.
	default:
		return c
	}
	a.fail(Failure{Part: p.name, Phase: PhaseForce, Err: c.err, Fatal: !p.last})
	a.mu.Lock()
	defer a.mu.Unlock()
	a.record.forced = a.record.forced || !p.last
	return c
}

func (c *cut) run(ctx context.Context, ended chan<- *cut) {
	if err := c.step.protect(c.link.Attach(ctx), c.server.Cut); err != nil && ctx.Err() == nil {
		c.app.fail(Failure{Part: c.name, Phase: PhaseForce, Err: err, Fatal: true})
	}
	select {
	case <-c.turn.done:
		if c.link.Work.Wait(ctx) && ctx.Err() == nil {
			ended <- c
		}
	case <-ctx.Done():
	}
}

func (c *cut) record() {
	a := c.app
	a.mu.Lock()
	defer a.mu.Unlock()
	a.record.cut = append(a.record.cut, c.listed...)
	a.record.unlisted += c.count - len(c.listed)
	for _, w := range c.listed {
		a.emit(w)
	}
}

func (c *cut) end() {
	c.record()
	if c.last {
		c.err = nil // Expected there, so its span shows no error.
	}
	c.step.end(Step{Err: c.err, Cut: c.count})
}

// abandon says where the parts that outlasted the force limit are stuck.
func (a *App) abandon(stuck []*cut) {
	var wanted []*work.Item
	running := make(map[*cut][]*work.Item, len(stuck))
	for _, c := range stuck {
		running[c] = c.link.Work.Seal()
		c.preferRunning(running[c])
		wanted = append(append(wanted, c.items...), &c.step.marker, &c.turn.step.marker)
	}
	stacks := work.Stacks(wanted...)
	for _, c := range stuck {
		if a.cfg.force == 0 && c.count == 0 && c.link.Server().Unfinished != nil {
			c.end() // It had no work, and no time to say so.
			continue
		}
		f := Failure{Part: c.name, Phase: PhaseForce, Fatal: !c.last && c.kind != kindCheck}
		if n := len(running[c]); n > 0 {
			f.Err = fmt.Errorf("%d still running: %w", n, ErrAbandoned)
		} else {
			f.Err = fmt.Errorf("did not stop: %w", ErrAbandoned)
			f.Stack = cmp.Or(stacks[&c.turn.step.marker], stacks[&c.step.marker])
		}
		for i, it := range c.items {
			if c.listed[i].Abandoned {
				c.listed[i].Stack = stacks[it]
			}
		}
		a.fail(f)
		c.err = errors.Join(c.err, f.Err)
		c.end()
	}
}

// preferRunning marks the work that is still running, and lets it take the
// places of work that has ended: a handler that outlives its pool must be named.
func (c *cut) preferRunning(running []*work.Item) {
	unlisted := make(map[*work.Item]bool, len(running))
	for _, it := range running {
		unlisted[it] = true
	}
	for i, it := range c.items {
		c.listed[i].Abandoned = unlisted[it]
		delete(unlisted, it)
	}
	place := len(c.items) - 1
	for it := range unlisted {
		for place >= 0 && c.listed[place].Abandoned {
			place--
		}
		if place < 0 {
			return
		}
		method, path := it.Label()
		age := c.link.Work.Age(it) - time.Since(c.step.start)
		c.items[place], c.listed[place] = it, Work{Part: c.name, Method: method, Path: path, Age: age, Abandoned: true}
	}
}
