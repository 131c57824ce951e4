package lifecycle

import (
	"context"
	"fmt"
)

// A Handle is a [Part] that has a value.
type Handle[T any] struct {
	Part
	part  *part
	value T
}

func (h *Handle[T]) node() *part {
	if h == nil {
		return nil
	}
	return h.part
}

// Get returns the value. The context must come from a part that named this one
// in [After]: from its start, its closer or one of its handlers. Otherwise Get
// panics, whether or not the value happens to be there, and in a start the panic
// becomes that part's error.
func (h *Handle[T]) Get(ctx context.Context) T {
	reader := partOf(ctx)
	if reader == nil {
		panic(fmt.Errorf("lifecycle: %q was read with a context that belongs to no part", h.Name()))
	}
	if !reader.declared[h.part] {
		panic(fmt.Errorf("lifecycle: %q reads %q but does not name it in lifecycle.After", reader.name, h.Name()))
	}
	h.part.app.mu.Lock()
	opened := h.part.opened
	h.part.app.mu.Unlock()
	if !opened { // Only a closer given to OnClose can run without its dependency.
		panic(fmt.Errorf("lifecycle: %q reads %q, which did not start", reader.name, h.Name()))
	}
	return h.value
}

// Lookup returns the value if the part has started, has not failed and has not
// begun to close. It is how a handler reaches an [Optional] part.
func (h *Handle[T]) Lookup() (value T, ok bool) {
	p := h.part
	p.app.mu.Lock()
	defer p.app.mu.Unlock()
	if p.failure != nil || p.state != stateUp && p.state != stateDraining {
		return value, false
	}
	return h.value, true
}
