package lifecycle

import (
	"context"
	"errors"

	"github.com/lastcall/lastcall/internal/work"
)

// UntilDrain returns a context that ends with ctx or, with the cause
// [ErrStopping], when the server that ctx came from begins to drain. It is for
// streams and long polls, which would otherwise use up the grace period.
//
// What it holds is released when ctx ends, as a request's context does. If ctx
// did not come from one of an app's parts, UntilDrain returns it as it is.
func UntilDrain(ctx context.Context) context.Context {
	p := partOf(ctx)
	if p == nil {
		return ctx
	}
	until := newLatch(ctx)
	if p.draining.fired() {
		until.fire(ErrStopping)
		return until.Context
	}
	forget := context.AfterFunc(p.draining, func() { until.fire(ErrStopping) })
	context.AfterFunc(until, func() { forget() })
	return until.Context
}

// UntilCut returns a context that has the values of ctx and ends only when the
// part that ctx came from is cut, with the cause [ErrCut], or closed. A worker
// uses it to finish the item in hand after it was told to stop.
//
// If ctx did not come from one of an app's parts, UntilCut returns it as it is.
func UntilCut(ctx context.Context) context.Context {
	if p := partOf(ctx); p != nil {
		return p.untilCut(ctx)
	}
	return ctx
}

func (p *part) untilCut(ctx context.Context) context.Context { return spliced{p.cut.Context, ctx} }

// spliced ends with one context and has the values of another. Unlike a derived
// context it needs no release, so it can be made for every item of a queue.
type spliced struct {
	context.Context
	values context.Context
}

func (c spliced) Value(key any) any {
	// The embedded context answers only the key by which package context finds
	// its cause.
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

// Go starts work that outlives the handler, worker or job that ctx came from.
// That part's drain waits for f, whose context is that of [UntilCut]. An error
// or panic from f is a warning. The name is for reports.
//
// Go returns [ErrStopping], and does not call f, once the part has drained or
// been cut. A handler can therefore count on it until its own context is cut.
func Go(ctx context.Context, name string, f func(context.Context) error) error {
	p := partOf(ctx)
	if p == nil || p.server == nil {
		return errors.New("lifecycle: Go needs the context of a handler, worker or job")
	}
	it := &work.Item{Method: "follow-up", Path: name}
	if !p.link.Work.Begin(it) {
		return ErrStopping
	}
	go func() {
		defer p.link.Work.End(it)
		p.warnOf(it, protectItem(p.untilCut(ctx), it, f))
	}()
	return nil
}

// Fail says that the part that ctx came from has died, as a [Server] does when
// it can no longer accept work. If the part is required, the run begins and the
// exit code is 1. Only a part's first failure counts. Fail does nothing if err
// is nil or ctx did not come from a part.
func Fail(ctx context.Context, err error) {
	if p := partOf(ctx); p != nil && err != nil {
		p.die(p.app.currentPhase(), err)
	}
}
