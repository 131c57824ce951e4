package lifecycle

import (
	"context"
	"time"
)

// A latch is a context that is ended on purpose.
type latch struct {
	context.Context
	fire context.CancelCauseFunc
}

func newLatch() latch { return latchUnder(context.Background()) }

func latchUnder(parent context.Context) latch {
	ctx, cancel := context.WithCancelCause(parent)
	return latch{ctx, cancel}
}

func (l latch) fired() bool { return l.Err() != nil }

// spliced ends with one context and has the values of another. Unlike a derived
// context it needs no release, so it can be made for every item of a queue.
type spliced struct {
	context.Context
	values context.Context
}

func (c spliced) Value(key any) any {
	// The embedded context must answer the key by which package context finds
	// its cause.
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool { return !closedWithin(ctx.Done(), d) }

// closedWithin reports whether done was closed within d.
func closedWithin(done <-chan struct{}, d time.Duration) bool {
	if d <= 0 {
		// Go's race detector can crash when goroutines of a synctest bubble wait for timers that are already due.
		return isClosed(done)
	}
	return closedBefore(done, time.After(d))
}

// closedBefore reports whether done was closed by the time that limit was ready.
func closedBefore[T any](done <-chan struct{}, limit <-chan T) bool {
	select {
	case <-done:
		return true
	case <-limit:
		return isClosed(done)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
