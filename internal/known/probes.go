// Package known lists the habits of other programs and libraries: how health checkers
// name themselves, how clients say "closed", and where frameworks keep a request's context.
package known

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

// Probes tells health checks and scrapes from traffic. The zero value knows the usual ones.
type Probes struct{ paths, agents []string }

// AddPath adds a path as people type it, so " status?full=1" means "/status".
func (p *Probes) AddPath(text string) {
	text = strings.TrimSpace(text)
	if text == "" {
		return
	}
	text, _, _ = strings.Cut(text, "?")
	if unescaped, err := url.PathUnescape(text); err == nil {
		text = unescaped
	}
	p.paths = append(p.paths, "/"+strings.TrimPrefix(text, "/"))
}

// AddAgent adds the beginning of a user agent, in any letter case.
func (p *Probes) AddAgent(prefix string) {
	prefix = strings.ToLower(strings.TrimSpace(prefix))
	if prefix != "" {
		p.agents = append(p.agents, prefix)
	}
}

// Match reports whether a request is a probe.
func (p *Probes) Match(method, requestPath, agent string) bool {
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
	isPath := func(own string) bool {
		return own == requestPath || own != "/" && strings.HasSuffix(own, "/") && strings.HasPrefix(requestPath, own)
	}
	checkers := []string{
		"kube-probe/", "elb-healthchecker/", "envoy/hc", "consul health check", "googlehc/",
		"grpc_health_probe", "amazon-route53-health-check-service", "prometheus/",
	}
	return method == "OPTIONS" && agent == "" || // This is HAProxy's default check.
		strings.HasPrefix(requestPath, "/grpc.health.v1.Health/") || slices.ContainsFunc(p.paths, isPath) ||
		slices.ContainsFunc(checkers, isAgent) || slices.ContainsFunc(p.agents, isAgent)
}
