package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// maxListed is how much cut work is named for each part. The rest is counted.
const maxListed = 32

// A cut is the list of what one part had in flight when its time was up.
type cut struct {
	host    *Host
	step    *step
	at      time.Time
	vouched bool // the server says that it holds nothing else
	count   int
	tasks   []*Task // the oldest, up to maxListed
	listed  []Work  // one for each of tasks
	err     error
}

// seal closes the part to new work and lists what it still has.
func (h *Host) seal() *cut {
	h.tasks.seal()
	h.mu.Lock()
	held := h.held
	h.mu.Unlock()
	c, tasks := &cut{host: h, at: time.Now(), vouched: held != nil}, h.tasks.list()
	if c.vouched {
		more, err := ask(held)
		c.vouched = err == nil
		running := setOf(tasks) // One may have ended between the two listings.
		for _, t := range more {
			if t != nil && !running[t] {
				if t.host == nil {
					t.host = h
				}
				tasks = append(tasks, t)
			}
		}
	}
	slices.SortFunc(tasks, func(x, y *Task) int { return cmp.Compare(x.began, y.began) })
	c.count, c.tasks = len(tasks), tasks[:min(len(tasks), maxListed)]
	for _, t := range c.tasks {
		c.listed = append(c.listed, c.describe(t))
	}
	if c.count > 0 {
		c.err = fmt.Errorf("%d in flight: %w", c.count, ErrCut)
	}
	return c
}

func setOf(tasks []*Task) map[*Task]bool {
	set := make(map[*Task]bool, len(tasks))
	for _, t := range tasks {
		set[t] = true
	}
	return set
}

// describe gives t's age at the cut.
func (c *cut) describe(t *Task) Work {
	w := t.describe()
	w.Age = max(w.Age-time.Since(c.at), 0)
	return w
}

func (c *cut) record() {
	routes, _ := ask(func() (routes []string) { // Without them the work is still named.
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
	c.host.part.app.journal.cut(c.listed, c.count)
}

// abandon says where a part that outlasted its deadline is stuck.
func (c *cut) abandon(t *turn) {
	p := t.part
	f := Failure{Part: p.name, Phase: PhaseForce, Fatal: !p.last && p.kind != kindCheck && p.kind != kindAnnouncement}
	if running := c.markRunning(); running > 0 {
		f.Err = fmt.Errorf("%d still running: %w", running, ErrAbandoned)
	} else {
		f.Err = fmt.Errorf("did not stop: %w", ErrAbandoned)
		f.Stack = cmp.Or(t.step.stack(), c.step.stack())
	}
	p.app.journal.fail(f)
	c.err = errors.Join(c.err, f.Err)
}

// markRunning marks the work that is still running, and lets it take the
// places of work that has ended: a handler that outlives its pool must be named.
func (c *cut) markRunning() int {
	running := c.host.tasks.list()
	unlisted := setOf(running)
	var free []int
	for i, t := range c.tasks {
		if c.listed[i].Abandoned = unlisted[t]; !unlisted[t] {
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
			c.listed[i].Stack = c.host.part.app.journal.stacks.of(t)
		}
	}
	return len(running)
}

// cutLeftovers ends the tasks that a start left behind when it failed. Its server is
// not called, since it never ran.
func (h *Host) cutLeftovers() {
	p, c := h.part, h.seal()
	h.cut.fire(ErrCut)
	ctx, cancel := context.WithTimeout(context.Background(), p.app.cfg.force)
	defer cancel()
	if !h.tasks.wait(ctx) {
		c.markRunning()
		p.app.journal.fail(Failure{Part: p.name, Phase: PhaseStartup, Err: fmt.Errorf("follow-up work: %w", ErrAbandoned)})
	}
	c.record()
}
