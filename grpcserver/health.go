package grpcserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/lifecycle"
)

const (
	liveness  = "liveness"
	readiness = "readiness"

	// maxListed is the health protocol's limit for List.
	maxListed = 100
)

// healthService answers from the app's state. It is not grpc-go's health server,
// which would be a second copy of that state and never ends a Watch.
type healthService struct {
	healthpb.UnimplementedHealthServer
	app      *lifecycle.App
	scope    core.Scope
	goneAway <-chan struct{}
	overlays bool // The program has a health service of its own, whose answers this one amends.
	// names maps each name to the positions, in a snapshot, of the parts that it
	// follows. A name that follows readiness has nil.
	names map[string][]int
}

func (s *Server) registerHealth(scope core.Scope, srv server, tracker *Tracker, goneAway <-chan struct{}) error {
	services := srv.GetServiceInfo()
	app := scope.App().(*lifecycle.App)
	if _, registered := services[readyService]; s.readyMethod && !registered {
		registerReadyMethod(srv, app)
	}
	h := &healthService{app: app, scope: scope, goneAway: goneAway, names: map[string][]int{"": nil, readiness: nil, liveness: nil}}
	_, h.overlays = services[healthpb.Health_ServiceDesc.ServiceName]
	if !h.overlays {
		h.names[healthpb.Health_ServiceDesc.ServiceName] = nil
		for name := range services {
			h.names[name] = nil
		}
	}
	all := h.app.Snapshot().Parts
	for name, parts := range s.follows {
		if name == "" || name == readiness || name == liveness {
			return fmt.Errorf("ServiceHealth(%q): that name always follows the app", name)
		}
		h.names[name] = []int{}
		for _, p := range parts {
			i := slices.IndexFunc(all, func(s lifecycle.PartStatus) bool { return p != nil && s.Name == p.Name() })
			if i < 0 {
				return fmt.Errorf("ServiceHealth(%q): a part is not in this app", name)
			}
			h.names[name] = append(h.names[name], i)
		}
	}
	if !h.overlays {
		healthpb.RegisterHealthServer(srv, h)
	}
	tracker.health.Store(h)
	return nil
}

// serving reports whether the app allows a name to be SERVING. One that is not known follows readiness.
func (h *healthService) serving(name string, now lifecycle.Snapshot) bool {
	if name == liveness {
		return now.Live
	}
	parts := h.names[name]
	if parts == nil {
		return now.Ready
	}
	isDown := func(i int) bool { return !now.Parts[i].Healthy && now.Parts[i].State != "finished" }
	return now.Serving && !slices.ContainsFunc(parts, isDown)
}

func (h *healthService) status(name string, now lifecycle.Snapshot) *healthpb.HealthCheckResponse {
	switch _, known := h.names[name]; {
	case !known:
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVICE_UNKNOWN}
	case h.serving(name, now):
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}
	}
	return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}
}

func (h *healthService) Check(_ context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if _, known := h.names[req.GetService()]; !known {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return h.status(req.GetService(), h.app.Snapshot()), nil
}

func (h *healthService) List(context.Context, *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	if len(h.names) > maxListed {
		return nil, status.Errorf(codes.ResourceExhausted, "more than %d services", maxListed)
	}
	return &healthpb.HealthListResponse{Statuses: h.statuses(h.app.Snapshot())}, nil
}

func (h *healthService) statuses(now lifecycle.Snapshot) map[string]*healthpb.HealthCheckResponse {
	statuses := make(map[string]*healthpb.HealthCheckResponse, len(h.names))
	for name := range h.names {
		statuses[name] = h.status(name, now)
	}
	return statuses
}

func (h *healthService) Watch(req *healthpb.HealthCheckRequest, stream grpc.ServerStreamingServer[healthpb.HealthCheckResponse]) error {
	if h.refusesWatches() {
		return errStopping()
	}
	sent := healthpb.HealthCheckResponse_UNKNOWN
	return h.follow(stream.Context(), func(now lifecycle.Snapshot) error {
		resp := h.status(req.GetService(), now)
		if resp.GetStatus() == sent {
			return nil
		}
		sent = resp.GetStatus()
		return stream.Send(resp)
	})
}

// refusesWatches reports whether a new Watch must end with no message. One would reset the client's
// back-off, and make it spin.
func (h *healthService) refusesWatches() bool {
	return h.scope.Draining().Err() != nil && !h.replaced()
}

// follow calls send with each change of the app until the drain, and returns the status that ends the Watch.
func (h *healthService) follow(ctx context.Context, send func(lifecycle.Snapshot) error) error {
	for now := range h.app.Watch(lifecycle.UntilDrain(core.Attach(ctx, h.scope))) {
		if err := send(now); err != nil {
			return err
		}
	}
	if h.replaced() {
		h.awaitDeparture(ctx)
	}
	if err := ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	if err := send(h.app.Snapshot()); err != nil { // The drain may have come with the flip.
		return err
	}
	return errStopping()
}

func (h *healthService) replaced() bool {
	return errors.Is(context.Cause(h.app.Stopping()), lifecycle.ErrReplaced)
}

// awaitDeparture lets a client end its Watch itself, as it does on a GOAWAY. If the Watch ended first,
// the client would take the address for unhealthy, though a successor is serving there.
func (h *healthService) awaitDeparture(ctx context.Context) {
	select {
	case <-h.goneAway:
	case <-ctx.Done():
	}
	select {
	case <-time.After(min(time.Second, time.Until(h.scope.Deadline())/4)):
	case <-ctx.Done():
	}
}
