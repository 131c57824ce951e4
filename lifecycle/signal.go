package lifecycle

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signalEcho is how close two signals must be to count as one. Wrappers such as
// "go run" and "docker run" can deliver one Ctrl-C twice.
const signalEcho = 250 * time.Millisecond

func (r *run) handleSignals() (detach func()) {
	// Asking for SIGPIPE turns death by a closed log pipe into a write error.
	// Nothing needs to read the channel.
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)

	signals := make(chan os.Signal, 4)
	if len(r.cfg.signals) > 0 { // With none, Notify would relay them all.
		signal.Notify(signals, r.cfg.signals...)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.escalate(signals, os.Exit)
	}()
	stopReloading := r.reloadOnSIGHUP()
	return func() {
		stopReloading()
		signal.Stop(signals)
		signal.Stop(pipes)
		close(signals)
		<-done
	}
}

func (r *run) reloadOnSIGHUP() (detach func()) {
	if !r.graph.has(kindReload) {
		return func() {}
	}
	// Signals that come during a reload make one more.
	hangUps, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		defer close(done)
		for range hangUps {
			_ = r.Reload(context.Background()) // It has reported any failure.
		}
	}()
	return func() {
		signal.Stop(hangUps)
		close(hangUps)
		<-done
	}
}

// escalate counts signals only. If the run began some other way, the platform's
// first SIGTERM is not a demand to hurry.
func (r *run) escalate(signals <-chan os.Signal, exit func(code int)) {
	var count int
	var counted time.Time
	for sig := range signals {
		if count > 0 && (time.Since(counted) < signalEcho || r.cfg.ignoreRepeatedTERM && sig == syscall.SIGTERM) {
			continue
		}
		count, counted = count+1, time.Now()
		switch count {
		case 1:
			r.health.stop(reasonSignal, fmt.Errorf("signal: %v", sig))
		case 2:
			r.journal.fail(Failure{Phase: PhaseShutdown, Err: fmt.Errorf("second signal (%v): skipping the delay and the grace period", sig)})
			r.hurried.fire(nil)
		default:
			exit(1) // Without a word, since a full log pipe would block.
		}
	}
}
