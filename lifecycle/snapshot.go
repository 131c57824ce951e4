package lifecycle

import (
	"cmp"
	"net"
	"time"
)

// These are the values of [PartStatus.Kind].
const (
	KindServer       = "server"
	KindResource     = "resource"
	KindWorker       = "worker"
	KindJob          = "job"
	KindOnce         = "once"
	KindLease        = "lease"
	KindCheck        = "check"
	KindAnnouncement = "announcement"
	KindReload       = "reload"
)

// These are the values of [PartStatus.State].
const (
	StateWaiting    = "waiting"    // The part waits for its dependencies.
	StateStarting   = "starting"   // Its start is under way.
	StateRetrying   = "retrying"   // Its start, announcement or bid has failed and will be tried again.
	StateUp         = "up"         // It is running.
	StateStandby    = "standby"    // It is a lease that this process does not hold, or needs one.
	StateRestarting = "restarting" // It is a worker that has failed and has not yet recovered.
	StateFinished   = "finished"   // It has no more to do.
	StateDraining   = "draining"   // It has been told to stop.
	StateClosing    = "closing"    // Its closer is running.
	StateStopped    = "stopped"    // It has closed.
	StateFailed     = "failed"     // It did not start, or has died.
)

// A Snapshot is the state of an app and its parts at one moment.
type Snapshot struct {
	// Phase is PhaseStartup until the start has ended and stays PhaseFlush once
	// the shutdown has. It is never PhaseShutdown.
	Phase Phase
	// Serving says that the required parts have started, every port is bound and
	// the shutdown has not begun.
	Serving bool
	// Ready says that the app is serving and no required part is unhealthy. An app
	// that was replaced stays Serving and Ready, for its successor's sake.
	Ready bool
	// Degraded says that something is wrong that does not take readiness away: an optional
	// part has failed or is unhealthy, an announcement or a lease is retrying, or a job's
	// last run has failed.
	Degraded bool
	// Parts is in the order in which they were added.
	Parts []PartStatus
	// Live is false only while a [Liveness] check fails and the shutdown has not begun.
	Live bool
	// Awaited has an entry for each part that is starting, draining or closing: its
	// oldest task or, if it has none, the Method "start", "drain" or "close".
	Awaited []Work
}

// A PartStatus is the state of one part.
type PartStatus struct {
	Name string
	// Kind is one of the constants that begin with [KindServer].
	Kind string
	// State is one of the constants that begin with [StateWaiting].
	State    string
	Optional bool
	// Healthy says that the part is up, on standby or draining, and Err is nil.
	Healthy bool
	// Err is why the part failed, is unhealthy, or is retrying or restarting.
	Err error
	// Addr is the address that a server has published.
	Addr net.Addr
	// InFlight counts its running handlers and tasks.
	InFlight int
	// Restarts counts the times that a worker has been restarted.
	Restarts int
	// Leading says that the part is a lease that this process holds, or runs under one.
	Leading bool
	// LastRun is when a job's last run began, and LastRunErr is nil if that run succeeded. A run
	// in progress does not count yet. LastRun is zero if this process knows of no run.
	LastRun    time.Time
	LastRunErr error
	// NextRun is when this process will run the job next. It is zero during a run, on standby
	// and once the shutdown has begun.
	NextRun time.Time
}

// describe adds the part to a snapshot. Lease is the condition of the lease that it is or needs, if any.
func (s *Snapshot) describe(p *part, c, lease *condition) {
	status := PartStatus{
		Name: p.name, Kind: p.traits.name, State: states[c.state].name, Optional: p.optional,
		Err: c.problem(), Restarts: c.restarts, Leading: lease != nil && lease.leading,
		LastRun: c.lastRun, LastRunErr: c.lastRunErr, NextRun: c.nextRun,
	}
	status.Healthy = status.Err == nil && c.state.usable() && !c.finished
	switch {
	case c.failure != nil:
		status.State = StateFailed
	case c.finished && c.state.usable():
		status.State = StateFinished
	case c.trouble != nil && c.state == stateStarting:
		status.State = StateRetrying
	case c.trouble != nil && c.state == stateUp:
		status.State = cmp.Or(p.traits.setback, status.State)
	case lease != nil && !lease.leading && c.state == stateUp:
		status.State = StateStandby
	}
	host := p.host.Load()
	if host != nil {
		status.Addr = host.addr()
		status.InFlight = host.inFlight()
	}
	s.Parts = append(s.Parts, status)

	work := Work{Part: p.name, Age: time.Since(c.since)}
	switch c.state {
	case stateStarting:
		work.Method = "start"
	case stateClosing:
		work.Method = "close"
	case stateDraining:
		work.Method = "drain"
		if oldest := host.tasks.Oldest(); oldest != nil {
			work = host.describe(oldest)
		}
	default:
		return
	}
	s.Awaited = append(s.Awaited, work)
}
