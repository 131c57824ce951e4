package lifecycle

import (
	"errors"
	"sync"
	"time"
)

// Why a run began.
const (
	reasonSignal  = "signal"
	reasonContext = "context"
	reasonCall    = "call"
	reasonFailure = "failure"
	reasonUpgrade = "upgrade"
)

// errUnchecked is the health of a check that has no verdict yet. It is compared
// with ==, since errors.Is would run a user's method under the lock.
var errUnchecked = errors.New("not checked yet")

// health derives ready, degraded and live from the parts. Its lock also guards their
// conditions, so that the journal gets changes in the order in which they happened.
type health struct {
	journal *journal

	stopping latch
	wasReady latch // fires when the app is first ready
	prepared latch // fires when the app lacks nothing but its predecessor's leave

	mu                sync.Mutex
	phase             Phase
	reason            string
	stoppedAt         time.Time
	started, ended    bool
	awaitsPredecessor bool
	ready             bool
	// These count the parts that have a problem.
	required, optional, wedged int
	changed                    chan struct{} // nil while nobody watches
}

func newHealth(j *journal) *health {
	return &health{journal: j, phase: PhaseStartup, stopping: newLatch(), wasReady: newLatch(), prepared: newLatch()}
}

// set makes a change to the app as a whole.
func (h *health) set(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	h.refresh()
}

func (h *health) include(p *part) { h.set(func() { h.count(p, +1) }) }

// update makes a change to one part's condition.
func (h *health) update(p *part, change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	state, before := p.state, p.problem()
	h.count(p, -1)
	change()
	h.count(p, +1)
	after := p.problem()
	flipped := (before == nil) != (after == nil) || before == errUnchecked && after != errUnchecked //nolint:errorlint // See errUnchecked.
	// Trouble that ends because the part is being stopped is no recovery.
	if flipped && (after != nil || p.state == state || !h.stopping.fired()) {
		h.journal.emit(HealthChanged{Part: p.name, Healthy: after == nil, Err: after})
	}
	if flipped || state != p.state {
		h.refresh()
	}
}

func (h *health) count(p *part, by int) {
	err := p.problem()
	if err == nil {
		return
	}
	if !p.optional {
		h.required += by
	}
	if err == errUnchecked { //nolint:errorlint // See errUnchecked.
		return
	}
	if p.optional {
		h.optional += by
	}
	if p.liveness {
		h.wedged += by
	}
}

// refresh works out readiness anew and wakes the watchers. The caller holds h.mu.
func (h *health) refresh() {
	if h.started && h.required == 0 {
		h.prepared.fire(nil)
	}
	// An app that was replaced answers for its successor, which is ready.
	if ready := h.reason == reasonUpgrade || h.serving() && h.required == 0; ready != h.ready {
		h.ready = ready
		h.journal.emit(HealthChanged{Healthy: ready})
		if ready {
			h.wasReady.fire(nil)
		}
	}
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

func (h *health) serving() bool {
	return h.reason == reasonUpgrade || h.started && !h.awaitsPredecessor && !h.stopping.fired()
}

// stop begins the run, and reports whether this call did. If so, the events go to
// the journal ahead of the run's own.
func (h *health) stop(reason string, cause error, events ...Event) (first bool) {
	if cause == nil {
		cause = ErrStopping
	}
	h.set(func() {
		if first = !h.stopping.fired(); first {
			for _, e := range events {
				h.journal.emit(e)
			}
			h.reason, h.stoppedAt = reason, time.Now()
			h.stopping.fire(cause)
		}
	})
	return first
}

// stopped returns why and when the run began.
func (h *health) stopped() (reason string, at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reason, h.stoppedAt
}

func (h *health) replaced() bool {
	reason, _ := h.stopped()
	return reason == reasonUpgrade
}

// hadTraffic reports whether the app ever got as far as serving.
func (h *health) hadTraffic() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.started && !h.awaitsPredecessor
}

func (h *health) setPhase(phase Phase) { h.set(func() { h.phase = phase }) }

func (h *health) currentPhase() Phase {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.phase
}

// nextChange returns a channel that is closed when the state next changes, or nil
// once the run has ended.
func (h *health) nextChange() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed == nil && !h.ended {
		h.changed = make(chan struct{})
	}
	return h.changed
}
