package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/known"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/warning"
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
// waits for its work. Stop is called if start succeeded, after the servers have drained, within the
// grace period and before any closer. Both have a context that lasts until the cut, except that a
// shutdown ends that of an unfinished start.
//
// Components start in the order added and stop in the reverse, as they would with defer statements.
// The servers, apart from those with [StopLast], bind their ports once the required components have
// started. A start that needs a server must name it in [After]: no server then waits for that component
// or a later one. Otherwise each is a worker, and takes the options of [App.Worker].
//
// For a Start that blocks, use [Runner], and for something that has been started, [Running].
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
	work := func(ctx context.Context) error { return runUntilClosed(ctx, plain(run), plain(close)) }
	return app.addComponent(name, work, run != nil && close != nil, opts)
}

func runUntilClosed(ctx context.Context, run, close call.Func) error {
	host, running := HostOf(ctx), call.Start(ctx, nil, run)
	if latch.ClosedBefore(running.Done(), ctx.Done()) && running.Wait() == nil && !host.part.endless {
		<-ctx.Done() // It may have left its work to other goroutines.
	}
	if ctx.Err() == nil {
		// A close that signals to the run waits for ever once that has ended, and must not hide the death.
		err := cmp.Or(running.Wait(), errReturned)
		if p := host.part; p.restarts > 0 || p.forever {
			p.setTrouble(err)
		} else if !p.health.stopping.Fired() {
			Fail(ctx, err)
		}
	}
	closeErr := close(UntilCut(ctx))
	if closeErr == nil {
		return running.Wait()
	}
	if !latch.ClosedBefore(running.Done(), UntilCut(ctx).Done()) {
		host.warn(warning.New("close failed", closeErr)) // The run may never end, and this is why.
	}
	return errors.Join(running.Wait(), closeErr)
}

// Running is like [Component], for something that has been started already, such as a pool of goroutines
// that its constructor starts. Stop is called even if the app never starts.
func Running[Stop Func](app *App, name string, stop Stop, opts ...PartOption) Part {
	p := app.newPart(name, kindRunning, stop != nil, opts)
	p.serve(stopOnly{plain(stop)})
	p.opened.Store(stop != nil)
	replaceable(p, func(standIn call.Func) { p.serve(stopOnly{standIn}) })
	return app.addInOrder(p)
}

// A stopOnly is the [Server] behind [Running].
type stopOnly struct{ stop call.Func }

func (stopOnly) Start(context.Context) error         { return nil }
func (stopOnly) StopAdmitting(context.Context) error { return nil }
func (stopOnly) Cut(context.Context) error           { return nil }

// Drain treats the error of stop as a worker's would be.
func (s stopOnly) Drain(ctx context.Context) error {
	err := s.stop(ctx)
	if err == nil || !known.Closed(err) {
		return err
	}
	p := HostOf(ctx).part
	p.journal.remark(p.name, err)
	return nil
}

func (a *App) addComponent(name string, run call.Func, given bool, opts []PartOption) Part {
	if !given {
		run = nil
	}
	return a.addInOrder(a.newWorker(name, run, opts))
}

// addInOrder ties a component to those that were added before it.
func (a *App) addInOrder(p *part) Part {
	p.component = p.waitsForServers() // One that has asked for another place in the order keeps that.
	if !p.component {
		return a.add(p)
	}
	if previous := a.graph.last(func(p *part) bool { return p.component }); previous != nil {
		p.link(edgeStop, []Part{previous})
	}
	if required := a.graph.last(func(p *part) bool { return p.component && !p.optional }); required != nil {
		p.link(edgeStart, []Part{required})
	}
	return a.add(p)
}

func (g *graph) last(matches func(*part) bool) *part {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range slices.Backward(g.parts) {
		if matches(p) {
			return p
		}
	}
	return nil
}

// gateLocked makes the servers start after the components, whichever were added first. A handler would
// otherwise accept work for a component that has not started, and that a stop may keep from starting.
func (g *graph) gateLocked(p *part) {
	p.needsPort = p.takesTraffic() || slices.ContainsFunc(p.dependencies(edgeStart), func(dep *part) bool { return dep.needsPort })
	switch {
	case p.takesTraffic() && g.gate != nil:
		p.link(edgeStart, []Part{g.gate})
	case p.component && !p.optional && !p.needsPort:
		g.gate = p
		for _, server := range g.parts {
			if server.takesTraffic() {
				server.link(edgeStart, []Part{p})
				p.namedBy = append(p.namedBy, server)
			}
		}
	}
}
