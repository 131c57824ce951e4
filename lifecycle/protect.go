package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// A call is a user's function, running on a goroutine of its own. That lets the caller
// give up on it, and survive runtime.Goexit, which a test's Fatal calls.
type call struct {
	done chan struct{}
	err  error // valid once done; a panic becomes an error
}

// spawn calls f below t, so that its stack can be found.
func spawn(ctx context.Context, t *Task, f func(context.Context) error) *call {
	c := &call{done: make(chan struct{}), err: errors.New("called runtime.Goexit")}
	go func() {
		defer close(c.done)
		defer func() {
			if value := recover(); value != nil {
				cause, ok := value.(error)
				if !ok {
					cause = fmt.Errorf("%v", value)
				}
				c.err = &panicError{cause, string(debug.Stack())}
			}
		}()
		t.Run(func() { c.err = f(ctx) })
		if c.err != nil { // A nil pointer in an error must panic here, not in the run.
			_, _ = errors.Is(c.err, ErrCut), c.err.Error()
		}
	}()
	return c
}

func (c *call) wait() error {
	<-c.done
	return c.err
}

// protect calls a user's function and waits for it.
func protect(ctx context.Context, f func(context.Context) error) error {
	return spawn(ctx, new(Task), f).wait()
}

// askLimit is how long the run waits for an adapter's function that must not block.
const askLimit = 250 * time.Millisecond

// ask returns f's answer, or an error if it panics or blocks.
func ask[T any](f func() T) (none T, err error) {
	var answer T
	c := spawn(context.Background(), new(Task), func(context.Context) error { answer = f(); return nil })
	if !closedWithin(c.done, askLimit) {
		return none, ErrAbandoned
	}
	return answer, c.err
}

type panicError struct {
	cause error
	stack string
}

func (p *panicError) Error() string { return "panic: " + p.cause.Error() }
func (p *panicError) Unwrap() error { return p.cause }

func isPanic(err error) bool {
	_, ok := errors.AsType[*panicError](err)
	return ok
}
