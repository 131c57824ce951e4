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
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/lifecycle"
)

// An Option configures [Attach].
type Option struct{ apply func(*Upgrader) }

// PIDFile keeps the id of the process that is serving in the file at path. The file is written once
// the app is ready, replaced atomically by each successor, and removed at the final stop. An empty
// path writes nothing. The file is no lock: give each instance its own.
func PIDFile(path string) Option {
	return Option{func(u *Upgrader) { u.pidFile = pidFile(strings.TrimSpace(path)) }}
}

// Timeout is how long a successor has to become ready. The default is 70 s, a little more than the
// default start limit, so that a successor can say why it failed.
func Timeout(d time.Duration) Option { return Option{func(u *Upgrader) { u.timeout = d }} }

// An Upgrader upgrades one app.
type Upgrader struct {
	app      *lifecycle.App
	pidFile  pidFile
	timeout  time.Duration
	program  program
	sockets  *exchange
	tookOver atomic.Bool
	worker   atomic.Pointer[context.Context] // once that has started
}

// Attach makes app upgrade on SIGUSR2, and take over if this process is a successor. It adds a
// worker named "upgrade".
//
// Call it before the app starts, and before the program changes its directory or starts any other
// process: a successor holds its predecessor's descriptors, and they would leak until then.
func Attach(app *lifecycle.App, opts ...Option) *Upgrader {
	u := &Upgrader{app: app, timeout: 70 * time.Second, sockets: newExchange()}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(u)
		}
	}
	if u.timeout <= 0 {
		app.Refuse(fmt.Errorf("upgrade.Timeout is %v: want a duration above zero", u.timeout))
	}
	app.Refuse(u.pidFile.check())

	predecessor, err := findPredecessor()
	u.program = thisProgram()
	if app.Refuse(err); predecessor != nil {
		predecessor.attach(u)
		u.program.path = cmp.Or(predecessor.offer.Path, u.program.path) // Its own arguments may no longer lead there.
	}
	app.WrapContext(func(ctx context.Context) context.Context { return sockets.WithExchange(ctx, u.sockets) })
	app.Worker("upgrade", u.work, lifecycle.ReportsReady())
	app.Observe(func(_ context.Context, e lifecycle.Event) error {
		if report, ok := e.(*lifecycle.Report); ok {
			u.sockets.closeInherited()
			if !errors.Is(report.Cause, lifecycle.ErrReplaced) {
				return u.pidFile.remove()
			}
		}
		return nil
	})
	return u
}

// work lasts until the run begins, which makes the drain wait for an upgrade that has to be undone.
func (u *Upgrader) work(ctx context.Context) error {
	u.worker.Store(&ctx)
	signals := make(chan os.Signal, 1)
	defer notifyUpgrades(signals)()
	lifecycle.Ready(ctx)

	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() {
		for now := range u.app.Watch(ctx) {
			if now.Serving { // A successor has taken over by now, even if it has stopped being ready since.
				u.sockets.beginAccepting()
			}
			if now.Ready {
				if !u.tookOver.Load() { // A successor has written it, and may have a successor by now.
					u.app.Warn(u.pidFile.write())
				}
				return
			}
		}
	})
	for {
		select {
		case <-signals:
			tasks.Go(func() { _ = u.Upgrade(context.Background()) }) // It has reported any failure.
		case <-ctx.Done():
			return nil
		}
	}
}

// Upgrade starts a successor, and returns nil once that is serving and this process has begun to
// drain. Otherwise the successor has been ended, the app goes on, and the error, which is also
// logged, says which part failed and why. Ending ctx, or a stop, gives the upgrade up.
//
// It is refused during the start, during another upgrade, and where it cannot work: as PID 1, under
// "go run" and on Windows. A handler may call it.
func (u *Upgrader) Upgrade(ctx context.Context) error {
	attempt := func(worker context.Context) error {
		var next *successor
		err := u.app.HandOver(ctx, func(ctx context.Context, traceParent string) (pid int, err error) {
			if next, err = u.startSuccessor(traceParent); err != nil {
				return 0, err
			}
			if err := next.await(ctx, u.timeout, u.sockets); err != nil {
				if exit := next.end(worker); errors.Is(err, errExited) {
					err = fmt.Errorf("%w: %s", err, exit)
				}
				u.undo(next)
				next = nil
				return 0, err
			}
			return next.process.Pid, nil
		})
		if next != nil && err != nil { // A stop came as the successor took over.
			next.end(worker)
		} else if next != nil {
			next.release()
		}
		return err
	}
	worker := u.worker.Load()
	if worker == nil {
		return attempt(ctx) // It is refused, since the app has not started.
	}
	return lifecycle.Do(lifecycle.UntilCut(*worker), "upgrade", attempt)
}

// undo takes back what a successor that failed at the last moment may have been given.
func (u *Upgrader) undo(s *successor) {
	if s.permitted {
		u.sockets.share(nil)
		u.app.Warn(u.pidFile.write())
	}
}
