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

func (a *App) handleSignals() (detach func()) {
	release := inside{a}.GuardSignals()
	signals := make(chan os.Signal, 4)
	if len(a.config.signals) > 0 { // Given no signals, Notify would relay them all.
		signal.Notify(signals, a.config.signals...)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		a.escalate(signals, os.Exit)
	}()
	stopReloading := a.reloadOnSIGHUP()
	return func() {
		stopReloading()
		signal.Stop(signals)
		release()
		close(signals)
		<-done
	}
}

func (a inside) GuardSignals() (release func()) {
	// Asking for SIGPIPE turns death by a closed log pipe into a write error.
	// Nothing needs to read the channel.
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)
	return func() { signal.Stop(pipes) }
}

func (a *App) reloadOnSIGHUP() (detach func()) {
	if !a.graph.has(kindReload) {
		return func() {}
	}
	// Signals that come during a reload make one more.
	hangUps, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		defer close(done)
		for range hangUps {
			_ = a.Reload(context.Background()) // It has reported any failure.
		}
	}()
	return func() {
		signal.Stop(hangUps)
		close(hangUps)
		<-done
	}
}

// escalate counts signals only. If the shutdown began some other way, the platform's
// first SIGTERM is not a demand to hurry.
func (a *App) escalate(signals <-chan os.Signal, exit func(code int)) {
	var count int
	var counted time.Time
	for sig := range signals {
		// Systemd sends a process that was replaced another SIGTERM once its successor has exited.
		repeats := sig == syscall.SIGTERM && (a.config.ignoreRepeatedTERM || a.health.now().replaced())
		if count > 0 && (time.Since(counted) < signalEcho || repeats) {
			continue
		}
		count, counted = count+1, time.Now()
		switch count {
		case 1:
			a.health.stop(reasonSignal, fmt.Errorf("signal: %v", sig))
		case 2:
			err := fmt.Errorf("second signal (%v): skipping the delay and the grace period", sig)
			if sig == syscall.SIGTERM {
				err = fmt.Errorf("%w; if a platform or framework repeats SIGTERM by itself, use lifecycle.IgnoreRepeatedSIGTERM", err)
			}
			a.journal.fail(Failure{Phase: PhaseShutdown, Err: err})
			a.health.hurried.Fire(nil)
		default:
			exit(1) // Nothing is logged, since a full log pipe would block.
		}
	}
}
