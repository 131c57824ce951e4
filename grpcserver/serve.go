package grpcserver

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/internal/adapter"
	"github.com/lastcall/lastcall/internal/conns"
	"github.com/lastcall/lastcall/internal/link"
	"github.com/lastcall/lastcall/internal/work"
	"github.com/lastcall/lastcall/lifecycle"
)

// pickUpTime is how long grpc-go gets to pick up the newest connection. It closes
// unread one whose goroutine first runs after GracefulStop.
const pickUpTime = 10 * time.Millisecond

// running is a server that this package is serving.
type running struct {
	*calls
	srv        *grpc.Server
	tracked    bool
	listener   *conns.Listener
	lastAccept time.Time
	sweeper    *sweeper
	stopped    chan struct{} // GracefulStop has returned
}

func (s *Server) serve(ctx context.Context, part *link.Part, srv *grpc.Server) (adapter.Running, error) {
	r := &running{calls: newCalls(part), srv: srv, tracked: s.tracker.installed.Load(), stopped: make(chan struct{})}
	if !s.tracker.target.CompareAndSwap(nil, r.calls) {
		return nil, errors.New("the Tracker belongs to another server")
	}
	if err := registerHealth(ctx, srv, s.follows); err != nil {
		return nil, err
	}
	r.table.Linger = func(c *conn) bool { return part.Draining.Err() != nil && part.Cut.Err() == nil && c.Traffic().Backlog }
	var err error
	if r.listener, err = s.adapter.Listen(ctx); err != nil {
		return nil, err
	}
	published := link.Server{Addr: r.listener.Inner().Addr()}
	if r.tracked {
		published.Unfinished = r.unfinished
	} else {
		part.Warn(errors.New("running without a grpcserver.Tracker, so the drain is weaker: make the server with one, and pass the same one to grpcserver.New"))
	}
	part.Publish(published)
	return r, r.listener.Serve(srv.Serve, r.admit, func(err error) { lifecycle.Fail(ctx, err) })
}

func (r *running) StopAdmitting(ctx context.Context) error {
	err := r.listener.StopAdmitting(ctx)
	if err == nil {
		time.Sleep(pickUpTime - time.Since(r.lastAccept))
	}
	r.sweeper = newSweeper(r)
	go func() {
		defer close(r.stopped)
		r.srv.GracefulStop()
	}()
	return err
}

func (r *running) Drain(ctx context.Context) error {
	if err := r.table.Drain(ctx, r.stopped, r.sweeper.sweep); err != nil {
		return err
	}
	r.table.ReportDropped(r.part.Warn)
	return adapter.Await(ctx, r.stopped)
}

// unfinished lists the replies that their clients have not taken. Each connection
// counts once, under its last call.
func (r *running) unfinished() []*work.Item {
	var items []*work.Item
	for _, c := range r.table.Open() {
		if r.holdsReply(c) {
			items = append(items, cmp.Or(c.State.last.Load(), &work.Item{Method: "gRPC", Path: "(undelivered reply)"}))
		}
	}
	return items
}

func (r *running) holdsReply(c *conn) bool {
	use := r.usage(c)
	return use.called && !use.busy && (c.Traffic().Backlog || c.State.stalled.Load())
}

func (r *running) Cut(ctx context.Context) error {
	// Stop alone would wait for connections that are still in their handshake.
	for _, c := range r.table.Open() {
		if r.usage(c).busy || r.holdsReply(c) {
			_ = c.Abort()
		} else {
			r.table.Drop(c)
		}
	}
	r.table.ReportDropped(r.part.Warn)
	r.srv.Stop()
	return adapter.Await(ctx, r.stopped)
}
