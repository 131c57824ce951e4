package lifecycle

import "net"

// A Snapshot is the state of an app and its parts at one moment.
type Snapshot struct {
	// Phase is PhaseStartup until the start has ended and stays PhaseFlush once
	// the run has. It is never PhaseShutdown.
	Phase Phase
	// Serving says that the required parts have started, every port is bound and
	// the run has not begun.
	Serving bool
	// Ready says that the app is serving and every required part is healthy.
	Ready bool
	// Degraded says that an optional part has failed or is unhealthy.
	Degraded bool
	// Parts is in the order in which they were added.
	Parts []PartStatus
}

// A PartStatus is the state of one part.
type PartStatus struct {
	Name string
	// Kind is "server", "resource", "worker", "job" or "check".
	Kind string
	// State is "waiting", "starting", "up", "draining", "closing", "stopped" or
	// "failed".
	State    string
	Optional bool
	// Healthy says that the part is up or draining, and Err is nil.
	Healthy bool
	// Err is why the part failed or is unhealthy.
	Err error
	// Addr is the address that a server from httpserver or grpcserver is bound to.
	Addr net.Addr
	// InFlight counts its running handlers and tasks.
	InFlight int
}

// Snapshot returns the present state. It runs no checks. To hear of changes, see
// [App.Observe].
func (a *App) Snapshot() Snapshot {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.snapshot()
}

// nextChange returns a channel that is closed when the state next changes, or nil
// once the run has ended.
func (a *App) nextChange() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.status.changed == nil && !a.status.finished {
		a.status.changed = make(chan struct{})
	}
	return a.status.changed
}

type partState string

const (
	stateWaiting  partState = "waiting"
	stateStarting partState = "starting"
	stateUp       partState = "up"
	stateDraining partState = "draining"
	stateClosing  partState = "closing"
	stateStopped  partState = "stopped"
	stateFailed   partState = "failed" // shown instead of the others
)

// status is the one health state. It is guarded by App.mu.
type status struct {
	phase             Phase
	started, finished bool
	ready             bool
	unwellRequired    int
	unwellOptional    int
	changed           chan struct{} // nil while nobody watches
}

func (s *status) count(p *part, by int) {
	switch err := p.problem(); {
	case err == nil:
	case !p.optional:
		s.unwellRequired += by
	case err != errUnchecked: //nolint:errorlint // Is would run a user's method under the lock.
		s.unwellOptional += by
	}
}

func (p *part) problem() error {
	if p.failure != nil {
		return p.failure
	}
	return p.health
}

// update changes the part's guarded fields and tells whoever should know.
func (p *part) update(change func()) {
	a := p.app
	a.mu.Lock()
	defer a.mu.Unlock()
	state, before := p.state, p.problem()
	a.status.count(p, -1)
	change()
	a.status.count(p, +1)
	after := p.problem()
	flipped := (before == nil) != (after == nil) || before == errUnchecked && after != errUnchecked //nolint:errorlint // As in count.
	if flipped {
		a.emit(HealthChanged{Part: p.name, Healthy: after == nil, Err: after})
	}
	if flipped || state != p.state {
		a.statusChanged()
	}
}

// statusChanged works out readiness anew and wakes the watchers. The caller
// holds a.mu.
func (a *App) statusChanged() {
	s := &a.status
	if ready := a.serving() && s.unwellRequired == 0; ready != s.ready {
		s.ready = ready
		a.emit(HealthChanged{Healthy: ready})
		if ready {
			a.ready.fire(nil)
		}
	}
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (a *App) serving() bool { return a.status.started && !a.stopping.fired() }

func (a *App) setPhase(phase Phase) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.status.phase = phase
	a.statusChanged()
}

func (a *App) currentPhase() Phase {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.status.phase
}

func (p *part) currentState() partState {
	p.app.mu.Lock()
	defer p.app.mu.Unlock()
	return p.state
}

func (a *App) snapshot() Snapshot {
	s := Snapshot{
		Phase:    a.status.phase,
		Serving:  a.serving(),
		Ready:    a.status.ready,
		Degraded: a.status.unwellOptional > 0,
		Parts:    make([]PartStatus, len(a.parts)),
	}
	for i, p := range a.parts {
		ps := PartStatus{
			Name: p.name, Kind: string(p.kind), State: string(p.state), Optional: p.optional,
			Err: p.problem(), Addr: p.link.Server().Addr,
		}
		ps.Healthy = ps.Err == nil && (p.state == stateUp || p.state == stateDraining)
		if p.failure != nil {
			ps.State = string(stateFailed)
		}
		if p.link.Work != nil {
			ps.InFlight, _ = p.link.Work.Counts()
		}
		s.Parts[i] = ps
	}
	return s
}
