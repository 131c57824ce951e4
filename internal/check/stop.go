package check

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// signalWhenWarm waits until every target is being answered under load, which shows that a later failure is the
// shutdown's. It then sends the signal at a moment when every kind of client is there, or when patience runs out.
func (t *trial) signalWhenWarm(ctx context.Context, l *load) error {
	t.loadedSince = time.Now()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.pausing:
		case <-time.After(mostPause):
		}
		if signalled, err := t.trySignal(l); signalled || err != nil {
			return err
		}
	}
}

// trySignal holds the load's mutex, so that no failure falls between its look and the signal.
func (t *trial) trySignal(l *load) (signalled bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if warm, err := t.isWarm(l.tallies, now); !warm {
		return false, err
	}
	if t.warmSince.IsZero() {
		t.warmSince = now
	}
	if !t.isGoodMoment(l.tallies, now) {
		return false, nil
	}
	t.seen.signalledAt = now
	l.markSignalLocked(now)
	if err := t.process.cmd.Process.Signal(t.Signal); err != nil {
		return false, halt{Inconclusive, "the signal could not be sent", err}
	}
	return true, nil
}

// isGoodMoment first wants every target to have every kind of client. As the wait grows, it settles for fewer targets.
func (t *trial) isGoodMoment(tallies []*tally, now time.Time) bool {
	complete, limit := 0, 2*patience
	for _, tally := range tallies {
		if tally.hasEveryKind(tally.census(now, t.RoundTrip)) {
			complete++
		}
		limit = max(limit, patience+tally.quickest)
	}
	wanted := float64(len(tallies)) * (1 - float64(now.Sub(t.warmSince))/float64(limit))
	return float64(complete) >= wanted
}

func (t *trial) isWarm(tallies []*tally, now time.Time) (bool, error) {
	if t.process.hasExited() {
		return false, halt{Inconclusive, fmt.Sprintf("the program ended before the signal (%v): it must stay in the foreground", t.process.cmd.ProcessState), nil}
	}
	loaded := now.Sub(t.loadedSince)
	warm := loaded > warmUp+4*t.RoundTrip
	for _, tally := range tallies {
		if tally.failure != nil {
			return false, tally.target.unfit(tally.failure)
		}
		if tally.before > 0 || tally.census(now, t.RoundTrip).Streaming > 0 {
			continue
		}
		if loaded > t.StartLimit {
			return false, halt{Inconclusive, tally.target.label() + " does not answer under load", nil}
		}
		warm = false
	}
	return warm, nil
}

// noteClose is called when the server has closed a port or an idle connection. If it is still running,
// it did so on purpose, which tells a drain that ends by raising the signal from a death by that signal.
func (t *trial) noteClose() {
	if t.process.isRunning() && (len(t.servers) == 0 || slices.ContainsFunc(t.servers, isRunning)) {
		t.seen.closedOnPurpose.Store(true)
	}
}

// followStop follows the program from the signal until nothing more can be learnt, and leaves none of it running.
func (t *trial) followStop(ctx context.Context, l *load, endWatches func()) error {
	p, seen := t.process, &t.seen
	if p.awaitExit(ctx, t.Limit) {
		seen.exitedAt = p.exitedAt
		t.followDescendants(ctx, l)
		endWatches()
	} else {
		seen.exitedAt, seen.killed, seen.tookLimit = time.Now(), true, true
		l.abandon(Outlasted)
		endWatches()
		seen.undelivered = t.wasSwallowed(ctx)
	}
	p.kill()
	if !p.hasExited() {
		return halt{Inconclusive, "the program did not end when it was killed", nil}
	}
	seen.exit, seen.exitCode, seen.endedBySignal = p.cmd.ProcessState.String(), p.cmd.ProcessState.ExitCode(), p.endedBy(t.Signal)
	return ctx.Err()
}

// followDescendants looks at what the program has left behind. A container would have ended with the program.
func (t *trial) followDescendants(ctx context.Context, l *load) {
	p, seen := t.process, &t.seen
	seen.serverLeft = slices.ContainsFunc(t.servers, func(pid int) bool { return pid != p.cmd.Process.Pid && isRunning(pid) })
	sleep(ctx, t.RoundTrip+2*pollPause) // The clients and the watches have yet to notice.
	if await(ctx, settleTime, func() bool { return len(p.family()) == 0 }) {
		return
	}
	seen.childLeft = true
	// A launcher that the signal killed did not pass it on. One that exited by itself may have, to a server that waits.
	wait := t.Limit - time.Since(seen.signalledAt)
	if p.endedBy(t.Signal) {
		wait = 0
	}
	seen.undelivered = !await(ctx, wait, func() bool { return t.isStopping(ctx) })
	seen.tookLimit = seen.undelivered && wait > 0
	l.abandon(ChildLeft)
}

// wasSwallowed reports whether a launcher that has outlasted the limit kept the signal from its server.
// The proof is a server that shows no sign of stopping until it is given the signal directly.
func (t *trial) wasSwallowed(ctx context.Context) bool {
	launcher := t.process.cmd.Process.Pid
	if len(t.servers) == 0 || slices.Contains(t.servers, launcher) || waitsForSignal(launcher, t.Signal) || t.isStopping(ctx) {
		return false
	}
	for _, pid := range t.process.family() {
		if slices.Contains(t.servers, pid) {
			signalProcess(pid, t.Signal)
		}
	}
	return await(ctx, patience, func() bool { return t.isStopping(ctx) })
}

// isStopping reports whether the server has closed a port or fails its readiness.
func (t *trial) isStopping(ctx context.Context) bool {
	return slices.ContainsFunc(t.seen.ports, func(w *watch) bool { return w.target.listens(ctx) != nil }) ||
		slices.ContainsFunc(t.seen.readiness, func(w *watch) bool { return w.target.isReady(ctx) != nil })
}
