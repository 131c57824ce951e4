package lifecycle

import (
	"errors"
	"math/rand/v2"
	"time"
)

const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 5 * time.Second
)

// A backoff gives pauses that double. The zero value starts at the shortest.
type backoff struct{ last time.Duration }

// next takes up to a quarter off, so that replicas do not try in step.
func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, shortestPause), longestPause)
	return b.last - rand.N(b.last/4)
}

// Final marks err as one that [Retry] and [Restart] must not try again, such as a wrong
// password. It returns nil for nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return &finalError{err}
}

type finalError struct{ error }

func (f *finalError) Unwrap() error { return f.error }

func isFinal(err error) bool {
	_, ok := errors.AsType[*finalError](err)
	return ok
}
