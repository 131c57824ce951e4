package drain

import (
	"context"
	"sync"
	"time"
)

// An event happens once.
type event struct {
	c    chan struct{}
	fire func()
}

func newEvent() event {
	c := make(chan struct{})
	return event{c, sync.OnceFunc(func() { close(c) })}
}

func (e event) done() <-chan struct{} { return e.c }

func (e event) fired() bool {
	select {
	case <-e.c:
		return true
	default:
		return false
	}
}

// within reports whether the event happened within d.
func (e event) within(d time.Duration) bool {
	select {
	case <-e.c:
		return true
	case <-time.After(d):
		return false
	}
}

// await waits until all the channels are closed or ctx ends.
func await(ctx context.Context, all ...<-chan struct{}) error {
	for _, done := range all {
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
