// Package systemd connects a [lifecycle.App] to systemd: its notification socket,
// its watchdog and its socket activation.
package systemd

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/notify"
	"github.com/lastcall/lastcall/lifecycle"
)

// Attach makes app tell systemd how it is, as a unit with Type=notify or notify-reload
// must. It sends READY=1 when the app is first ready, STOPPING=1 when the shutdown begins, and
// STATUS at each change. It asks for as much time to start and to stop as the app's own
// limits allow.
//
// A reload or an upgrade is sent as RELOADING=1 and then READY=1, even if it fails, and systemd
// is asked to wait for as long as it lasts. An app that is replaced names its successor as the
// main process, and sends nothing more.
//
// With WatchdogSec set it sends WATCHDOG=1 at half that period until the shutdown ends, except
// while a [lifecycle.Liveness] check fails. Other checks have no effect on it.
//
// Call it before the app starts, and before the program starts another process. It takes NOTIFY_SOCKET
// out of the environment, so that a successor inherits it and no other process does. Outside systemd
// it does nothing.
func Attach(app *lifecycle.App) {
	period, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		door.To(app).Refuse(fmt.Errorf("WATCHDOG_USEC or WATCHDOG_PID: %w", err))
	}
	if address := strings.TrimSpace(os.Getenv(notify.Variable)); address != "" {
		_ = os.Unsetenv(notify.Variable) // It fails only for a bad name.
		door.To(app).WrapContext(func(ctx context.Context) context.Context { return notify.WithSocket(ctx, address) })
		n := &notifier{app: app, period: period, manager: manager{address: address}}
		app.Observe(n.observe)
	}
}

// A role is what this process is to its unit.
type role int

const (
	// roleNone is a successor that has not taken over, or a process that has been replaced.
	// It sends nothing, since its STOPPING=1 could stop the whole unit.
	roleNone role = iota
	roleStarting
	roleRunning
	roleStopping
)

const (
	// spareTime is asked for beyond a limit, so that the app reaches it before systemd does.
	spareTime = time.Second
	// handOverTime is ample for a predecessor to name its successor as the main process.
	handOverTime = time.Second
	// A reload asks for reloadExtension more at each reloadTick. Asking once would not do, since
	// systemd sets its timer anew when an ExecReload command exits.
	reloadTick      = 500 * time.Millisecond
	reloadExtension = 5 * time.Second
)

// A notifier turns events into messages. Only the observer's goroutine changes it.
type notifier struct {
	app     *lifecycle.App
	period  time.Duration // This is the watchdog's period, or zero.
	manager manager

	role    role
	reloads reloads
	wedged  bool // A liveness check was failing at the last event.

	timers        sync.WaitGroup
	stopTimers    context.CancelFunc
	stopExtending func() // It is nil unless a reload is running.
}

func (n *notifier) observe(ctx context.Context, e lifecycle.Event) error {
	if n.role == roleNone {
		return n.awaitTurn(ctx, e)
	}
	var lines []string
	switch e := e.(type) {
	case lifecycle.HealthChanged:
		if n.role == roleStarting && e.Part == "" && e.Healthy {
			n.role, lines = roleRunning, []string{daemon.SdNotifyReady}
		}
	case lifecycle.StepBegan:
		if e.Part != "" {
			return nil
		}
		if e.Phase == lifecycle.PhaseShutdown {
			n.role, lines = roleStopping, []string{daemon.SdNotifyStopping, extendTimeout(e)}
		}
	case lifecycle.Step:
		if !isReload(e.Phase) {
			return nil
		}
	case lifecycle.Failure:
		if e.Phase != lifecycle.PhaseUpgrade {
			return nil
		}
	case lifecycle.Replaced:
		n.resign()
		// Systemd checks the sender once for each message, and will not hear this process again.
		return n.manager.send("ready", append(n.pingIf(true), fmt.Sprint("MAINPID=", e.PID), daemon.SdNotifyReady)...)
	case *lifecycle.Report:
		n.resign()
		outcome, _, _ := strings.Cut(e.String(), "\n")
		return n.manager.send(outcome)
	default:
		return nil
	}
	// In any other role, the READY=1 that ends a reload would be false.
	if reloading := n.reloads.observe(e); n.role == roleRunning {
		lines = append(lines, reloading...)
	}
	n.extendWhile(ctx, n.role == roleRunning && n.reloads.running > 0)
	now := n.app.Snapshot()
	// The next tick may come too late for a process that has recovered.
	lines = append(lines, n.pingIf(n.wedged && now.Live)...)
	n.wedged = !now.Live
	return n.manager.send(describe(now, &n.reloads), lines...)
}

// awaitTurn looks for the event that makes this the main process.
func (n *notifier) awaitTurn(ctx context.Context, e lifecycle.Event) error {
	if n.stopTimers != nil { // It has had its turn.
		return nil
	}
	switch e := e.(type) {
	case lifecycle.StepBegan:
		if e.Phase == lifecycle.PhaseStartup && e.Part == "" && !e.Successor {
			n.assume(ctx, roleStarting)
			return n.manager.send("starting", extendTimeout(e))
		}
	case lifecycle.HealthChanged:
		if e.Part == "" && e.Healthy {
			// Its predecessor sends the READY=1.
			n.assume(ctx, roleRunning)
			return n.manager.send(describe(n.app.Snapshot(), &n.reloads))
		}
	}
	return nil
}

func (n *notifier) assume(ctx context.Context, r role) {
	n.role = r
	ctx, n.stopTimers = context.WithCancel(ctx)
	if n.period > 0 {
		n.timers.Go(func() { n.feedWatchdog(ctx) })
	}
	if r == roleRunning { // Systemd ignores a successor until its predecessor has named it.
		n.timers.Go(func() {
			select {
			case <-time.After(handOverTime):
				_ = n.manager.repeatStatus() // The other messages report a broken socket.
			case <-ctx.Done():
			}
		})
	}
}

func (n *notifier) resign() {
	n.role = roleNone
	n.extendWhile(context.Background(), false)
	n.stopTimers()
	n.timers.Wait()
}

// extendWhile keeps "systemctl reload" waiting past TimeoutStartSec. The app has its own limits.
func (n *notifier) extendWhile(ctx context.Context, reloading bool) {
	switch {
	case reloading && n.stopExtending == nil:
		ctx, cancel := context.WithCancel(ctx)
		var extending sync.WaitGroup
		n.stopExtending = func() { cancel(); extending.Wait() }
		extending.Go(func() {
			// The other messages report a broken socket.
			every(ctx, reloadTick, func() { _ = n.manager.write(extendBy(reloadExtension)) })
		})
	case !reloading && n.stopExtending != nil:
		n.stopExtending()
		n.stopExtending = nil
	}
}

func (n *notifier) pingIf(due bool) []string {
	if due && n.period > 0 {
		return []string{daemon.SdNotifyWatchdog}
	}
	return nil
}

func (n *notifier) feedWatchdog(ctx context.Context) {
	every(ctx, n.period/2, func() {
		if n.app.Snapshot().Live {
			_ = n.manager.write(daemon.SdNotifyWatchdog) // The other messages report a broken socket.
		}
	})
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}

// extendTimeout asks once for the rest of a phase's limit, so a process that hangs is still killed.
func extendTimeout(e lifecycle.StepBegan) string {
	return extendBy(max(e.Limit-time.Since(e.Start), 0) + spareTime)
}

func extendBy(d time.Duration) string { return fmt.Sprint("EXTEND_TIMEOUT_USEC=", d.Microseconds()) }
