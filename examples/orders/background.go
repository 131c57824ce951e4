package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// ship is a worker that takes orders off the queue one by one.
//
// It returns any error and is restarted. It is optional, so that orders are still taken
// meanwhile, and its budget of restarts is more than the pauses between them can use up.
func ship(ctx context.Context, s *store) error {
	for ctx.Err() == nil {
		// The order in hand is finished even if the stop comes meanwhile.
		shipped, err := s.shipOne(lifecycle.UntilCut(ctx))
		if err != nil {
			return err
		}
		if !shipped {
			pause(ctx, 200*time.Millisecond)
		}
	}
	return nil
}

// tally is a periodic job.
func tally(ctx context.Context, s *store) error {
	t, err := s.totals(ctx)
	if err == nil {
		slog.Info("tally", "placed", t.Placed, "shipped", t.Shipped)
	}
	return err
}

// watchTotals sends the totals once a second until ctx ends.
func watchTotals(ctx context.Context, s *store, send func(*Totals) error) error {
	for {
		t, err := s.totals(ctx)
		if err == nil {
			err = send(t)
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
		if !pause(ctx, time.Second) {
			return nil
		}
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
