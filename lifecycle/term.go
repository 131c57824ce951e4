package lifecycle

import (
	"context"
	"errors"
	"sync"

	"github.com/lastcall/lastcall/internal/latch"
)

// A term is a stretch of time in which this process holds a lease or is listed in a registry.
// It counts the tasks that run under it, so that the release or withdrawal can come after them.
type term struct {
	over latch.Latch
	idle latch.Latch // It fires when the term is over and has no tasks.

	mu    sync.Mutex
	ended bool
	tasks int
}

func newTerm() *term { return &term{over: latch.New(), idle: latch.New()} }

// lost is false of a nil term, which is that of work that needs no lease.
func (t *term) lost() bool { return t != nil && errors.Is(context.Cause(t.over), ErrLeaseLost) }

// enter counts a task, and reports false if the term is over.
func (t *term) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended {
		t.tasks++
	}
	return !t.ended
}

func (t *term) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tasks--
	if t.ended && t.tasks == 0 {
		t.idle.Fire(nil)
	}
}

func (t *term) end(cause error) {
	t.over.Fire(cause)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	if t.tasks == 0 {
		t.idle.Fire(nil)
	}
}
