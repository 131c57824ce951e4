package grpcserver

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	usercode "github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/lifecycle"
)

// This file makes a health service that the program has registered follow the app. A service cannot be
// replaced, so its answers are amended on their way out.

// combine returns the status of a name, given what the program's own service says of it.
func (h *healthService) combine(name string, own *healthpb.HealthCheckResponse, now lifecycle.Snapshot) *healthpb.HealthCheckResponse {
	switch own.GetStatus() {
	case healthpb.HealthCheckResponse_SERVICE_UNKNOWN:
		return h.status(name, now)
	case healthpb.HealthCheckResponse_SERVING:
		if !h.serving(name, now) {
			return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}
		}
	}
	return own
}

// amend is given the result of the program's own Check or List.
func (h *healthService) amend(req, resp any, err error) (any, error) {
	now := h.app.Snapshot()
	if check, ok := req.(*healthpb.HealthCheckRequest); ok {
		name := check.GetService()
		if _, known := h.names[name]; known && status.Code(err) == codes.NotFound {
			return h.status(name, now), nil
		}
		if own, ok := resp.(*healthpb.HealthCheckResponse); ok && err == nil {
			return h.combine(name, own, now), nil
		}
	}
	list, ok := resp.(*healthpb.HealthListResponse)
	if !ok || err != nil {
		return resp, err
	}
	statuses := h.statuses(now)
	for name, own := range list.GetStatuses() {
		statuses[name] = h.combine(name, own, now)
	}
	return &healthpb.HealthListResponse{Statuses: statuses}, nil
}

// amendWatch runs the program's own Watch until that returns or the drain ends it.
func (h *healthService) amendWatch(srv any, ss grpc.ServerStream, handler grpc.StreamHandler) error {
	if h.refusesWatches() {
		return errStopping()
	}
	ctx, cancel := context.WithCancel(ss.Context())
	w := &amendedWatch{ServerStream: ss, ctx: ctx, health: h}
	following := usercode.Start(ctx, nil, func(ctx context.Context) error {
		defer cancel()
		return h.follow(ctx, func(lifecycle.Snapshot) error { return w.refresh(nil) })
	})
	defer func() {
		cancel()
		<-following.Done() // Nothing may send once the handler has returned.
	}()
	err := handler(srv, w)
	if ctx.Err() != nil {
		return following.Wait()
	}
	return err
}

// An amendedWatch is the stream of a Watch as the program's own service sees it.
type amendedWatch struct {
	grpc.ServerStream
	ctx    context.Context
	health *healthService

	mu        sync.Mutex // It is held while sending, since a stream takes one sender at a time.
	name      string
	own, sent *healthpb.HealthCheckResponse // They are nil until the program's service has spoken.
}

func (w *amendedWatch) Context() context.Context { return w.ctx }

func (w *amendedWatch) RecvMsg(m any) error {
	err := w.ServerStream.RecvMsg(m)
	if req, ok := m.(*healthpb.HealthCheckRequest); ok && err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.name = req.GetService()
	}
	return err
}

func (w *amendedWatch) SendMsg(m any) error {
	if own, ok := m.(*healthpb.HealthCheckResponse); ok {
		return w.refresh(own)
	}
	return w.ServerStream.SendMsg(m)
}

// refresh sends the status if it has changed. Own is nil unless the program's service has just spoken.
func (w *amendedWatch) refresh(own *healthpb.HealthCheckResponse) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if own != nil {
		w.own = &healthpb.HealthCheckResponse{Status: own.GetStatus()} // The service may use its message again.
	}
	if w.own == nil {
		return nil
	}
	next := w.health.combine(w.name, w.own, w.health.app.Snapshot())
	if w.sent != nil && next.GetStatus() == w.sent.GetStatus() {
		return nil
	}
	w.sent = next
	return w.ServerStream.SendMsg(next)
}
