package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// The graph knows which parts exist and how they are tied together. Once it is frozen
// nothing changes it, and the coordinator reads it without the lock.
type graph struct {
	mu       sync.Mutex
	frozen   bool
	parts    []*part // They are in the order added, so each comes after those that it stops before.
	refusals []error

	announcements []*announcement
	gate          *part // This is the last component that the servers wait for.
}

// An edge is a set of meanings that tie a part to one that was added before it. Only a server's start
// can wait for a later part.
type edge uint8

const (
	edgeStop  edge = 1 << iota // The part stops and closes before the other.
	edgeStart                  // The part starts once the other is up, and never if that cannot start.
	edgeRead                   // The part may read the other's value, and whatever the other may read.
)

// links are one part's edges.
type links struct {
	edges          map[*part]edge // The keys are the parts that it names.
	named, namedBy []*part
	readers        func() map[*part]bool // This gives all that may read it, however remotely.
}

// change calls f, which alters what the app will start with, under the graph's lock.
func (g *graph) change(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.frozen {
		panic("lifecycle: the app has started, so nothing can be added to it")
	}
	f()
}

// freeze forbids further changes, and reports whether this call was the first.
func (g *graph) freeze() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	first := !g.frozen
	g.frozen = true
	return first
}

func (g *graph) addLocked(p *part) {
	g.gateLocked(p)
	p.index, g.parts = len(g.parts), append(g.parts, p)
	for _, other := range p.named {
		other.namedBy = append(other.namedBy, p)
	}
}

func (g *graph) has(k kind) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.parts, func(p *part) bool { return p.kind == k })
}

// link gives p an edge to each of others.
func (p *part) link(meaning edge, others []Part) {
	for _, other := range others {
		switch {
		case other == nil || other.node() == nil:
			p.refuse(errors.New("depends on a part that has not been added yet"))
		case other.node().app != p.app:
			p.refuse(fmt.Errorf("depends on %q, which belongs to another app", other.Name()))
		default:
			if p.edges == nil {
				p.edges = make(map[*part]edge)
			}
			if p.edges[other.node()] == 0 {
				p.named = append(p.named, other.node())
			}
			p.edges[other.node()] |= meaning
		}
	}
}

// dependencies lists the parts to which p has an edge with that meaning.
func (p *part) dependencies(meaning edge) []*part {
	return slices.DeleteFunc(slices.Clone(p.named), func(other *part) bool { return p.edges[other]&meaning == 0 })
}

// dependants lists the parts that have an edge with that meaning to p.
func (p *part) dependants(meaning edge) []*part {
	return slices.DeleteFunc(slices.Clone(p.namedBy), func(other *part) bool { return other.edges[p]&meaning == 0 })
}

// outlivedBy lists the parts whose turn to stop waits for p.
func (p *part) outlivedBy() []*part {
	if p.traits.bystander {
		return nil
	}
	return p.dependencies(edgeStop)
}

func (p *part) mayRead(other *part) bool {
	return p.edges[other]&edgeRead != 0 || p.app == other.app && other.readers()[p]
}

// holdsUpADrain reports whether a server or worker waits for p to stop, however remotely.
func (p *part) holdsUpADrain(seen map[*part]bool) bool {
	return slices.ContainsFunc(p.outlivedBy(), func(other *part) bool {
		first := !seen[other]
		seen[other] = true
		return first && (other.server != nil || other.holdsUpADrain(seen))
	})
}

// dependantsFirst lists each of roots after all its dependants by that meaning, however
// remote, and otherwise keeps the order in which the parts were added.
func dependantsFirst(meaning edge, roots []*part) (order []*part) {
	placed := make(map[*part]bool, len(roots))
	var place func([]*part)
	place = func(parts []*part) {
		for _, p := range parts {
			if !placed[p] {
				placed[p] = true
				place(p.dependants(meaning))
				order = append(order, p)
			}
		}
	}
	place(roots)
	return order
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, item := range list {
		set[item] = true
	}
	return set
}

// validate calls refuse with every reason why the parts cannot start as they were added.
func (g *graph) validate(refuse func(part string, err error)) {
	named := make(map[string]bool, len(g.parts))
	for _, p := range g.parts {
		if !validName(p.name) {
			refuse("", fmt.Errorf("part name %q: want printable text that is not empty", p.name))
			continue
		}
		if named[p.name] {
			refuse(p.name, errors.New("two parts have this name"))
		}
		named[p.name] = true
		for _, err := range slices.Concat(p.faults, p.misuses()) {
			refuse(p.name, err)
		}
	}
	// neededBy maps a part to one that stops last and yet must stop before it.
	neededBy := make(map[*part]*part)
	for _, p := range slices.Backward(g.parts) {
		last := neededBy[p]
		if p.last {
			last = p
		} else if last != nil && p.server != nil {
			refuse(last.name, fmt.Errorf("stops last but depends on %q, which does not: each would wait for the other", p.name))
		}
		if last != nil {
			for _, other := range p.dependencies(edgeStop) {
				neededBy[other] = last
			}
		}
	}
}

func validName(name string) bool {
	return strings.TrimSpace(name) != "" && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) })
}

// misuses returns an error for each option or edge that contradicts another.
func (p *part) misuses() (errs []error) {
	refuse := func(wrong bool, err error) {
		if wrong {
			errs = append(errs, err)
		}
	}
	refuse(p.last && !p.traits.mayStopLast, fmt.Errorf("is a %s, and only a server or worker can stop last", p.traits.name))
	refuse(p.first && p.last, errors.New("cannot have both StopFirst and StopLast"))
	refuse(p.liveness && p.optional, errors.New("cannot be both Optional and a Liveness check"))
	refuse(p.traits.mustFinish && p.optional, errors.New("cannot be Optional, since the exit code says whether it succeeded"))
	refuse(p.forever && p.restarts > 0, errors.New("cannot have both Restart and RestartForever"))
	for _, other := range p.named {
		refuse(other.optional && !p.optional && p.edges[other]&edgeStart != 0,
			fmt.Errorf("is required but depends on %q, which is optional (StopBefore orders the two without that)", other.name))
		refuse(!other.traits.dependable && (p.lease == nil || p.lease.part != other),
			fmt.Errorf("depends on %q, but nothing can wait for a %s", other.name, other.traits.name))
	}
	return errs
}
