package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	// lastLook is how long the old process reads on once a limit has passed. It may itself have been
	// frozen, with the answer waiting all along.
	lastLook = 100 * time.Millisecond
	// stoppingReplyLimit replaces replyLimit once the old process is stopping, since its drain waits.
	stoppingReplyLimit = time.Second
)

var (
	errExited     = errors.New("the successor exited before it was ready")
	errLateServer = errors.New("a server came up after the successor had been started")
)

// A handover is the old process's side of an upgrade. Its method run has the states in order:
//
//	state      left at         accepts     may disable the sockets   pid file    withdraws
//	starting   "ready"         old         old                       old         old
//	permitted  "serving"       old         nobody                    successor   old
//	replaced   the old's exit  successor   successor                 successor   successor
//
// A failure in either of the first two ends the successor, and gives everything back to the old
// process. A successor that has said "serving" has requests, and is never killed.
type handover struct {
	app     *lifecycle.App
	sockets *exchange
	pidFile *pidFile
	cut     context.Context // It ends when the old process has no more time to wait.

	successor *process
	channel   *channel
	messages  <-chan message
	exported  int // This was the exchange's revision when the successor was started.

	reloads <-chan struct{}
	hangUps chan os.Signal

	status       string // This says why the successor is not ready.
	attached     bool   // It has sent a message.
	closing      bool   // It has begun to treat the sockets as a final stop does.
	reloadPassed bool   // It has been told to reload.
}

// run returns nil once the successor is serving. Otherwise it has ended the successor.
func (h *handover) run(ctx context.Context) error {
	claimed, err := h.awaitReady(ctx)
	if err == nil {
		err = h.sockets.lend(claimed, h.exported)
	}
	if err != nil {
		return h.giveUp(err)
	}

	h.pidFile.yield()
	_ = h.channel.send(message{Type: typeGo}) // If the successor has exited, reading says so.
	if err := h.awaitServing(); err != nil {
		h.sockets.settle(false)
		err = h.giveUp(err)
		h.app.Warn(pidFileWarning(h.pidFile.write()))
		return err
	}
	h.sockets.settle(true)
	return nil
}

func (h *handover) awaitReady(ctx context.Context) (claimed []string, _ error) {
	for {
		m, err := h.next(ctx, true)
		switch cause := context.Cause(ctx); {
		case errors.As(cause, new(lateError)):
			return nil, fmt.Errorf("%w: %s", cause, h.status)
		case cause != nil:
			return nil, fmt.Errorf("given up: %w", cause)
		case err != nil:
			return nil, err
		case m.Type == typeReady:
			h.status = "it had been told to take over"
			return m.Claimed, nil
		}
	}
}

// awaitServing ignores the caller's context, since the successor may have requests by now.
func (h *handover) awaitServing() error {
	limit, cancel := context.WithTimeout(h.cut, replyLimit)
	defer cancel()
	defer context.AfterFunc(h.app.Stopping(), func() {
		latch.Sleep(limit, stoppingReplyLimit)
		cancel()
	})()
	serves := func(m message) bool { return m.Type == typeServing || m.Type == typeClosing }
	err := h.readUntil(limit, serves)
	if err != nil && errors.Is(err, limit.Err()) {
		err = h.readBriefly(serves)
		if errors.Is(err, context.DeadlineExceeded) {
			// It has accepted nothing. On SIGTERM it could wake, take over and disable the sockets in its drain.
			h.successor.kill()
			return errors.New("the successor stalled after it was told to take over, and was killed")
		}
	}
	if err == nil && h.successor.ended() {
		// A successor that was stopped has ended the service. One that was killed has left the sockets whole.
		if h.closing || h.readBriefly(func(m message) bool { return m.Type == typeClosing }) == nil {
			return nil
		}
		return errExited
	}
	return err
}

func (h *handover) readBriefly(wanted func(message) bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), lastLook)
	defer cancel()
	return h.readUntil(ctx, wanted)
}

func (h *handover) readUntil(ctx context.Context, wanted func(message) bool) error {
	for {
		if m, err := h.next(ctx, false); err != nil || wanted(m) {
			return err
		}
	}
}

// next returns the successor's next message, and passes reloads on meanwhile. A successor that is
// starting acts on them only later, so one is enough.
func (h *handover) next(ctx context.Context, starting bool) (message, error) {
	// The channel does not end with the successor if a process that it started too early holds it.
	look := time.NewTicker(lastLook)
	defer look.Stop()
	for ended := false; ; {
		select {
		case m, open := <-h.messages:
			if !open {
				return m, errExited
			}
			return m, h.note(m)
		case <-h.reloads:
			h.passReloadOn(starting)
		case <-h.hangUps:
			h.passReloadOn(starting)
		case <-look.C:
			if ended {
				return message{}, errExited
			}
			ended = h.successor.ended()
		case <-ctx.Done():
			return message{}, ctx.Err()
		}
	}
}

func (h *handover) note(m message) error {
	h.attached = true
	switch m.Type {
	case typeStatus:
		h.status = m.Text
	case typeClosing:
		h.closing = true
	case typeFailed:
		return fmt.Errorf("the successor failed: %s", m.Text)
	}
	return nil
}

func (h *handover) passReloadOn(once bool) {
	if !once || !h.reloadPassed {
		h.reloadPassed = true
		_ = h.channel.send(message{Type: typeReload}) // A successor that has exited needs none.
	}
}

// giveUp ends the successor. The channel stays open until then, since the successor would take its
// end for the death of this process.
func (h *handover) giveUp(err error) error {
	defer h.close()
	h.successor.end(h.cut)
	if !h.attached { // This process may have been frozen while the successor made its announcements.
		_ = h.readBriefly(func(message) bool { return true })
	}
	if errors.Is(err, errExited) {
		err = fmt.Errorf("%w: %s (%s)", err, h.successor.outcome(), h.status)
	}
	return err
}

// release leaves the service to the successor, with any reload that came at the last moment.
func (h *handover) release() {
	defer h.close()
	signal.Stop(h.hangUps)
	if len(h.hangUps) > 0 || len(h.reloads) > 0 {
		h.passReloadOn(false)
	}
}

// stopSuccessor is for a stop that came as the successor took over. The successor drains within its
// own limits. This process waits, since a supervisor may kill what is left once it has exited.
func (h *handover) stopSuccessor() {
	defer h.close()
	// A supervisor may have signalled it too, and a second signal would cut its requests.
	if h.channel.send(message{Type: typeStop}) != nil {
		h.successor.terminate()
	}
	if !h.successor.wait(h.cut) {
		h.app.Warn(warning.New("successor still draining", fmt.Errorf("the successor, process %d, is still draining", h.successor.pid)))
	} else if h.successor.failed() {
		h.app.Warn(warning.New("successor did not stop cleanly", fmt.Errorf("the successor did not stop cleanly: %s", h.successor.outcome())))
	}
}

func (h *handover) close() {
	signal.Stop(h.hangUps)
	_ = h.channel.Close()
	for range h.messages { // Its reader ends now.
	}
	h.successor.release()
	h.sockets.endOverlap()
}

// A lateError is the limit that a successor has passed.
type lateError time.Duration

func (e lateError) Error() string {
	return fmt.Sprintf("the successor was not ready within %v", time.Duration(e))
}

func reloadsOnHangUp(app *lifecycle.App) bool {
	return slices.ContainsFunc(app.Snapshot().Parts, func(p lifecycle.PartStatus) bool { return p.Kind == "reload" })
}
