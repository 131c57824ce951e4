package testkit

import (
	"errors"
	"fmt"
	"sync/atomic"
)

// A Tally counts what became of requests. Several goroutines may share it.
type Tally struct {
	Served, Refused, Lost atomic.Int64

	problem atomic.Pointer[error]
}

// Record counts the result of one request, and reports false if it was refused.
func (t *Tally) Record(err error) bool {
	switch {
	case err == nil:
		t.Served.Add(1)
	case errors.Is(err, ErrRefused):
		t.Refused.Add(1)
		return false
	default:
		t.Lost.Add(1)
		first := err // A copy, so that a served request allocates nothing.
		t.problem.CompareAndSwap(nil, &first)
	}
	return true
}

// Err returns the error of the first request that was lost.
func (t *Tally) Err() error {
	if err := t.problem.Load(); err != nil {
		return *err
	}
	return nil
}

// String gives the three counts.
func (t *Tally) String() string {
	return fmt.Sprintf("%d served, %d refused, %d lost", t.Served.Load(), t.Refused.Load(), t.Lost.Load())
}
