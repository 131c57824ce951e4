package check

import (
	"context"
	"errors"
	"time"
)

const (
	pollPause = 20 * time.Millisecond
	// pollLimit bounds a probe. A connection gets less, since a server that drops a SYN is not listening either.
	pollLimit    = 5 * time.Second
	connectLimit = 500 * time.Millisecond
)

// A watch polls a port or a readiness endpoint from before the signal, without the relay.
// gRPC health is polled too, since an open Watch would hold up GracefulStop.
type watch struct {
	target *Target

	// These are the times at which polls began.
	lastPass  time.Time
	firstFail time.Time // This is the first since the last pass.
	saidNo    time.Time // This is the first answer that said "not ready".

	// failedBy is when the poll of firstFail ended. Only this proves anything, since a poll can be held up.
	failedBy time.Time
}

func (w *watch) run(ctx context.Context, poll func(context.Context) error) {
	for {
		began := time.Now()
		switch err := poll(ctx); {
		case err == nil:
			w.lastPass, w.firstFail, w.saidNo = began, time.Time{}, time.Time{}
		case ctx.Err() != nil && time.Since(began) < connectLimit/5: // It was not given a chance.
		default:
			if w.firstFail.IsZero() {
				w.firstFail, w.failedBy = began, time.Now()
			}
			if w.saidNo.IsZero() && errors.Is(err, errNotReady) {
				w.saidNo = began
			}
		}
		if !sleep(ctx, pollPause) {
			return
		}
	}
}

func (t *Target) listens(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	c, err := dialLocal(ctx, t.Addr)
	if err != nil {
		return err
	}
	return c.Close()
}

func (t *Target) isReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pollLimit)
	defer cancel()
	return t.probe(ctx, dialLocal, "")
}
