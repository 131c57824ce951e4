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

// Get returns the value. The context must come from a part that depends on this one
// through [After], directly or not: from its start, its closer or one of its handlers.
// Otherwise Get panics, whether or not the value happens to be there, and in a start
// the panic becomes that part's error.
func (h *Handle[T]) Get(ctx context.Context) T {
	_, host := locate(ctx)
	if host == nil {
		panic(fmt.Errorf("lifecycle: %q was read with a context that belongs to no part", h.Name()))
	}
	reader := host.part
	if !reader.declared[h.part] && (reader.app != h.part.app || !h.part.readers()[reader]) {
		panic(fmt.Errorf("lifecycle: %q reads %q but does not name it in lifecycle.After", reader.name, h.Name()))
	}
	if !h.part.opened.Load() { // Only a closer given to OnClose can run without its dependency.
		panic(fmt.Errorf("lifecycle: %q reads %q, which did not start", reader.name, h.Name()))
	}
	return h.value
}

// Lookup returns the value if the part has started, has not failed and has not
// begun to close. It is how a handler reaches an [Optional] part.
func (h *Handle[T]) Lookup() (value T, ok bool) {
	if now := h.part.current(); now.failure != nil || !now.state.usable() {
		return value, false
	}
	return h.value, true
}
