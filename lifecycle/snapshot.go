package lifecycle

import (
	"net"
	"time"
)

// A Snapshot is the state of an app and its parts at one moment.
type Snapshot struct {
	// Phase is PhaseStartup until the start has ended and stays PhaseFlush once
	// the run has. It is never PhaseShutdown.
	Phase Phase
	// Serving says that the required parts have started, every port is bound and
	// the run has not begun.
	Serving bool
	// Ready says that the app is serving and no required part is unhealthy. An app
	// that was replaced stays Serving and Ready, for its successor's sake.
	Ready bool
	// Degraded says that an optional part has failed or is unhealthy.
	Degraded bool
	// Parts is in the order in which they were added.
	Parts []PartStatus
	// Live is false only while a [Liveness] check fails and the run has not begun.
	Live bool
	// Awaited has an entry for each part that is starting, draining or closing: its
	// oldest task or, if it has none, the Method "start", "drain" or "close".
	Awaited []Work
}

// A PartStatus is the state of one part.
type PartStatus struct {
	Name string
	// Kind is "server", "resource", "worker", "job", "check", "announcement" or
	// "reload".
	Kind string
	// State is "waiting", "starting", "retrying", "up", "restarting", "finished",
	// "draining", "closing", "stopped" or "failed".
	State    string
	Optional bool
	// Healthy says that the part is up or draining, and Err is nil.
	Healthy bool
	// Err is why the part failed, is unhealthy, or is retrying or restarting.
	Err error
	// Addr is the address that a server has published.
	Addr net.Addr
	// InFlight counts its running handlers and tasks.
	InFlight int
	// Restarts counts the times that a worker has been restarted.
	Restarts int
}

func (h *health) snapshot(parts []*part) Snapshot {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := Snapshot{
		Phase: h.phase, Serving: h.serving(), Ready: h.ready, Degraded: h.optional > 0,
		Live: h.wedged == 0 || h.stopping.fired(), Parts: make([]PartStatus, len(parts)),
	}
	for i, p := range parts {
		s.Parts[i] = p.status()
		if work, ok := p.awaited(); ok {
			s.Awaited = append(s.Awaited, work)
		}
	}
	return s
}

// status needs the caller to hold health.mu.
func (p *part) status() PartStatus {
	s := PartStatus{
		Name: p.name, Kind: string(p.kind), State: states[p.state].name, Optional: p.optional,
		Err: p.problem(), Restarts: p.restarted,
	}
	s.Healthy = s.Err == nil && p.state.usable() && p.state != stateFinished
	if p.failure != nil {
		s.State = "failed"
	}
	if host := p.host.Load(); host != nil {
		s.Addr = host.Addr()
		s.InFlight, _ = host.tasks.counts()
	}
	return s
}

// awaited needs the caller to hold health.mu.
func (p *part) awaited() (work Work, ok bool) {
	work = Work{Part: p.name, Age: time.Since(p.since)}
	switch p.state {
	case stateStarting, stateRetrying:
		work.Method = "start"
	case stateClosing:
		work.Method = "close"
	case stateDraining:
		if oldest := p.host.Load().tasks.oldest(); oldest != nil {
			return oldest.describe(), true
		}
		work.Method = "drain"
	}
	return work, work.Method != ""
}
