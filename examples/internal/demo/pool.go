// Package demo stands in for the parts of a service that are not about its wiring: a
// database pool, and handlers that use it.
package demo

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
)

// A Pool stands in for a database pool. It fails loudly if it is closed too soon.
type Pool struct {
	open   sync.RWMutex // read-locked by each query
	closed bool
}

// Open returns a pool.
func Open(context.Context) (*Pool, error) { return new(Pool), nil }

// Close closes p. It fails if a query is running.
func Close(_ context.Context, p *Pool) error {
	if !p.open.TryLock() {
		return errors.New("the pool was closed under a query")
	}
	defer p.open.Unlock()
	p.closed = true
	return nil
}

// Query returns word in capitals. That takes a moment, or half a second for "slow".
func (p *Pool) Query(ctx context.Context, word string) (string, error) {
	p.open.RLock()
	defer p.open.RUnlock()
	if p.closed {
		return "", errors.New("the pool is closed")
	}
	takes := 2 * time.Millisecond
	if word == "slow" {
		takes = 500 * time.Millisecond
	}
	select {
	case <-time.After(takes):
		return strings.ToUpper(word), nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
