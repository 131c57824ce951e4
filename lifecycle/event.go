package lifecycle

import (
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

// An Event is something that an observer hears of: a [StepBegan], [Step],
// [HealthChanged], [Failure] or [Work], or at the end a *[Report]. More types
// may be added, so observers should ignore those that they do not know.
type Event interface{ event() }

// StepBegan announces a [Step].
type StepBegan struct {
	Name  string
	Phase Phase
	Part  string // empty for the phase as a whole
	Start time.Time
}

// A Step is a phase, or one part's share of it, that has ended. The run and the
// flush are not steps. A worker's drain may begin during pre-stop.
type Step struct {
	Name       string // of its span, such as "drain" or "close db"
	Phase      Phase
	Part       string // empty for the phase as a whole
	Start, End time.Time
	Err        error
	Drained    int // requests and tasks that finished during a drain
	Cut        int // those that were cut, in the force phase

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
	Err     error // what is wrong with a part
}

func (StepBegan) event()     {}
func (Step) event()          {}
func (HealthChanged) event() {}
func (Failure) event()       {}
func (Work) event()          {}
func (*Report) event()       {}
