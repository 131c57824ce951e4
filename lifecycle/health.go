package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/latch"
)

// These are the reasons why a shutdown begins.
const (
	reasonSignal  = "signal"
	reasonContext = "context"
	reasonCall    = "call"
	reasonFailure = "failure"
	reasonUpgrade = "upgrade"
	reasonDone    = "done"
)

// health keeps the parts' conditions, and derives ready, degraded and live from them. It
// gives each change to the journal under its lock, so that observers hear them in order.
type health struct {
	journal *journal

	prepared latch.Latch // It fires when the required parts are first healthy. A successor still needs the old process's permission.
	wasFit   latch.Latch // It fires when the app is first ready, or would be if it held its leases.
	wasReady latch.Latch // It fires when the app is first ready.
	running  latch.Latch // It fires when the startup phase has ended well.
	stopping latch.Latch // It fires when the shutdown begins.
	holdOver latch.Latch // It fires when a process that was replaced must stop holding idle connections.
	hurried  latch.Latch // It fires at a second signal.

	mu         sync.Mutex
	parts      []*part
	conditions []condition // There is one for each of parts.
	appState
	ready                       bool
	blocking, degrading, wedged int           // These count the parts that have a problem, by its effect.
	passive                     int           // This counts the leases that readiness needs and this process does not hold.
	changed                     chan struct{} // It is nil while nobody watches.
}

// appState is what is known of the app as a whole.
type appState struct {
	phase             Phase
	reason            string // It is empty before the shutdown begins.
	stoppedAt         time.Time
	started, ended    bool
	awaitsPredecessor bool
}

// hadTraffic reports whether the app ever got as far as serving.
func (s appState) hadTraffic() bool { return s.started && !s.awaitsPredecessor }

func (s appState) replaced() bool { return s.reason == reasonUpgrade }

// serving is true of an app that was replaced, since that answers for its successor.
func (s appState) serving() bool { return s.replaced() || s.hadTraffic() && s.reason == "" }

func newHealth(j *journal) *health {
	h := &health{
		journal: j, appState: appState{phase: PhaseStartup},
		prepared: latch.New(), wasFit: latch.New(), wasReady: latch.New(),
		running: latch.New(), stopping: latch.New(), hurried: latch.New(),
	}
	h.holdOver = latch.Under(h.hurried)
	return h
}

// await reports whether the milestone came before the shutdown began and ctx ended.
func (h *health) await(ctx context.Context, milestone latch.Latch) bool {
	select {
	case <-milestone.Done():
	case <-h.stopping.Done():
	case <-ctx.Done():
	}
	return milestone.Fired() && !h.stopping.Fired()
}

func (h *health) now() appState {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.appState
}

// set makes a change to the app as a whole.
func (h *health) set(change func(*appState)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.appState)
	h.refreshLocked(context.Cause(h.stopping))
}

func (h *health) setPhase(phase Phase) { h.set(func(s *appState) { s.phase = phase }) }

func (h *health) include(p *part) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var c condition
	if p.traits.unproven {
		c.pushed = errUnchecked
	}
	h.parts, h.conditions = append(h.parts, p), append(h.conditions, c)
	h.countLocked(p, &c, +1)
	h.refreshLocked(nil)
}

func (h *health) conditionOf(p *part) condition {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.conditions[p.index]
}

// update makes a change to one part's condition.
func (h *health) update(p *part, change func(*condition)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := &h.conditions[p.index]
	before := *c
	change(c)
	h.countLocked(p, &before, -1)
	h.countLocked(p, c, +1)

	problem := c.problem()
	flipped := (before.problem() == nil) != (problem == nil) || before.unchecked() && !c.unchecked()
	// Trouble that ends because the part is being stopped is no recovery.
	if flipped && !c.unchecked() && (problem != nil || c.state == before.state) {
		h.journal.emit(HealthChanged{Part: p.name, Healthy: problem == nil, Err: problem})
	}
	if flipped || c.state != before.state || c.finished != before.finished || c.leading != before.leading ||
		(c.failure == nil) != (before.failure == nil) || (c.pushed == nil) != (before.pushed == nil) {
		h.refreshLocked(&partError{p.name, cmp.Or(problem, ErrStandby)})
	}
}

func (h *health) countLocked(p *part, c *condition, by int) {
	if p.readyWhileLeading && !c.leading {
		h.passive += by
	}
	switch {
	case c.problem() == nil, c.unchecked() && p.optional:
	case p.optional || p.traits.spared && c.failure == nil && c.pushed == nil:
		h.degrading += by
	default:
		h.blocking += by
		if p.liveness && !c.unchecked() {
			h.wedged += by
		}
	}
}

// refreshLocked works out readiness anew and wakes the watchers. If the app stops being
// ready, the cause says why.
func (h *health) refreshLocked(cause error) {
	if h.started && h.blocking == 0 {
		h.prepared.Fire(nil)
	}
	fit := h.serving() && h.blocking == 0
	switch ready := h.replaced() || fit && h.passive == 0; {
	case ready && !h.ready:
		h.ready = true
		h.journal.emit(HealthChanged{Healthy: true})
		h.wasReady.Fire(nil)
	case !ready && h.ready:
		h.ready = false
		h.journal.emit(HealthChanged{Err: cause})
	}
	if fit {
		h.wasFit.Fire(nil)
	}
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

// A partError names the part that took readiness away. It is not made by fmt.Errorf, which
// would run a user's Error method under health's lock.
type partError struct {
	part string
	err  error
}

func (e *partError) Error() string { return e.part + ": " + e.err.Error() }
func (e *partError) Unwrap() error { return e.err }

// stop begins the shutdown, and reports whether this call did. If so, the events go to the
// journal ahead of the shutdown's own. Otherwise it ends the hold that follows an upgrade.
func (h *health) stop(reason string, cause error, events ...Event) (first bool) {
	h.set(func(s *appState) {
		first = s.reason == ""
		if !first {
			h.holdOver.Fire(nil)
			return
		}
		for _, e := range events {
			h.journal.emit(e)
		}
		s.reason, s.stoppedAt = reason, time.Now()
		if cause == nil {
			cause = ErrStopping
		}
		h.stopping.Fire(cause)
	})
	return first
}

// abort reports f as fatal, and begins the shutdown.
func (h *health) abort(f Failure) {
	f.Fatal = true
	h.journal.fail(f)
	h.stop(reasonFailure, f.located())
}

// warn reports err, unless it is nil, as a warning in the present phase.
func (h *health) warn(part string, err error) {
	if err != nil {
		h.journal.fail(Failure{Part: part, Phase: h.now().phase, Err: err})
	}
}

// nextChange returns a channel that is closed when the state next changes, or nil
// once the shutdown has ended.
func (h *health) nextChange() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed == nil && !h.ended {
		h.changed = make(chan struct{})
	}
	return h.changed
}

// awaitFitness waits until every required part is healthy or, if fit is false, until one is not.
// It reports false if ctx ends first.
func (h *health) awaitFitness(ctx context.Context, fit bool) bool {
	for ctx.Err() == nil {
		changed := h.nextChange()
		if h.requiredAreHealthy() == fit {
			return true
		}
		latch.ClosedBefore(changed, ctx.Done())
	}
	return false
}

func (h *health) requiredAreHealthy() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.blocking == 0
}

func (h *health) snapshot() Snapshot {
	h.mu.Lock()
	parts, conditions := h.parts, slices.Clone(h.conditions)
	s := Snapshot{
		Phase: h.phase, Serving: h.serving(), Ready: h.ready, Degraded: h.degrading > 0,
		Live: h.wedged == 0 || h.reason != "", Parts: make([]PartStatus, 0, len(parts)),
	}
	h.mu.Unlock()
	for i, p := range parts {
		var lease *condition
		if l := cmp.Or(p.lease, leaseOf(p)); l != nil && l.part.app == p.app {
			lease = &conditions[l.part.index]
		}
		s.describe(p, &conditions[i], lease)
	}
	return s
}
