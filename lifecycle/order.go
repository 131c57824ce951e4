package lifecycle

import "slices"

// A stopOrder works out whose turn it is to stop: servers, then workers, then the parts that
// stop last, and each part after all that name it, however remotely. It waits for nothing, so
// the shutdown and [App.Plan] share it.
type stopOrder struct {
	// free is called for a part that no dependant holds back. It must see to a call of queue or finish.
	free func(*part)

	blockers map[*part]int  // It holds the unfinished parts, and how many others each waits for.
	early    map[*part]bool // The StopLast parts wait for these unfinished ones.

	// Servers, jobs and consumers may feed any worker, so workers wait for the unfinished ones, which are in
	// feeders. A worker that a feeder waits for can wait only for those in freeFeeders.
	feeders, freeFeeders map[*part]bool
	holdsFeeder          map[*part]bool

	due, dueServers, dueWorkers, dueLast []*part
}

// begin frees the parts that nothing names. Each of parts comes after those that it names.
func (o *stopOrder) begin(parts []*part, free func(*part)) {
	o.free, o.blockers, o.early = free, make(map[*part]int, len(parts)), make(map[*part]bool)
	for _, p := range parts {
		o.blockers[p] = 0
		for _, dep := range p.outlivedBy() {
			o.blockers[dep]++
		}
		if !p.last && p.server != nil {
			o.early[p] = true
		}
	}
	o.findFeeders(parts)
	for _, p := range slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return o.blockers[p] > 0 }) {
		free(p)
	}
}

func (o *stopOrder) findFeeders(parts []*part) {
	o.feeders, o.freeFeeders, o.holdsFeeder = make(map[*part]bool), make(map[*part]bool), make(map[*part]bool)
	for _, p := range parts {
		if slices.ContainsFunc(p.outlivedBy(), func(dep *part) bool { return dep.feeds() || o.holdsFeeder[dep] }) {
			o.holdsFeeder[p] = true
		}
	}
	waitsForWorker := make(map[*part]bool)
	for _, p := range slices.Backward(parts) {
		if p.feeds() {
			o.feeders[p] = true
			if !waitsForWorker[p] {
				o.freeFeeders[p] = true
			}
		}
		if p.waitsForServers() || waitsForWorker[p] {
			for _, dep := range p.outlivedBy() {
				waitsForWorker[dep] = true
			}
		}
	}
}

// queue makes a free part wait for its turn. After an upgrade a successor answers the probes,
// so no server needs to stop last.
func (o *stopOrder) queue(p *part, replaced bool) {
	switch {
	case p.last && (!p.traits.serves || !replaced):
		o.dueLast = append(o.dueLast, p)
	case p.traits.serves:
		o.dueServers = append(o.dueServers, p)
	case p.waitsForServers():
		o.dueWorkers = append(o.dueWorkers, p)
	default:
		o.due = append(o.due, p)
	}
}

// next takes the parts whose turn has come. Draining says that the pre-stop delay is over, and
// workersDue that workers can wait no longer for the feeders.
func (o *stopOrder) next(draining, workersDue bool) []*part {
	batch := o.due
	o.due = nil
	if draining {
		batch, o.dueServers = append(batch, o.dueServers...), nil
	}
	if draining && len(o.early) == 0 {
		batch, o.dueLast = append(batch, o.dueLast...), nil
	}
	var fed []*part
	for _, p := range o.dueWorkers {
		if workersDue || len(o.feeders) == 0 || draining && o.holdsFeeder[p] && len(o.freeFeeders) == 0 {
			batch = append(batch, p)
		} else {
			fed = append(fed, p)
		}
	}
	o.dueWorkers = fed
	return batch
}

func (o *stopOrder) finish(p *part) {
	delete(o.blockers, p)
	delete(o.early, p)
	delete(o.feeders, p)
	delete(o.freeFeeders, p)
	for _, dep := range p.outlivedBy() {
		if n, unfinished := o.blockers[dep]; unfinished {
			o.blockers[dep] = n - 1
			if n == 1 {
				o.free(dep)
			}
		}
	}
}

func (o *stopOrder) finished() bool { return len(o.blockers) == 0 }
