package systemd

import (
	"fmt"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/lastcall/lastcall/lifecycle"
)

// reloads follows reloads and upgrades, which are the same to systemd and may overlap.
type reloads struct {
	running int
	failure string // This says why the last one failed.
}

func isReload(p lifecycle.Phase) bool {
	return p == lifecycle.PhaseReload || p == lifecycle.PhaseUpgrade
}

// observe returns the lines that e calls for. No message can fail a reload, so a
// failure shows only in the status.
func (r *reloads) observe(e lifecycle.Event) []string {
	switch e := e.(type) {
	case lifecycle.StepBegan:
		if isReload(e.Phase) {
			r.running, r.failure = r.running+1, ""
			return reloading()
		}
	case lifecycle.Step:
		if !isReload(e.Phase) {
			return nil
		}
		if e.Err != nil {
			r.failure = fmt.Sprintf("the last %s failed: %v", e.Phase, e.Err)
		}
		r.running = max(r.running-1, 0)
		if r.running == 0 {
			return []string{daemon.SdNotifyReady}
		}
	case lifecycle.Failure:
		// An upgrade was refused because of another. Systemd waits for an answer that is newer than its signal.
		if e.Phase == lifecycle.PhaseUpgrade && r.running > 0 {
			return reloading()
		}
	}
	return nil
}

func reloading() []string {
	return []string{daemon.SdNotifyReloading, fmt.Sprint("MONOTONIC_USEC=", monotonic().Microseconds())}
}
