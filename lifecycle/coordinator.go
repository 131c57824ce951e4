package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/settings"
	"github.com/lastcall/lastcall/internal/warning"
)

// The coordinator takes an app through its phases, top to bottom, on one goroutine.
type coordinator struct {
	config   *config
	graph    *graph
	health   *health
	journal  *journal
	log      *logger
	traffic  *traffic
	handover *handover

	// These are fixed once the app has started.
	wrappers     []func(context.Context) context.Context
	flushHooks   []call.Func
	base         context.Context // The parts' contexts derive from it.
	plan         settings.Plan
	failedWiring *Failure      // This is why the function given to Main failed.
	spent        time.Duration // That function has used up this much of the grace period.

	draining latch.Latch
	done     chan struct{} // It is closed when the report is final.
	report   *Report
}

// launch starts the coordinator's goroutine, unless that has been done.
func (c *coordinator) launch(ctx context.Context) {
	if !c.graph.freeze() {
		return
	}
	c.plan = c.makePlan()
	c.config.Limits, c.log.plan = c.plan.Limits, c.plan
	c.journal.startDelivery(len(c.graph.parts), func(err error) { c.health.warn("", err) })
	go func() {
		defer close(c.done)
		starter := c.startup(ctx)
		starter.followUntil(func() bool { return false }) // Optional parts may still be retrying.
		c.shutdown()
	}()
}

// makePlan fits the limits to the parts that have been added so far.
func (c *coordinator) makePlan() settings.Plan {
	c.graph.mu.Lock()
	defer c.graph.mu.Unlock()
	needs := settings.Needs{Flush: len(c.flushHooks) > 0}
	for _, p := range c.graph.parts {
		needs.Withdraw = needs.Withdraw || p.kind == kindAnnouncement
		needs.Delay = needs.Delay || p.takesTraffic()
		needs.Close = needs.Close || p.closes
	}
	return c.config.resolved.Plan(needs)
}

func (c *coordinator) wait() *Report {
	<-c.done
	return c.report
}

func (c *coordinator) startup(ctx context.Context) *starter {
	began := StepBegan{Phase: PhaseStartup, Limit: c.config.Start}
	began.Successor, began.Link = c.handover.isSuccessor(), c.handover.link
	endPhase := c.beginPhase(began)
	c.prepare(ctx)
	s := &starter{health: c.health, base: c.base, limit: c.config.Start, closeLate: c.closeLate, onStarted: func() {
		c.hold(PhaseStartup)
		c.health.set(func(s *appState) { s.started = s.reason == "" })
		c.beginTakeOver()
	}}
	if c.validate() {
		s.startAll(c.graph.parts)
	}
	endPhase(Step{})
	if !c.health.stopping.Fired() {
		c.health.setPhase(PhaseRun)
		c.health.running.Fire(nil)
	}
	return s
}

// prepare makes the context that the parts start with, and gives each its first scope.
func (c *coordinator) prepare(ctx context.Context) {
	// A worker may run an app of its own, which must not take over what a test asks of the outer one.
	c.base = door.With(context.WithoutCancel(ctx), door.Test{SkipDelay: door.Of(ctx).SkipDelay})
	for _, wrap := range c.wrappers {
		g, base := guard{journal: c.journal, phase: PhaseStartup, label: "WrapContext", limit: c.config.Start, within: c.health.stopping, fatal: true}, c.base
		if wrapped, err := ask(g, func() context.Context { return context.WithoutCancel(wrap(base)) }); err == nil {
			c.base = wrapped
		} else {
			c.health.stop(reasonFailure, g.failure(err, "").located())
		}
	}
	for _, p := range c.graph.parts {
		p.host.Store(newHost(c.base, p))
	}
}

// validate reports every reason not to start, or else the settings that will not do what they seem to.
func (c *coordinator) validate() (valid bool) {
	var refusals []Failure
	if c.failedWiring != nil {
		refusals = append(refusals, *c.failedWiring)
	}
	refuse := func(part string, err error) {
		if err != nil {
			refusals = append(refusals, Failure{Part: part, Phase: PhaseStartup, Err: err, Fatal: true})
		}
	}
	for _, err := range slices.Concat(c.graph.refusals, c.plan.Faults) {
		refuse("", err)
	}
	if c.graph.has(kindReload) && slices.Contains(c.config.signals, os.Signal(syscall.SIGHUP)) {
		refuse("", errors.New("SIGHUP cannot both stop the app (Signals) and reload it (OnReload)"))
	}
	c.graph.validate(refuse)
	c.admitTest(refuse)

	for _, f := range refusals {
		c.journal.fail(f)
	}
	if len(refusals) > 0 {
		c.health.stop(reasonFailure, refusals[0].located())
		return false
	}
	for _, err := range c.config.resolved.Ignored {
		c.health.warn("", warning.New("variable ignored", err))
	}
	for _, err := range c.plan.Warnings {
		c.health.warn("", err)
	}
	return true
}

// beginPhase begins a step that concerns the whole app, and returns the function that ends it.
func (c *coordinator) beginPhase(e StepBegan) (end func(totals Step)) {
	c.health.setPhase(e.Phase)
	step, over := c.journal.begin(e), latch.New()
	var reporter sync.WaitGroup
	if e.Phase != PhasePreStop {
		reporter.Go(func() { c.reportProgress(over, e.Phase) })
	}
	return func(totals Step) {
		over.Fire(nil)
		reporter.Wait()
		if e.Phase != PhaseStartup { // That phase is held earlier, before the app turns ready.
			c.hold(e.Phase)
		}
		step.end(totals)
	}
}

// hold keeps a phase open for as long as a test asks.
func (c *coordinator) hold(phase Phase) {
	if hold := door.Of(c.base).Hold; hold != nil {
		if release := hold(string(phase)); release != nil {
			<-release
		}
	}
}

// admitTest makes the changes that a test has asked for, through package lifecycletest.
func (c *coordinator) admitTest(refuse func(part string, err error)) {
	test := door.Of(c.base)
	if test.SkipDelay {
		c.plan.Delay, c.plan.LongestDelay = 0, 0
	}
	for name, standIn := range test.StandIns {
		if i := slices.IndexFunc(c.graph.parts, func(p *part) bool { return p.name == name }); i < 0 {
			refuse("", fmt.Errorf("there is no part named %q to replace", name))
		} else {
			refuse(name, c.graph.parts[i].replace(standIn))
		}
	}
}

const (
	firstProgress = 2 * time.Second
	maxProgress   = 8 // So many parts are named each time.
)

// reportProgress says what a slow phase is waiting for, at growing intervals, until ctx ends.
func (c *coordinator) reportProgress(ctx context.Context, phase Phase) {
	for pause := firstProgress; latch.Sleep(ctx, pause); pause *= 2 {
		awaited := c.health.snapshot().Awaited
		for _, work := range awaited[:min(len(awaited), maxProgress)] {
			c.journal.emit(Waiting{Phase: phase, For: work})
		}
	}
}
