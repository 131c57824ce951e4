// Package upgrade replaces a running service with the binary that is now at its path, with no
// request lost and no connection refused.
//
// The old process starts the new one with the same arguments and environment, and passes it the
// socket of each server that is built on package netserver. The successor accepts on none of them
// until its whole app is ready. Then the old process drains and exits. If the successor fails, it is
// ended, and the old process serves on as if nothing had happened.
//
// The two processes overlap, so both run their workers for a while, and the successor cannot get an
// exclusive lock that the old process holds.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/lifecycle"
)

// An Option configures [Attach].
type Option struct{ apply func(*Upgrader) }

// PIDFile keeps the id of the process that is serving in the file at path. The file is written once
// the app is ready, replaced atomically by each successor, and removed at the final stop. An empty
// path writes nothing. The file is no lock: give each instance its own.
func PIDFile(path string) Option {
	return Option{func(u *Upgrader) { u.pidFile.path = strings.TrimSpace(path) }}
}

// Timeout is how long a successor has to become ready. The default is 70 s, a little more than the
// default start limit, so that a successor can say why it failed.
func Timeout(d time.Duration) Option { return Option{func(u *Upgrader) { u.timeout = d }} }

// Path names the program that a successor is started from, such as "/srv/shop/current/shop". By
// default that is the path by which this one was started. An empty path changes nothing.
func Path(path string) Option { return Option{func(u *Upgrader) { u.path = strings.TrimSpace(path) }} }

// Dir names the directory that a successor is started in, such as "/srv/shop/current". It is needed
// if a supervisor enters a symbolic link, sets no PWD, and starts the program by a relative path, since
// the kernel keeps only the link's target. An empty directory changes nothing.
func Dir(dir string) Option { return Option{func(u *Upgrader) { u.dir = strings.TrimSpace(dir) }} }

// An Upgrader upgrades one app.
type Upgrader struct {
	app       *lifecycle.App
	pidFile   pidFile
	timeout   time.Duration
	path, dir string // These are as the options gave them.
	program   program
	leadsUnit bool // Systemd started this process, and ends the unit when it exits.
	sockets   *exchange
	worker    atomic.Pointer[context.Context] // It is nil until the worker has started.

	// Each of these holds at most one token.
	reloaded    chan struct{} // This process has begun a reload, which a successor needs too.
	reloadAsked chan struct{} // The predecessor has passed a reload on.
	replaced    chan struct{} // The observer has heard of everything up to the replacement.
}

// Attach makes app upgrade on SIGUSR2, and take over if this process is a successor. It adds a
// worker named "upgrade".
//
// Call it before the app starts, and before the program changes its directory or starts any other
// process: a successor holds its predecessor's descriptors, and they would leak until then.
func Attach(app *lifecycle.App, opts ...Option) *Upgrader {
	u := &Upgrader{
		app: app, timeout: 70 * time.Second, sockets: newExchange(app.Stopping()),
		reloaded: make(chan struct{}, 1), reloadAsked: make(chan struct{}, 1), replaced: make(chan struct{}, 1),
	}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(u)
		}
	}
	if u.timeout <= 0 {
		door.To(app).Refuse(fmt.Errorf("upgrade.Timeout is %v: want a duration above zero", u.timeout))
	}
	door.To(app).Refuse(u.pidFile.check())

	takeover, err := findPredecessor()
	var inheritedPath string
	door.To(app).Refuse(err)
	if takeover != nil {
		takeover.attach(u)
		inheritedPath = takeover.offer.Path // Its own arguments may no longer lead there.
	}
	u.program, err = thisProgram(u.path, u.dir, inheritedPath)
	door.To(app).Refuse(err)
	u.leadsUnit = takeover == nil && leadsUnit()
	door.To(app).WrapContext(func(ctx context.Context) context.Context { return sockets.WithExchange(ctx, u.sockets) })
	app.Worker("upgrade", u.work, lifecycle.ReportsReady())
	app.Observe(u.observe)
	return u
}

func (u *Upgrader) observe(_ context.Context, e lifecycle.Event) error {
	switch e := e.(type) {
	case lifecycle.StepBegan:
		if e.Phase == lifecycle.PhaseReload {
			nudge(u.reloaded)
		}
	case lifecycle.Replaced:
		nudge(u.replaced)
	case *lifecycle.Report:
		u.sockets.closeInherited()
		return pidFileWarning(u.pidFile.remove())
	}
	return nil
}

// work lasts until the shutdown begins, which makes the drain wait for an upgrade that has to be undone.
func (u *Upgrader) work(ctx context.Context) error {
	u.worker.Store(&ctx)
	signals := make(chan os.Signal, 1)
	defer notifyUpgrades(signals)()
	lifecycle.Ready(ctx)

	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { u.followStart(ctx) })
	tasks.Go(func() { u.followPredecessor(ctx) })
	for {
		select {
		case <-signals:
			tasks.Go(func() { _ = u.Upgrade(context.Background()) }) // It has reported any failure.
		case <-ctx.Done():
			return nil
		}
	}
}

// followStart does what is due once the app is serving, and once it is ready.
func (u *Upgrader) followStart(ctx context.Context) {
	for now := range u.app.Watch(ctx) {
		if now.Serving { // A successor has taken over by now, even if it has stopped being ready since.
			u.sockets.beginAccepting()
		}
		if now.Ready {
			u.app.Warn(pidFileWarning(u.pidFile.writeUnlessYielded()))
			return
		}
	}
}

// followPredecessor makes the reloads that the predecessor passes on. They wait for the takeover, since
// a part that is still starting may already have read what was changed.
func (u *Upgrader) followPredecessor(ctx context.Context) {
	select {
	case <-u.sockets.accept:
	case <-ctx.Done():
	}
	for {
		select {
		case <-u.reloadAsked:
			_ = u.app.Reload(ctx) // It has reported any failure.
		case <-ctx.Done():
			return
		}
	}
}

// Upgrade starts a successor, and returns nil once that is serving and this process has begun to
// drain. Otherwise the successor has been ended, the app goes on, and the error, which is also
// logged, says which part failed and why. Ending ctx, or a stop, gives the upgrade up.
//
// It is refused during the start, during another upgrade, and where it cannot work: as PID 1, under
// "go run", on Windows, and in a systemd unit that would end with this process. A handler may call it.
func (u *Upgrader) Upgrade(ctx context.Context) error {
	attempt := func(cut context.Context) error {
		var done *handover
		err := door.To(u.app).HandOver(func(traceParent string) (pid int, err error) {
			done, err = u.handOver(ctx, cut, traceParent)
			if err != nil {
				return 0, err
			}
			return done.successor.pid, nil
		})
		if done != nil && err != nil {
			done.stopSuccessor()
		} else if done != nil {
			select {
			case <-u.replaced:
			case <-time.After(replyLimit): // An observer that is far behind misses events.
			}
			done.release()
		}
		return err
	}
	worker := u.worker.Load()
	if worker == nil {
		return attempt(ctx) // It is refused, since the app has not started.
	}
	return lifecycle.Do(lifecycle.UntilCut(*worker), "upgrade", attempt)
}

// handOver returns once a successor is serving. It starts another if a server has come up meanwhile,
// since the first has no way to get that socket.
func (u *Upgrader) handOver(ctx, cut context.Context, traceParent string) (*handover, error) {
	untilStop := latch.Under(ctx)
	defer untilStop.Fire(nil)
	defer context.AfterFunc(u.app.Stopping(), func() { untilStop.Fire(lifecycle.ErrStopping) })()
	ctx, cancel := context.WithTimeoutCause(untilStop, u.timeout, lateError(u.timeout))
	defer cancel()
	for announced := false; ; announced = true {
		h, err := u.launch(cut, traceParent)
		if err == nil {
			err = h.run(ctx)
			announced = announced || h.attached
		}
		switch {
		case err == nil:
			return h, nil
		case errors.Is(err, errLateServer) && ctx.Err() == nil:
		case announced: // The successor may have replaced this process's announcements with its own.
			door.To(u.app).Reannounce()
			return nil, err
		default:
			return nil, err
		}
	}
}
