package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/latch"
)

// Once adds a function that runs one time, as a migration or a Kubernetes Job does. It is
// called when the app has started, without waiting for health checks. When it and any others
// like it have returned, the app stops. If a stop comes first, the drain waits for the function,
// and its context stays live until it is cut. To hear of the stop sooner, use [UntilDrain].
//
// The exit code is 0 only if the function returned nil before its context ended. There is no
// pre-stop delay, unless the app has a server that does not stop last.
func (a *App) Once(name string, run func(context.Context) error, opts ...PartOption) Part {
	p := a.newPart(name, kindOnce, run != nil, opts)
	replaceable(p, func(standIn call.Func) { run = standIn })
	p.serve(newLoop(func(host *Host) {
		// A caller who has seen the start succeed can count on the call, however soon a stop follows.
		if !latch.ClosedBefore(p.health.running.Done(), p.health.stopping.Done()) {
			return
		}
		for scope := range host.terms(p.health.stopping) {
			if p.runToTheEnd(scope, run) {
				break
			}
		}
		if !slices.ContainsFunc(a.graph.parts, (*part).isUnfinished) {
			p.health.stop(reasonDone, fmt.Errorf("%s has finished", name))
		}
	}))
	return a.add(p)
}

// isUnfinished reports whether the part must finish for the exit code to be 0, and has not.
func (p *part) isUnfinished() bool { return p.traits.mustFinish && !p.condition().finished }

// runToTheEnd finishes the part or kills it, and reports false if its function could not be called.
func (p *part) runToTheEnd(scope *Host, f call.Func) (called bool) {
	task := &core.Task{Method: "once"}
	ctx, err := beginTask(UntilCut(scope.life), task)
	if err != nil {
		return false
	}
	defer task.End()
	switch o := p.callTask(ctx, task, f); {
	case o.err == nil && ctx.Err() != nil: // Many functions return nil when they are told to give up.
		p.die(PhaseRun, fmt.Errorf("interrupted: %w", context.Cause(ctx)))
	case o.err == nil:
		p.finish()
	case errors.Is(o.err, context.Canceled) && ctx.Err() != nil:
		p.die(PhaseRun, fmt.Errorf("interrupted (%w): %w", context.Cause(ctx), o.err))
	default:
		p.die(PhaseRun, o.err)
		<-o.Done() // The drain must wait for a function that hangs.
	}
	return true
}
