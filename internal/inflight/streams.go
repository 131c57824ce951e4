package inflight

import (
	"context"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/latch"
)

const (
	// slowestPace is the longest pause between the ends of two streams.
	slowestPace = 10 * time.Millisecond
	// pacedLatches is how many different moments are kept for streams that have one parent.
	pacedLatches = 1024
)

// Streams gives out contexts that a drain ends. The zero value is ready for use.
//
// Nobody says when such a context is no longer used, and its parent may live as long as the
// process. So the contexts whose parents end together share their latches, and what is kept
// grows with the live parents, not with the calls.
type Streams struct {
	mu       sync.Mutex
	cause    error // It is nil until the streams are ending.
	byParent map[<-chan struct{}]*siblings
}

type siblings struct {
	latches []latch.Latch
	given   int
}

// Open returns a context that has the values of ctx, and ends with it or at [Streams.End].
// Paced says that End will be asked to spread the ends over some time.
func (s *Streams) Open(ctx context.Context, paced bool) context.Context {
	// The methods of ctx may be a user's, so they are called before the lock is taken.
	parent, fresh := ctx.Done(), latch.Under(ctx)
	chosen, first, cause := s.choose(parent, fresh, paced)
	if first {
		context.AfterFunc(fresh, func() { s.forget(parent) })
	}
	if cause != nil || chosen.Context != fresh.Context {
		fresh.Fire(cause)
		return chosen.Splice(ctx)
	}
	return fresh.Context
}

func (s *Streams) choose(parent <-chan struct{}, fresh latch.Latch, paced bool) (chosen latch.Latch, first bool, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause != nil {
		return fresh, false, s.cause
	}
	group := s.byParent[parent]
	first = group == nil
	if first {
		if s.byParent == nil {
			s.byParent = make(map[<-chan struct{}]*siblings)
		}
		group = new(siblings)
		s.byParent[parent] = group
	}
	if first || paced && len(group.latches) < pacedLatches {
		group.latches = append(group.latches, fresh)
	}
	group.given++
	return group.latches[(group.given-1)%len(group.latches)], first, nil
}

func (s *Streams) forget(parent <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byParent, parent)
}

// End ends the streams with the cause. If over is above zero, a goroutine spreads that
// evenly over that time at most, and ends all that are left when hurry ends.
func (s *Streams) End(hurry context.Context, over time.Duration, cause error) {
	var all []latch.Latch
	s.mu.Lock()
	for _, group := range s.byParent {
		all = append(all, group.latches...)
	}
	s.cause, s.byParent = cause, nil
	s.mu.Unlock()

	endInTurn := func(pause time.Duration) {
		due := time.Now()
		for _, stream := range all {
			if !stream.Fired() {
				latch.Sleep(hurry, time.Until(due))
				stream.Fire(cause)
				due = due.Add(pause)
			}
		}
	}
	if len(all) == 0 || over <= 0 {
		endInTurn(0)
		return
	}
	go endInTurn(min(over/time.Duration(len(all)), slowestPace))
}
