package lifecycle

import (
	"log/slog"
	"net"
	"time"
)

// A Phase is a stretch of an app's life. Its value is the name of its span.
type Phase string

// The phases, in order. PhaseShutdown spans those from PhasePreStop to
// PhaseClose. PhaseForce happens only if something is left to cut, and
// PhasePreStop only if the app had started.
const (
	PhaseStartup  Phase = "startup"
	PhaseRun      Phase = "run"
	PhaseShutdown Phase = "shutdown"
	PhasePreStop  Phase = "pre-stop"
	PhaseDrain    Phase = "drain"
	PhaseForce    Phase = "force"
	PhaseClose    Phase = "close"
	PhaseFlush    Phase = "flush"
)

// These name steps and failures, but an app is never in them. Withdrawing is the first
// thing in PhasePreStop. Reloads and upgrades happen during PhaseRun, and are not among a
// report's steps.
const (
	PhaseWithdraw Phase = "withdraw"
	PhaseReload   Phase = "reload"
	PhaseUpgrade  Phase = "upgrade"
)

func (p Phase) recurs() bool { return p == PhaseReload || p == PhaseUpgrade }

// An Event is something that an observer hears of: a [StepBegan], [Step], [HealthChanged],
// [Failure], [Work], [Waiting], [Retrying], [Restarting], [Finished], [Standby],
// [LeaseChanged] or [Replaced], or at the end a *[Report]. More types may be added, so observers should ignore
// those that they do not know.
type Event interface{ event() }

// StepBegan announces a [Step].
type StepBegan struct {
	Name  string
	Phase Phase
	Part  string // empty for the phase as a whole
	Start time.Time
	Limit time.Duration // the longest that a whole phase can take, or zero

	// Successor marks the startup of a process that is to replace another in an
	// upgrade. Link is the traceparent of that upgrade, if it is traced.
	Successor bool
	Link      string
}

// A Step is a phase, or one part's share of it, that has ended. PhaseRun and
// PhaseFlush are not steps. A worker's drain may begin during pre-stop, and the drain of
// what a cut part depends on comes during force.
type Step struct {
	Name       string // of its span, such as "drain" or "close db"
	Phase      Phase
	Part       string // empty for the phase as a whole
	Start, End time.Time
	Err        error
	Drained    int // requests and tasks that finished during a drain
	Cut        int // those that were cut, in the force phase
	Lost       int // requests that were lost: see [Report]

	addr net.Addr // what a start bound
}

func stepName(phase Phase, part string) string {
	switch {
	case part == "":
		return string(phase)
	case phase == PhaseStartup:
		return "start " + part
	}
	return string(phase) + " " + part
}

// HealthChanged says that a part has become healthy or unhealthy or, if Part is
// empty, that the app has become ready or stopped being so.
type HealthChanged struct {
	Part    string
	Healthy bool
	Err     error // what is wrong with a part, or why the app is no longer ready
}

// Waiting says what a phase that has lasted over 2 s is waiting for. It comes again at
// growing intervals, for up to 8 parts each time. See [Snapshot].
type Waiting struct {
	Phase Phase
	For   Work
}

// Retrying says that something has failed and will be tried again: a start under [Retry], an
// announcement, a bid for a lease, a job's schedule or store, or a run under [Remember].
type Retrying struct {
	Part    string
	Err     error
	Attempt int // the one that failed, from 1
	Pause   time.Duration

	quiet bool // The log leaves it out, as one of many in a long outage.
}

// Restarting says that a worker has failed and will be run again: see [Restart].
type Restarting struct {
	Part  string
	Err   error
	Stack string // of a panic
	Pause time.Duration
	// Attempt counts the failures since the worker's last good run, from 1.
	Attempt int

	quiet bool // The log leaves it out, as one of many in a long outage.
}

// Finished says that a part has no more to do: a worker has returned nil before the shutdown
// began, the function of [App.Once] has returned nil, or a job's [Schedule] has run out.
type Finished struct{ Part string }

// Standby says that this process has begun to bid for a lease, at first or after a loss. The
// work under that lease waits until a [LeaseChanged] says that it is won.
type Standby struct{ Part string }

// LeaseChanged says that this process has won a lease or no longer holds it: see [App.Lease].
type LeaseChanged struct {
	Part    string
	Leading bool
	Err     error // why it was lost; nil if it was won or given up
}

// A remark is an error that came with a clean stop. Only the log hears of it.
type remark struct {
	level slog.Level
	part  string
	err   error
}

// Replaced says that a successor has taken over in an upgrade. The shutdown follows.
type Replaced struct{ PID int }

func (Waiting) event()       {}
func (Retrying) event()      {}
func (Restarting) event()    {}
func (Finished) event()      {}
func (Standby) event()       {}
func (LeaseChanged) event()  {}
func (remark) event()        {}
func (Replaced) event()      {}
func (StepBegan) event()     {}
func (Step) event()          {}
func (HealthChanged) event() {}
func (Failure) event()       {}
func (Work) event()          {}
func (*Report) event()       {}
