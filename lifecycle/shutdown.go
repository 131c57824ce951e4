package lifecycle

import (
	"context"
	"fmt"
	"time"
)

// shutdown is the one run.
func (a *App) shutdown() {
	root := a.begin(PhaseShutdown, "")
	d := newDrainer(a)

	a.preStop(d)
	forceBy := a.drain(d)
	a.force(d, forceBy)
	a.closeParts()

	root.end(Step{})
	a.flush()
}

// preStop keeps serving while balancers catch up. An app that never started has
// had no traffic to move away.
func (a *App) preStop(d *drainer) {
	a.mu.Lock()
	started := a.status.started
	a.mu.Unlock()
	if !started {
		return
	}
	phase := a.beginPhase(PhasePreStop)
	delay, cancel := context.WithTimeout(a.hurried, a.cfg.preStop)
	defer cancel()
	d.advance(delay)
	<-delay.Done()
	if a.cfg.preStop > 0 && !a.hurried.fired() {
		a.warnOfLateTraffic()
	}
	a.hold(PhasePreStop)
	phase.end(Step{})
}

func (a *App) warnOfLateTraffic() {
	window := min(a.cfg.preStop/4, time.Second)
	for _, p := range a.parts {
		if !p.last && p.link.ArrivedWithin(window) {
			err := fmt.Errorf("requests were still arriving as the pre-stop delay of %v ended, so it is too short", a.cfg.preStop)
			a.fail(Failure{Part: p.name, Phase: PhasePreStop, Err: err})
		}
	}
}

// drain gives every part its turn within the grace period. It returns when the
// force phase must end.
func (a *App) drain(d *drainer) (forceBy time.Time) {
	phase := a.beginPhase(PhaseDrain)
	grace, cancel := context.WithTimeout(a.hurried, a.cfg.grace)
	defer cancel()
	d.serversMayStop = true
	d.advance(grace)

	graceOver := time.Now()
	d.lastChance(min(lastChance, a.cfg.force/2))
	borrowed := time.Since(graceOver)

	totals := d.endTurns()
	a.hold(PhaseDrain)
	phase.end(totals)
	return time.Now().Add(a.cfg.force - borrowed)
}
