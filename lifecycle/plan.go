package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/internal/settings"
)

// Plan returns, as text, what will start and stop in which order, with the limits and the
// platform that is assumed. Parts on one line go side by side. It runs nothing, so a test can
// compare it with a file that reviewers read. The layout is for people and may change.
func (a *App) Plan() string {
	plan := a.phases.makePlan()
	a.graph.mu.Lock()
	defer a.graph.mu.Unlock()
	parts := a.graph.parts
	beforeDrain, inDrain := stoppingSteps(parts)

	var b strings.Builder
	section := func(title string, steps [][]*part) {
		b.WriteString(title + "\n")
		for i, step := range steps {
			var names []string
			for _, p := range step {
				names = append(names, fmt.Sprintf("%s (%s)", p.name, p.traits.name))
			}
			fmt.Fprintf(&b, "  %d. %s\n", i+1, strings.Join(names, ", "))
		}
	}
	fmt.Fprintf(&b, "platform: %s", cmp.Or(a.config.resolved.Where.Name, "none"))
	if limit, ok := plan.PlatformLimit(); ok {
		fmt.Fprintf(&b, ", with a limit of %v", limit)
	}
	section(fmt.Sprintf("\nstart, within %v:", plan.Start), startingSteps(parts))
	section("at the signal, stop being ready:", beforeDrain)
	b.WriteString(describeDelay(plan))
	section(fmt.Sprintf("drain, within %v, and then cut, within %v:", plan.Grace, plan.Force), inDrain)
	section(fmt.Sprintf("close, within %v:", plan.Close), closingSteps(parts))
	fmt.Fprintf(&b, "flush, within %v\nlongest shutdown: %v\n", plan.Flush, plan.Total())
	return b.String()
}

func describeDelay(plan settings.Plan) string {
	switch {
	case plan.LongestDelay > plan.Delay:
		return fmt.Sprintf("serve on for %v to %v, until no request has come for %v\n", plan.Delay, plan.LongestDelay, plan.Quiet)
	case plan.Delay > 0:
		return fmt.Sprintf("serve on for %v\n", plan.Delay)
	}
	return ""
}

// startingSteps leaves out what is open already.
func startingSteps(parts []*part) (steps [][]*part) {
	stepOf := make(map[*part]int, len(parts))
	for _, p := range slices.Backward(dependantsFirst(edgeStart, parts)) {
		for _, dep := range p.dependencies(edgeStart) {
			if dep.onlyCloses {
				stepOf[p] = max(stepOf[p], stepOf[dep])
			} else {
				stepOf[p] = max(stepOf[p], stepOf[dep]+1)
			}
		}
	}
	for _, p := range parts {
		if p.onlyCloses {
			continue
		}
		for len(steps) <= stepOf[p] {
			steps = append(steps, nil)
		}
		steps[stepOf[p]] = append(steps[stepOf[p]], p)
	}
	return steps
}

func stoppingSteps(parts []*part) (beforeDrain, inDrain [][]*part) {
	var order stopOrder
	order.begin(parts, func(p *part) {
		if p.server == nil {
			order.finish(p)
		} else {
			order.queue(p, false)
		}
	})
	rehearse := func(draining bool) (steps [][]*part) {
		for step := order.next(draining, false); len(step) > 0; step = order.next(draining, false) {
			slices.SortFunc(step, func(x, y *part) int { return x.index - y.index })
			steps = append(steps, step)
			for _, p := range step {
				order.finish(p)
			}
		}
		return steps
	}
	beforeDrain = rehearse(false)
	return beforeDrain, rehearse(true)
}

func closingSteps(parts []*part) (steps [][]*part) {
	for _, p := range closingOrder(parts) {
		if p.closes {
			steps = append(steps, []*part{p})
		}
	}
	return steps
}
