// Package latch has contexts that are ended on purpose, and short ways to wait for them.
package latch

import (
	"context"
	"time"
)

// A Latch is a context together with the function that ends it.
type Latch struct {
	context.Context
	Fire context.CancelCauseFunc
}

// New returns a latch that has no values, and ends only when it is fired.
func New() Latch { return Under(context.Background()) }

// Under returns a latch that has the values of parent, and also ends with it.
func Under(parent context.Context) Latch {
	ctx, cancel := context.WithCancelCause(parent)
	return Latch{ctx, cancel}
}

// Fired reports whether the latch has ended.
func (l Latch) Fired() bool { return l.Err() != nil }

// Follow fires the latch when ctx ends, with the same cause, until release is called.
// If ctx has ended already, the latch has fired by the time that Follow returns.
func (l Latch) Follow(ctx context.Context) (release func() bool) {
	fire := func() { l.Fire(context.Cause(ctx)) }
	if ctx.Err() != nil {
		fire()
	}
	return context.AfterFunc(ctx, fire)
}

// Splice returns a context that ends with the latch and has the values of another context.
// Unlike a derived context it needs no release, so one can be made for every item of a queue.
func (l Latch) Splice(values context.Context) context.Context { return spliced{l.Context, values} }

type spliced struct {
	context.Context
	values context.Context
}

func (c spliced) Value(key any) any {
	// Package context finds a cause by a private key, for which a context returns itself.
	if self, ok := c.Context.Value(key).(context.Context); ok && self.Done() == c.Done() {
		return self
	}
	return c.values.Value(key)
}

// Layer returns a context that ends with ends, and has the values of front ahead of those of back.
func Layer(ends, front, back context.Context) context.Context { return layered{ends, front, back} }

type layered struct {
	context.Context
	front, back context.Context
}

func (c layered) Value(key any) any {
	if v := c.front.Value(key); v != nil {
		return v
	}
	return c.back.Value(key)
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool { return !ClosedWithin(ctx.Done(), d) }

// ClosedWithin reports whether done was closed within d.
func ClosedWithin(done <-chan struct{}, d time.Duration) bool {
	if d <= 0 {
		// Go's race detector can crash when goroutines of a synctest bubble wait for timers that are already due.
		return IsClosed(done)
	}
	return ClosedBefore(done, time.After(d))
}

// ClosedBefore reports whether done was closed by the time that limit was ready.
func ClosedBefore[T any](done <-chan struct{}, limit <-chan T) bool {
	select {
	case <-done:
		return true
	case <-limit:
		return IsClosed(done)
	}
}

// IsClosed reports whether c is closed, and does not wait.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
