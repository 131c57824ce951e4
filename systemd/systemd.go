// Package systemd connects a [lifecycle.App] to systemd: its notification socket,
// its watchdog and its socket activation.
package systemd

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/lastcall/lastcall/lifecycle"
)

// Attach makes app tell systemd how it is, as a unit with Type=notify must. It
// sends READY=1 when the app is first ready, STOPPING=1 when the run begins, and
// STATUS at each change. With WatchdogSec set it sends WATCHDOG=1 at half that
// period until the run ends, whatever the health checks say.
//
// Call it before the app starts. Outside systemd it does nothing.
func Attach(app *lifecycle.App) {
	period, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		app.Refuse(fmt.Errorf("WATCHDOG_USEC or WATCHDOG_PID: %w", err))
	}
	n := &notifier{app: app, period: period}
	app.Observe(n.observe)
}

type notifier struct {
	app      *lifecycle.App
	period   time.Duration
	watchdog sync.WaitGroup
	stop     context.CancelFunc // of the watchdog
	wasReady bool
	status   string
}

func (n *notifier) observe(ctx context.Context, e lifecycle.Event) error {
	if n.stop == nil {
		ctx, n.stop = context.WithCancel(ctx)
		if n.period > 0 {
			n.watchdog.Go(func() { n.feedWatchdog(ctx) })
		}
	}
	var lines []string
	switch e := e.(type) {
	case lifecycle.HealthChanged:
		if e.Part == "" && e.Healthy && !n.wasReady {
			n.wasReady = true
			lines = append(lines, daemon.SdNotifyReady)
		}
	case lifecycle.StepBegan:
		if e.Part != "" {
			return nil
		}
		if e.Phase == lifecycle.PhaseShutdown {
			lines = append(lines, daemon.SdNotifyStopping)
		}
	case *lifecycle.Report:
		n.stop()
		n.watchdog.Wait()
		outcome, _, _ := strings.Cut(e.String(), "\n")
		return notify("STATUS=" + outcome)
	default:
		return nil
	}
	if status := describe(n.app.Snapshot()); status != n.status {
		n.status = status
		lines = append(lines, "STATUS="+status)
	}
	if len(lines) == 0 {
		return nil
	}
	return notify(strings.Join(lines, "\n"))
}

func (n *notifier) feedWatchdog(ctx context.Context) {
	ticker := time.NewTicker(n.period / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = notify(daemon.SdNotifyWatchdog) // The other messages report a broken socket.
		case <-ctx.Done():
			return
		}
	}
}

func notify(message string) error {
	if _, err := daemon.SdNotify(false, message); err != nil {
		return fmt.Errorf("notifying systemd: %w", err)
	}
	return nil
}

// maxNamed keeps a status short enough for systemctl's one line.
const maxNamed = 5

func describe(now lifecycle.Snapshot) string {
	var status string
	switch {
	case now.Ready && now.Degraded:
		status = "degraded"
	case now.Ready:
		return "ready"
	case now.Serving:
		status = "not ready"
	case now.Phase == lifecycle.PhaseStartup:
		return "starting"
	default:
		return "stopping"
	}
	var failing []string
	for _, p := range now.Parts {
		if p.Err != nil && len(failing) < maxNamed {
			failing = append(failing, p.Name)
		}
	}
	return status + ": " + strings.Join(failing, ", ")
}
