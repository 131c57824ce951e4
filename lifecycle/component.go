package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/latch"
)

// A Func is a function or method in any of the shapes that starting and stopping usually have.
type Func interface {
	func() | func() error | func(context.Context) | func(context.Context) error | context.CancelFunc
}

// plain gives f the one shape that the app calls. It returns nil for nil.
func plain[F Func](f F) call.Func {
	if f == nil {
		return nil
	}
	return func(ctx context.Context) error {
		switch f := any(f).(type) {
		case func():
			f()
		case context.CancelFunc:
			f()
		case func(context.Context):
			f(ctx)
		case func() error:
			return f()
		case func(context.Context) error:
			return f(ctx)
		}
		return nil
	}
}

// Component adds something that has a Start, which returns once it is running, and a Stop, which
// waits for its work. The app is ready only after start has returned. Stop is called if start
// succeeded, after the servers have drained, within the grace period and before any closer. Both
// have a context that lasts until the cut, except that a shutdown ends that of an unfinished start.
//
// Components start in the order added and stop in the reverse, as they would with defer
// statements. Otherwise each is a worker, and takes the options of [App.Worker]. For a Start that
// blocks, use [Runner].
func Component[Start, Stop Func](app *App, name string, start Start, stop Stop, opts ...PartOption) Part {
	run := func(ctx context.Context) error {
		life := latch.Under(UntilCut(ctx))
		defer life.Fire(ErrStopping)
		release := life.Follow(ctx)
		err := plain(start)(life)
		release()
		if err != nil {
			return err
		}
		Ready(ctx)
		<-ctx.Done()
		return plain(stop)(UntilCut(ctx))
	}
	return app.addComponent(name, run, start != nil && stop != nil, append([]PartOption{ReportsReady()}, opts...))
}

// Runner is like [Component], for something whose Run blocks until its Close is called. The drain
// waits for both, and the context of run ends as close is called. If run fails before that, close
// is called too, and the part has died as a worker does.
func Runner[Run, Close Func](app *App, name string, run Run, close Close, opts ...PartOption) Part {
	work := func(ctx context.Context) error {
		running := call.Start(ctx, nil, plain(run))
		if latch.ClosedBefore(running.Done(), ctx.Done()) && running.Wait() == nil {
			<-ctx.Done() // It may have left its work to other goroutines.
		}
		closeErr := plain(close)(UntilCut(ctx))
		if closeErr == nil {
			return running.Wait()
		}
		return errors.Join(running.Wait(), closeErr)
	}
	return app.addComponent(name, work, run != nil && close != nil, opts)
}

func (a *App) addComponent(name string, run call.Func, given bool, opts []PartOption) Part {
	if !given {
		run = nil
	}
	p := a.newWorker(name, run, opts)
	p.component = p.waitsForServers() // One that has asked for another place in the order keeps that.
	if previous := a.graph.lastComponent(); p.component && previous != nil {
		p.link(edgeStop, []Part{previous})
		if !previous.optional {
			p.link(edgeStart, []Part{previous})
		}
	}
	return a.add(p)
}

func (g *graph) lastComponent() *part {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range slices.Backward(g.parts) {
		if p.component {
			return p
		}
	}
	return nil
}
