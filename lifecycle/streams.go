package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// slowestPace is the longest pause between the ends of two streams.
	slowestPace = 10 * time.Millisecond
	// sharedStreams bounds what is kept for streams whose own context never ends.
	sharedStreams = 128
)

// UntilDrain returns a context that ends with ctx or, with the cause
// [ErrStopping], when the server that ctx came from begins to drain. It is for
// streams and long polls, which would otherwise use up the grace period. See also
// [EndStreamsOver]. It keeps nothing once the request or job has ended.
//
// It sees through a *gin.Context, and any other whose Context method gives the request's.
// If ctx did not come from one of an app's parts, UntilDrain returns it as it is, and
// logs a warning with [slog.Default], since no drain will end it.
func UntilDrain(ctx context.Context) context.Context {
	ctx, h := locate(ctx)
	if h == nil {
		slog.Warn("lifecycle.UntilDrain was given a context that belongs to no app, so no drain will end it: pass the request's own",
			"context", fmt.Sprintf("%T", ctx))
		return ctx
	}
	if done := ctx.Done(); done == nil || done == h.cut.Done() || done == h.draining.Done() {
		// Nothing would ever release a context of its own.
		return spliced{h.streams.share(h), ctx}
	}
	until := new(latchUnder(ctx))
	if h.streams.add(until) {
		context.AfterFunc(until, func() { h.streams.remove(until) })
	} else {
		until.fire(ErrStopping)
	}
	return until.Context
}

// streams holds the contexts that UntilDrain has given out for one part.
type streams struct {
	mu     sync.Mutex
	ending bool
	open   map[*latch]struct{}
	shared []*latch
	turn   int
}

// add reports false once the streams are ending.
func (s *streams) add(stream *latch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending {
		return false
	}
	if s.open == nil {
		s.open = make(map[*latch]struct{})
	}
	s.open[stream] = struct{}{}
	return true
}

func (s *streams) remove(stream *latch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, stream)
}

// share returns a context that ends at the drain, and that other streams may have too.
func (s *streams) share(h *Host) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending || !h.pacesStreams() {
		return h.draining.Context
	}
	if len(s.shared) < sharedStreams {
		s.shared = append(s.shared, new(newLatch()))
		return s.shared[len(s.shared)-1].Context
	}
	s.turn++
	return s.shared[s.turn%sharedStreams].Context
}

func (h *Host) pacesStreams() bool {
	return h.part.kind == kindServer && h.part.app.cfg.streamsOver > 0
}

// end ends the streams, at once or on a goroutine that paces them.
func (s *streams) end(h *Host) {
	s.mu.Lock()
	all := slices.AppendSeq(s.shared, maps.Keys(s.open))
	s.ending, s.open, s.shared = true, nil, nil
	s.mu.Unlock()

	// The last of them needs time to finish too.
	over := min(h.part.app.cfg.streamsOver, time.Until(h.Deadline())/10*9)
	if len(all) == 0 || over <= 0 || !h.pacesStreams() || h.cut.fired() || h.part.app.run.hurried.fired() {
		endInTurn(h.cut, all, 0)
		return
	}
	go endInTurn(h.cut, all, min(over/time.Duration(len(all)), slowestPace))
}

// endInTurn ends one stream after each pause, and all that are left when ctx ends.
func endInTurn(ctx context.Context, streams []*latch, pause time.Duration) {
	due := time.Now()
	for _, stream := range streams {
		if stream.fired() {
			continue
		}
		if wait := time.Until(due); wait > 0 {
			sleep(ctx, wait)
		}
		stream.fire(ErrStopping)
		due = due.Add(pause)
	}
}
