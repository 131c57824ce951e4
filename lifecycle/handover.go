package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
)

// longestConfirm is how long a shutdown waits to learn whether this process has just taken over.
const longestConfirm = time.Second

// ErrReplaced is the cause of a shutdown that began because a successor has taken over. It
// wraps [ErrStopping].
var ErrReplaced = fmt.Errorf("%w: replaced by a successor", ErrStopping)

// A handover holds what an upgrade changes in the app's own life: when it is ready, why it stops, and who
// withdraws its announcements. Package upgrade has all the rest.
type handover struct {
	// These are fixed once the app has started.
	confirm call.Func // It is nil unless this process is a successor.
	link    string

	turn      chan struct{} // It holds a token during a HandOver.
	confirmed chan struct{} // It is closed when confirm has returned or will not be called. Until the start is over it is nil.
	decided   latch.Latch   // It fires when the shutdown knows whether this process has taken over.
}

func (o *handover) isSuccessor() bool { return o.confirm != nil }

func (a inside) HandOver(start func(traceParent string) (pid int, err error)) (err error) {
	defer func() {
		if err != nil {
			a.journal.fail(Failure{Phase: PhaseUpgrade, Err: err})
		}
	}()
	if now := a.health.now(); now.reason != "" {
		return ErrStopping
	} else if !now.hadTraffic() {
		return errors.New("refused: the app is still starting")
	}
	select {
	case a.handover.turn <- struct{}{}:
		defer func() { <-a.handover.turn }()
	default:
		return errors.New("refused: another upgrade is running")
	}
	step := a.journal.begin(StepBegan{Phase: PhaseUpgrade})
	var pid int
	err = call.Start(context.Background(), nil, func(context.Context) (err error) {
		pid, err = start(a.log.traceParent(step.StepBegan))
		return err
	}).Wait()
	if err == nil && !a.health.stop(reasonUpgrade, ErrReplaced, Replaced{PID: pid}) {
		err = ErrStopping
	}
	step.end(Step{Err: err})
	return err
}

func (a inside) TakeOver(traceParent string, confirm func(context.Context) error) {
	a.graph.change(func() {
		a.handover.link, a.handover.confirm, a.log.successor = traceParent, confirm, true
		a.health.set(func(s *appState) { s.awaitsPredecessor = true })
	})
}

// beginTakeOver does nothing unless this process is a successor.
func (c *coordinator) beginTakeOver() {
	o := c.handover
	if !o.isSuccessor() {
		return
	}
	o.confirmed = make(chan struct{})
	go func() {
		defer close(o.confirmed)
		if !c.health.await(context.Background(), c.health.prepared) {
			return
		}
		for _, a := range c.graph.announcements {
			if !a.part.optional && !c.health.await(context.Background(), a.tried) {
				return
			}
		}
		switch err := call.Start(c.health.stopping, nil, o.confirm).Wait(); {
		case err == nil:
			c.health.set(func(s *appState) { s.awaitsPredecessor = o.decided.Fired() })
		case !c.health.stopping.Fired():
			c.health.abort(Failure{Phase: PhaseStartup, Err: fmt.Errorf("taking over: %w", err)})
		default:
			c.journal.remark("", fmt.Errorf("taking over: %w", err))
		}
	}()
}

// awaitTakeOver lets a confirmation that crossed the stop come in, and returns how long that
// took. The old process may have left already, so its clients are then this one's to serve.
func (c *coordinator) awaitTakeOver(limit time.Duration) time.Duration {
	o := c.handover
	defer c.health.set(func(*appState) { o.decided.Fire(nil) })
	if o.confirmed == nil {
		return 0
	}
	began := time.Now()
	if !latch.ClosedWithin(o.confirmed, min(limit, longestConfirm)) {
		c.health.warn("", warning.New("takeover abandoned", fmt.Errorf("taking over: %w", ErrAbandoned)))
	}
	return time.Since(began)
}

// ownsAnnouncements reports, once decided has fired, whether this process must withdraw
// them. It first waits, for limit at most, for a successor that is being given up, since that
// might still register.
func (o *handover) ownsAnnouncements(now appState, limit time.Duration) bool {
	if now.replaced() || now.awaitsPredecessor {
		return false
	}
	select {
	case o.turn <- struct{}{}:
		<-o.turn
	case <-time.After(limit):
	}
	return true
}
