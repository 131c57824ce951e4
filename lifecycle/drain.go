package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// admissionLimit is how long one slow StopAdmitting holds back the others.
	admissionLimit = 250 * time.Millisecond
	// lastAllowance is how long parts that stop last are waited for: enough for
	// a probe or a scrape, but not for a profile.
	lastAllowance = 100 * time.Millisecond
	// lastChance is how long a part that was only just told to stop has to show
	// that it was idle, before it counts as cut.
	lastChance = 20 * time.Millisecond
)

// A drainer decides whose turn it is. A part's turn comes when all that depend
// on it, however remotely, have finished. Only the app's goroutine uses it.
type drainer struct {
	*App
	serversMayStop bool

	blockers  map[*part]int // unfinished parts, and how many dependants they wait for
	early     map[*part]bool
	due       []*part // unblocked, but perhaps held by the phase or by StopLast
	dueLast   []*part
	dueServer []*part
	returned  chan *part
	latest    time.Time        // when a part was last told to stop
	lastOver  <-chan time.Time // fires lastAllowance after the last parts' turn began
}

// A turn is one part's drain.
type turn struct {
	step           *step
	finishedBefore int
	done           chan struct{}
	err            error // valid once done
	over           bool  // the drainer has seen it return
}

func newDrainer(a *App) *drainer {
	d := &drainer{
		App:      a,
		blockers: make(map[*part]int, len(a.parts)),
		early:    make(map[*part]bool),
		returned: make(chan *part, len(a.parts)),
	}
	for _, p := range a.parts {
		d.blockers[p] = 0
		for _, dep := range p.outlivedBy() {
			d.blockers[dep]++
		}
		if !p.last && (p.server != nil || p.starting != nil) {
			d.early[p] = true
		}
		if p.starting != nil {
			d.latest = time.Now() // It has only just been cancelled.
		}
	}
	unblocked := slices.DeleteFunc(slices.Clone(a.parts), func(p *part) bool { return d.blockers[p] > 0 })
	for _, p := range unblocked {
		d.consider(p)
	}
	return d
}

// outlivedBy lists the parts whose turn waits for p. A check holds nothing back.
func (p *part) outlivedBy() []*part {
	if p.kind == kindCheck {
		return nil
	}
	return p.deps
}

func (p *part) isOpened() bool {
	p.app.mu.Lock()
	defer p.app.mu.Unlock()
	return p.opened
}

// consider queues a part that no dependant holds back.
func (d *drainer) consider(p *part) {
	switch {
	case p.starting != nil || p.turn != nil: // It comes back when it has returned.
	case p.server == nil || !p.isOpened():
		d.finish(p)
	case p.last:
		d.dueLast = append(d.dueLast, p)
	case p.kind == kindServer:
		d.dueServer = append(d.dueServer, p)
	default:
		d.due = append(d.due, p)
	}
}

func (d *drainer) finish(p *part) {
	delete(d.blockers, p)
	delete(d.early, p)
	for _, dep := range p.outlivedBy() {
		if n, unfinished := d.blockers[dep]; unfinished {
			if d.blockers[dep] = n - 1; n == 1 {
				d.consider(dep)
			}
		}
	}
}

// advance hands out turns until every part has finished or ctx ends.
func (d *drainer) advance(ctx context.Context) {
	for {
		d.takeTurns(ctx, d.nextBatch())
		if len(d.blockers) == 0 {
			return
		}
		select {
		case p := <-d.settled:
			if p.starting = nil; d.blockers[p] == 0 {
				d.consider(p)
			}
		case p := <-d.returned:
			d.endTurn(p)
		case <-d.lastOver:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (d *drainer) nextBatch() []*part {
	batch := d.due
	d.due = nil
	if !d.serversMayStop {
		return batch
	}
	batch, d.dueServer = append(batch, d.dueServer...), nil
	if len(d.early) == 0 && len(d.dueLast) > 0 {
		batch, d.dueLast = append(batch, d.dueLast...), nil
		if d.lastOver == nil {
			d.lastOver = time.After(lastAllowance)
		}
	}
	return slices.DeleteFunc(batch, func(p *part) bool { return p.turn != nil })
}

// takeTurns closes admission on all of batch before any of it is waited for.
func (d *drainer) takeTurns(ctx context.Context, batch []*part) {
	if len(batch) > 0 {
		d.latest = time.Now()
		closed, allClosed := make(chan struct{}, len(batch)), make(chan struct{})
		defer close(allClosed)
		for _, p := range batch {
			d.beginTurn(p, closed, allClosed)
		}
		limit, cancel := context.WithTimeout(ctx, admissionLimit)
		defer cancel()
		for range batch {
			select {
			case <-closed:
			case <-limit.Done():
			}
		}
	}
	if d.serversMayStop {
		d.draining.fire(ErrStopping)
	}
	for _, p := range batch {
		p.draining.fire(ErrStopping)
	}
}

func (d *drainer) beginTurn(p *part, closed chan<- struct{}, allClosed <-chan struct{}) {
	t := &turn{step: d.beginUnless(p.kind == kindCheck, PhaseDrain, p.name), done: make(chan struct{})}
	_, t.finishedBefore = p.link.Work.Counts()
	p.turn = t
	p.update(func() { p.state = stateDraining })
	if p.kind != kindServer {
		p.draining.fire(ErrStopping) // It has no admission to close.
	}
	ctx := p.untilCut(p.life)
	call := func(method func(context.Context) error) error {
		err := t.step.protect(ctx, method)
		if err != nil && !p.causedByCut(err) {
			d.fail(Failure{Part: p.name, Phase: PhaseDrain, Err: err, Fatal: true})
		}
		return err
	}
	go func() {
		admitErr := call(p.server.StopAdmitting)
		closed <- struct{}{}
		<-allClosed
		t.err = errors.Join(admitErr, call(p.server.Drain))
		p.link.Work.Wait(p.cut)
		close(t.done)
		d.returned <- p
	}()
}

func (p *part) causedByCut(err error) bool {
	return p.cut.fired() && (errors.Is(err, context.Canceled) || errors.Is(err, ErrCut))
}

func (d *drainer) endTurn(p *part) {
	p.turn.over = true
	p.turn.step.end(Step{Err: p.turn.err, Drained: p.drained()})
	d.finish(p)
}

func (p *part) drained() int {
	_, finished := p.link.Work.Counts()
	return finished - p.turn.finishedBefore
}

// lastChance gives a turn to the parts that are still waiting for one, and
// waits until the newest turn is allowance old. Without it an idle part would
// count as cut whenever the grace period is zero, skipped or used up by a
// dependant.
func (d *drainer) lastChance(allowance time.Duration) {
	var waiting []*part
	for _, p := range d.parts {
		if p.server != nil && p.turn == nil && p.starting == nil && p.isOpened() {
			waiting = append(waiting, p)
		}
	}
	if len(waiting) > 0 {
		d.latest = time.Now()
	}
	d.due, d.dueServer, d.dueLast, d.lastOver = waiting, nil, nil, nil
	ctx, cancel := context.WithDeadline(context.Background(), d.latest.Add(allowance))
	defer cancel()
	d.advance(ctx)
	for len(d.returned) > 0 {
		d.endTurn(<-d.returned)
	}
}

// endTurns closes the record of the drain, naming the start steps that never
// returned, and sums it up.
func (d *drainer) endTurns() (totals Step) {
	var abandoned []*part
	for _, p := range d.parts {
		if p.turn != nil {
			totals.Drained += p.drained()
			p.turn.step.end(Step{Drained: p.drained()})
		} else if p.starting != nil && p.currentState() == stateStarting {
			abandoned = append(abandoned, p)
		}
	}
	for _, p := range abandoned {
		p.starting.abandon(!p.optional)
	}
	return totals
}
