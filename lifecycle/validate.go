package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"
)

// validate returns every reason not to start.
func (r *run) validate(unfit error) []Failure {
	var failures []Failure
	refuse := func(name string, err error) {
		failures = append(failures, Failure{Part: name, Phase: PhaseStartup, Err: err, Fatal: true})
	}
	for _, err := range r.graph.refusals {
		refuse("", err)
	}
	if unfit != nil {
		refuse("", unfit)
	}
	if r.graph.has(kindReload) && slices.Contains(r.cfg.signals, os.Signal(syscall.SIGHUP)) {
		refuse("", errors.New("SIGHUP cannot both stop the app (Signals) and reload it (OnReload)"))
	}
	named := make(map[string]bool, len(r.graph.parts))
	for _, p := range r.graph.parts {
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
	// neededBy maps a part to one that stops last and depends on it, however remotely.
	neededBy := make(map[*part]*part)
	for _, p := range slices.Backward(r.graph.parts) {
		last := neededBy[p]
		if p.last {
			last = p
		} else if last != nil && p.server != nil {
			refuse(last.name, fmt.Errorf("stops last but depends on %q, which does not: each would wait for the other", p.name))
		}
		if last != nil {
			for _, dep := range p.deps {
				neededBy[dep] = last
			}
		}
	}
	return failures
}

func validName(name string) bool {
	return strings.TrimSpace(name) != "" && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) })
}

func (p *part) misuses() []error {
	var errs []error
	if p.last && p.kind != kindServer && p.kind != kindWorker {
		errs = append(errs, fmt.Errorf("is a %s, and only a server or worker can stop last", p.kind))
	}
	if p.liveness && p.optional {
		errs = append(errs, errors.New("cannot be both Optional and a Liveness check"))
	}
	for _, dep := range p.deps {
		if dep.optional && !p.optional {
			errs = append(errs, fmt.Errorf("is required but depends on %q, which is optional", dep.name))
		}
		if dep.kind != kindServer && dep.kind != kindResource && dep.kind != kindWorker {
			errs = append(errs, fmt.Errorf("depends on %q, but nothing can wait for a %s", dep.name, dep.kind))
		}
	}
	return errs
}
