package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/warning"
)

// maxListed is how much cut work is named for each part. The rest is counted.
const maxListed = 32

// A cut is the list of what one part had in flight when its time was up.
type cut struct {
	host    *Host
	step    *step
	mark    call.Mark // The server's Cut runs under this.
	at      time.Time
	vouched bool // The server says that it holds nothing else.
	count   int
	tasks   []*core.Task // These are the oldest, up to maxListed.
	listed  []Work       // There is one for each of tasks.
	err     error
}

// seal closes the part to new work and lists what it still has.
func (h *Host) seal() *cut {
	h.enlist()
	h.tasks.Seal()
	c, tasks := &cut{host: h, at: time.Now()}, h.tasks.List()
	if held := h.ledger.read().held; held != nil {
		more, err := ask(c.guard("SetHeld"), held)
		c.vouched = err == nil
		running := setOf(tasks) // One may have ended between the two listings.
		for _, t := range more {
			if !running[t] {
				tasks = append(tasks, t)
			}
		}
	}
	slices.SortFunc(tasks, func(x, y *core.Task) int { return h.tasks.Began(&x.Entry).Compare(h.tasks.Began(&y.Entry)) })
	c.count, c.tasks = len(tasks), tasks[:min(len(tasks), maxListed)]
	for _, t := range c.tasks {
		c.listed = append(c.listed, c.describe(t))
	}
	if c.count > 0 {
		c.err = warning.New(messageCut, fmt.Errorf("%d in flight: %w", c.count, ErrCut))
	}
	return c
}

func (c *cut) guard(label string) guard {
	return guard{journal: c.host.part.journal, part: c.host.part.name, phase: PhaseForce, label: label}
}

// describe gives the age that t had at the cut.
func (c *cut) describe(t *core.Task) Work {
	w := c.host.describe(t)
	w.Age = max(w.Age-time.Since(c.at), 0)
	return w
}

// record names the work in the report and the log. Fatal says that the cut makes the exit code 1.
func (c *cut) record(fatal bool) {
	// If the routes cannot be had, that is reported, and the work is named without them.
	routes, _ := ask(c.guard("Route"), func() (routes []string) {
		for _, t := range c.tasks {
			route := ""
			if t.Route != nil {
				route = printable(t.Route.String())
			}
			routes = append(routes, route)
		}
		return routes
	})
	for i, route := range routes {
		c.listed[i].Route = route
	}
	c.host.part.journal.cut(c.host.part.name, c.listed, c.count, fatal)
}

// abandon says where a part that outlasted its deadline is stuck.
func (c *cut) abandon(t *turn) {
	p := t.part
	f := Failure{Part: p.name, Phase: PhaseForce, Fatal: !p.last && !p.traits.expendable}
	if running := c.markRunning(); running > 0 {
		f.Err = warning.New(messageCut, fmt.Errorf("%d still running: %w", running, ErrAbandoned))
	} else {
		f.Err = fmt.Errorf("did not stop: %w", ErrAbandoned)
		f.Stack = cmp.Or(p.journal.stacks.Of(&p.mark), p.journal.stacks.Of(&t.mark), p.journal.stacks.Of(&c.mark))
	}
	p.journal.fail(f)
	c.err = errors.Join(c.err, f.Err)
}

// markRunning marks the work that is still running, and returns how much there is. That work
// takes the places in the list of work that has ended, since a handler that outlives its pool must be named.
func (c *cut) markRunning() int {
	running := c.host.tasks.List()
	unlisted := setOf(running)
	var free []int
	for i, t := range c.tasks {
		c.listed[i].Abandoned = unlisted[t]
		if !unlisted[t] {
			free = append(free, i)
		}
		delete(unlisted, t)
	}
	for t := range unlisted {
		if len(free) == 0 {
			break
		}
		i := free[len(free)-1]
		free, c.tasks[i], c.listed[i] = free[:len(free)-1], t, c.describe(t)
		c.listed[i].Abandoned = true
	}
	for i, t := range c.tasks {
		if c.listed[i].Abandoned {
			c.listed[i].Stack = c.host.part.journal.stacks.Of(&t.Mark)
		}
	}
	return len(running)
}

// cutLeftovers ends the tasks that a start left behind when it failed. Its server is
// not called, since it never ran.
func (h *Host) cutLeftovers() {
	p, c := h.part, h.seal()
	h.cut.Fire(ErrCut)
	ctx, cancel := context.WithTimeout(context.Background(), p.limits.Force)
	defer cancel()
	if !h.tasks.Wait(ctx) {
		c.markRunning()
		p.journal.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: fmt.Errorf("follow-up work: %w", ErrAbandoned)})
	}
	c.record(false)
}
