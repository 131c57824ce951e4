package lifecycle

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/known"
)

// MarkProbe says that the request that ctx belongs to is a probe or a scrape, and so
// no traffic for the pre-stop delay. Call it before the handler returns. See also [ProbePaths]
// and [ProbeAgents].
func MarkProbe(ctx context.Context) { core.MarkProbe(ctx) }

// traffic knows when the last requests came. A request is noted when it ends, since its
// handler may yet mark it as a probe.
type traffic struct {
	probes *known.Probes

	mu      sync.Mutex
	last    time.Time
	movable map[*part]time.Time
}

func (r *traffic) note(h *Host, t *core.Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	arrival, at, p := t.Arrival(), h.tasks.Began(&t.Entry), h.part
	if arrival != core.NotTraffic && at.After(r.last) {
		r.last = at
	}
	if arrival == core.MovableTraffic && at.After(r.movable[p]) {
		if r.movable == nil {
			r.movable = make(map[*part]time.Time)
		}
		r.movable[p] = at
	}
}

// latest returns when the last request came, and each part's last movable one.
func (r *traffic) latest(parts []*part) (last time.Time, movable map[*part]time.Time) {
	for _, p := range parts {
		h := p.host.Load()
		for _, t := range h.tasks.List() {
			r.note(h, t)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last, maps.Clone(r.movable)
}
