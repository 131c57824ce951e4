package call

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/lastcall/lastcall/internal/latch"
)

// The pause between two attempts doubles from ShortestPause up to LongestPause.
const (
	ShortestPause = 100 * time.Millisecond
	LongestPause  = 5 * time.Second
)

// A Setback is an attempt that has failed.
type Setback struct {
	Err     error
	Attempt int           // It counts the failures in a row, from 1.
	Pause   time.Duration // The next attempt would follow after this long.
}

// Retry calls try until that returns nil or an error marked by [Final], until again returns
// false, or until ctx ends. It returns the last error, and whether ctx ended during a pause.
//
// An attempt that did useful work before it failed reports progress, and the count and the
// pause then start afresh.
func Retry(ctx context.Context, try func() (progress bool, err error), again func(Setback) bool) (interrupted bool, err error) {
	var attempt int
	var pause time.Duration
	for {
		progress, err := try()
		if err == nil || IsFinal(err) || ctx.Err() != nil {
			return false, err
		}
		if progress {
			attempt, pause = 0, 0
		}
		attempt, pause = attempt+1, min(max(2*pause, ShortestPause), LongestPause)
		// Up to a quarter comes off, so that replicas do not try in step.
		setback := Setback{Err: err, Attempt: attempt, Pause: pause - rand.N(pause/4)}
		if !again(setback) {
			return false, err
		}
		if !latch.Sleep(ctx, setback.Pause) {
			return true, err
		}
	}
}

// Final marks err as one after which [Retry] must not try again.
func Final(err error) error { return &finalError{err} }

// IsFinal reports whether [Final] has marked err.
func IsFinal(err error) bool {
	_, final := errors.AsType[*finalError](err)
	return final
}

type finalError struct{ error }

func (f *finalError) Unwrap() error { return f.error }
