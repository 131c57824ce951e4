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

// A handover is this process's side of an upgrade in place, as the old process or as the
// successor. It decides which of the two owns the announcements.
type handover struct {
	health  *health
	journal *journal

	// These are fixed once the app has started.
	announcements []*announcement
	confirm       call.Func // It is nil unless this process is a successor.
	link          string

	turn      chan struct{} // It holds a token during a HandOver.
	confirmed chan struct{} // It is closed when confirm has returned or will not be called. Until the start is over it is nil.
	decided   latch.Latch   // It fires when the shutdown knows whether this process has taken over.
}

func newHandover(h *health, j *journal) *handover {
	return &handover{health: h, journal: j, turn: make(chan struct{}, 1), decided: latch.New()}
}

// HandOver is the old process's half of an upgrade in place.
//
// The function starts the successor, and returns its process id once that is serving. Its
// context ends with ctx and at [App.Stopping], and traceParent is for the successor's
// TakeOver. An error is reported as a warning, and the app goes on. If that error has a
// method Announced() bool that returns true, the successor may have overwritten the app's
// announcements, and they are made again.
//
// Otherwise the shutdown begins, with the cause [ErrReplaced]. It has no pre-stop delay, the
// app stays ready, and nothing is withdrawn. A hold of up to nine tenths of the grace period
// comes before the grace period, so that idle connections can be retired by their next request.
// A signal or [App.Stop] ends the hold. If a stop came first, HandOver returns [ErrStopping],
// and the caller must end the successor.
//
// HandOver is refused while the app is not serving, and during another HandOver.
func (a inside) HandOver(ctx context.Context, start func(ctx context.Context, traceParent string) (pid int, err error)) error {
	o := a.handover
	err := o.takeTurn()
	if err == nil {
		defer func() { <-o.turn }()
		err = o.give(ctx, a.log.traceParent, start)
	}
	if err != nil {
		a.journal.fail(Failure{Phase: PhaseUpgrade, Err: err})
	}
	return err
}

func (o *handover) takeTurn() error {
	if now := o.health.now(); now.reason != "" {
		return ErrStopping
	} else if !now.hadTraffic() {
		return errors.New("refused: the app is still starting")
	}
	select {
	case o.turn <- struct{}{}:
		return nil
	default:
		return errors.New("refused: another upgrade is running")
	}
}

// settledWithin reports whether no HandOver is running, or the one that is ends within the limit.
func (o *handover) settledWithin(limit time.Duration) bool {
	if len(o.turn) == 0 {
		return true
	}
	select {
	case o.turn <- struct{}{}:
		<-o.turn
		return true
	case <-time.After(limit):
		return false
	}
}

func (o *handover) give(ctx context.Context, traceParent func(StepBegan) string, start func(context.Context, string) (int, error)) error {
	upgrade := latch.Under(ctx)
	defer upgrade.Fire(nil)
	defer context.AfterFunc(o.health.stopping, func() { upgrade.Fire(ErrStopping) })()
	step := o.journal.begin(StepBegan{Phase: PhaseUpgrade})
	var pid int
	err := call.Start(upgrade, nil, func(ctx context.Context) (err error) {
		pid, err = start(ctx, traceParent(step.StepBegan))
		return err
	}).Wait()
	if err == nil && !o.health.stop(reasonUpgrade, ErrReplaced, Replaced{PID: pid}) {
		err = ErrStopping
	}
	if e, ok := errors.AsType[announcedError](err); ok && e.Announced() {
		for _, a := range o.announcements {
			a.repeat()
		}
	}
	step.end(Step{Err: err})
	return err
}

type announcedError interface {
	error
	Announced() bool
}

// TakeOver makes the app the successor of a process that is in HandOver.
// Call it before the app starts.
//
// When the app would first be ready, and each required announcement has been tried, confirm is
// called with a context that ends at [App.Stopping]. The app is serving and ready only once
// that has returned nil, and an error fails the start. If it returns nil just after a stop, the
// app stops as one that has served. Until then the announcements are the old process's to withdraw.
func (a inside) TakeOver(traceParent string, confirm func(context.Context) error) {
	a.graph.change(func() {
		a.handover.link, a.handover.confirm, a.log.successor = traceParent, confirm, true
		a.health.set(func(s *appState) { s.awaitsPredecessor = true })
	})
}

// beginTakeOver does nothing unless this process is a successor. Only the coordinator calls it.
func (o *handover) beginTakeOver() {
	if o.confirm == nil {
		return
	}
	o.confirmed = make(chan struct{})
	go func() {
		defer close(o.confirmed)
		if !o.health.await(context.Background(), o.health.prepared) {
			return
		}
		for _, a := range o.announcements {
			if !a.part.optional && !o.health.await(context.Background(), a.tried) {
				return
			}
		}
		switch err := call.Start(o.health.stopping, nil, o.confirm).Wait(); {
		case err == nil:
			o.health.set(func(s *appState) { s.awaitsPredecessor = o.decided.Fired() })
		case !o.health.stopping.Fired():
			o.health.abort(Failure{Phase: PhaseStartup, Err: fmt.Errorf("taking over: %w", err)})
		default:
			o.journal.remark("", fmt.Errorf("taking over: %w", err))
		}
	}()
}

// awaitTakeOver lets a confirmation that crossed the stop come in, and returns how long that
// took. The old process may have left already, so its clients are then this one's to serve.
func (o *handover) awaitTakeOver(limit time.Duration) time.Duration {
	defer o.health.set(func(*appState) { o.decided.Fire(nil) })
	if o.confirmed == nil {
		return 0
	}
	began := time.Now()
	if !latch.ClosedWithin(o.confirmed, min(limit, longestConfirm)) {
		o.health.warn("", warning.New("takeover abandoned", fmt.Errorf("taking over: %w", ErrAbandoned)))
	}
	return time.Since(began)
}

// ownsAnnouncements reports, once decided has fired, whether this process must withdraw
// them. It first waits, for limit at most, for a successor that is being given up, since that
// might still register.
func (o *handover) ownsAnnouncements(limit time.Duration) bool {
	if now := o.health.now(); now.replaced() || now.awaitsPredecessor {
		return false
	}
	o.settledWithin(limit)
	return true
}
