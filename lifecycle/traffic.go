package lifecycle

import (
	"context"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// What a task says about the traffic that still reaches a stopping app.
const (
	notTraffic     uint32 = iota
	pinnedTraffic         // from a client that no delay would move
	movableTraffic        // from one that a balancer sent
)

// NoteArrival counts the task as a request that came after [App.Stopping], unless it is
// a probe, going by its path and user agent, or its server stops last. A delay that
// follows traffic then lasts longer. Call it after Begin.
//
// Pinned says that the client will stay on this connection until the drain sends it
// away, as on HTTP/2, so that its requests are no sign of a delay that is too short.
func (t *Task) NoteArrival(userAgent string, pinned bool) {
	switch p := t.host.part; {
	case p.last || p.app.cfg.isProbe(t.Method, t.Path, userAgent):
	case pinned:
		t.arrival.Store(pinnedTraffic)
	default:
		t.arrival.Store(movableTraffic)
	}
}

// MarkProbe says that the request that ctx belongs to is a probe or a scrape, and so
// no traffic for the pre-stop delay. See also [ProbePaths] and [ProbeAgents].
func MarkProbe(ctx context.Context) {
	if t, ok := ctx.Value(taskKey{}).(*Task); ok {
		t.arrival.Store(notTraffic)
	}
}

func (c *config) isProbe(method, requestPath, agent string) bool {
	switch path.Base(requestPath) {
	case "livez", "readyz", "healthz", "startupz":
		return true
	}
	switch strings.TrimSuffix(requestPath, "/") {
	case "/health", "/healthcheck", "/live", "/ready", "/health/live", "/health/ready", "/ping", "/metrics", "/-/healthy", "/-/ready",
		"/AWS.ALB/healthcheck", "/lastcall.Health/Ready":
		return true
	}
	agent = strings.ToLower(agent)
	isAgent := func(prefix string) bool { return strings.HasPrefix(agent, prefix) }
	isPath := func(p string) bool {
		return p == requestPath || p != "/" && strings.HasSuffix(p, "/") && strings.HasPrefix(requestPath, p)
	}
	checkers := []string{
		"kube-probe/", "elb-healthchecker/", "envoy/hc", "consul health check", "googlehc/",
		"grpc_health_probe", "amazon-route53-health-check-service", "prometheus/",
	}
	return method == "OPTIONS" && agent == "" || // HAProxy's default check
		strings.HasPrefix(requestPath, "/grpc.health.v1.Health/") || slices.ContainsFunc(c.probePaths, isPath) ||
		slices.ContainsFunc(checkers, isAgent) || slices.ContainsFunc(c.probeAgents, isAgent)
}

// tidyProbePath turns " status?full=1" into "/status".
func tidyProbePath(p string) string {
	p, _, _ = strings.Cut(strings.TrimSpace(p), "?")
	if unescaped, err := url.PathUnescape(p); err == nil {
		p = unescaped
	}
	return "/" + strings.TrimPrefix(p, "/")
}

// traffic knows when the last requests came. A request is noted when it ends, since its
// handler may yet mark it as a probe.
type traffic struct {
	mu      sync.Mutex
	last    time.Time
	movable map[*part]time.Time
}

func (r *traffic) note(t *Task) {
	r.mu.Lock()
	defer r.mu.Unlock()
	arrival, at, p := t.arrival.Load(), t.host.tasks.beganAt(t), t.host.part
	if arrival != notTraffic && at.After(r.last) {
		r.last = at
	}
	if arrival == movableTraffic && at.After(r.movable[p]) {
		if r.movable == nil {
			r.movable = make(map[*part]time.Time)
		}
		r.movable[p] = at
	}
}

// latest returns when the last request came, and each part's last movable one.
func (r *traffic) latest(parts []*part) (last time.Time, movable map[*part]time.Time) {
	for _, p := range parts {
		if p.kind == kindServer {
			for _, t := range p.host.Load().tasks.list() {
				r.note(t)
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last, maps.Clone(r.movable)
}
