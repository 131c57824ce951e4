package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/internal/warning"
)

// signalEcho is how close two signals must be to count as one. Wrappers such as
// "go run" and "docker run" can deliver one Ctrl-C twice.
const signalEcho = 250 * time.Millisecond

// handleSignals makes signals stop the app, until detach is called.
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
	return func() {
		signal.Stop(signals)
		close(signals)
		<-done
		release()
	}
}

func (a inside) GuardSignals() (release func()) {
	// Asking for SIGPIPE turns death by a closed log pipe into a write error.
	// Nothing needs to read the channel.
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)
	detach := a.surviveSIGHUP()
	return func() {
		detach()
		signal.Stop(pipes)
	}
}

// surviveSIGHUP keeps that signal from killing the process. It is no stop, since the program may
// have a handler of its own, unless the process's terminal has gone.
func (a *App) surviveSIGHUP() (detach func()) {
	if signal.Ignored(syscall.SIGHUP) || slices.Contains(a.config.signals, os.Signal(syscall.SIGHUP)) {
		return func() {}
	}
	hadTerminal := hasTerminal()
	return onSIGHUP(func() {
		switch {
		case a.graph.has(kindReload):
		case hadTerminal && !hasTerminal():
			a.health.stop(reasonSignal, fmt.Errorf("signal: %v", syscall.SIGHUP))
		default:
			a.journal.emit(logLine{level: slog.LevelInfo, message: "serving on after SIGHUP"})
		}
	})
}

func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	return err == nil && terminal.Close() == nil
}

func (a *App) reloadOnSIGHUP() (detach func()) {
	if !a.graph.has(kindReload) {
		return func() {}
	}
	return onSIGHUP(func() {
		_ = a.Reload(context.Background()) // It has reported any failure.
	})
}

// onSIGHUP calls f for each SIGHUP. Signals that come during a call make one more.
func onSIGHUP(f func()) (detach func()) {
	hangUps, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		defer close(done)
		for range hangUps {
			f()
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
				err = fmt.Errorf("%w; if a supervisor repeats SIGTERM by itself, use lifecycle.IgnoreRepeatedSIGTERM", err)
			}
			a.journal.fail(Failure{Phase: PhaseShutdown, Err: warning.New("second signal", err)})
			a.health.hurried.Fire(nil)
		default:
			exit(1) // Nothing is logged, since a full log pipe would block.
		}
	}
}
