package lifecycle

import (
	"slices"
	"sync"
)

// The graph knows which parts exist and what depends on what. Once it is frozen
// nothing changes it, and the run reads it without the lock.
type graph struct {
	mu       sync.Mutex
	frozen   bool
	parts    []*part // in the order added, so each comes after its dependencies
	refusals []error
}

// change calls f, which alters what the app will start with.
func (g *graph) change(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.frozen {
		panic("lifecycle: the app has started, so nothing can be added to it")
	}
	f()
}

// freeze reports whether this call was the first.
func (g *graph) freeze() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	first := !g.frozen
	g.frozen = true
	return first
}

func (g *graph) add(p *part) {
	g.change(func() {
		g.parts = append(g.parts, p)
		for _, dep := range p.deps {
			dep.dependants = append(dep.dependants, p)
		}
		p.app.health.include(p)
	})
}

func (g *graph) list() []*part {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.parts
}

func (g *graph) has(k kind) bool {
	return slices.ContainsFunc(g.list(), func(p *part) bool { return p.kind == k })
}

// dependantsFirst lists each of roots after all that depends on it, however
// remotely, and otherwise keeps the order in which the parts were added.
func dependantsFirst(roots ...*part) []*part {
	var order []*part
	placed := make(map[*part]bool, len(roots))
	var place func(*part)
	place = func(p *part) {
		if placed[p] {
			return
		}
		placed[p] = true
		for _, d := range p.dependants {
			place(d)
		}
		order = append(order, p)
	}
	for _, p := range roots {
		place(p)
	}
	return order
}

// holdsUpADrain reports whether p depends on a server or worker, however remotely.
func (p *part) holdsUpADrain(seen map[*part]bool) bool {
	for _, dep := range p.deps {
		if !seen[dep] {
			if seen[dep] = true; dep.server != nil || dep.holdsUpADrain(seen) {
				return true
			}
		}
	}
	return false
}
