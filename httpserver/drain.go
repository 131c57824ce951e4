package httpserver

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/lastcall/lastcall/internal/conns"
	"github.com/lastcall/lastcall/internal/work"
	"github.com/lastcall/lastcall/lifecycle"
)

func (r *running) StopAdmitting(ctx context.Context) error {
	if err := r.listener.StopAdmitting(ctx); err != nil {
		return err
	}
	return r.announcer.Shutdown(ctx) // It has no connections, so it does not wait.
}

func (r *running) Drain(ctx context.Context) error {
	began := time.Now()
	err := r.table.Drain(ctx, nil, func(open []*conn) {
		for _, c := range open {
			r.closeIfQuiet(c, time.Since(began))
		}
	})
	if err == nil {
		r.table.ReportDropped(r.part.Warn)
		context.AfterFunc(r.part.Cut, func() { r.cancelRequests(context.Cause(r.part.Cut)) })
	}
	return err
}

// closeIfQuiet closes c unless it has work or may be about to.
func (r *running) closeIfQuiet(c *conn, draining time.Duration) {
	quiet, state := c.QuietFor(), stateOf(c)
	if quiet < conns.QuietTime || state == http.StateHijacked || c.State.handlers.Load() > 0 {
		return
	}
	switch http2 := speaksHTTP2(c); {
	case http2 && (state == http.StateActive || draining < conns.QuietTime):
		// A response awaits the client's window, or the GOAWAY is still on its way.
	case c.Unread():
	case !http2 && state != http.StateActive && c.Stirred():
		// A request has begun, and has the whole grace period to arrive.
	case state == http.StateActive && !c.State.nudged:
		// The handler is done, but net/http waits for the rest of a body that nobody
		// wants, perhaps with the response still unsent.
		c.State.nudged = true
		c.Rest()
		_ = c.SetReadDeadline(time.Now())
	case c.State.served.Load():
		_ = c.Abort()
	default:
		r.table.Drop(c)
	}
}

// unfinished lists the hijacked connections and undelivered responses whose
// handlers have returned.
func (r *running) unfinished() []*work.Item {
	var items []*work.Item
	for _, c := range r.table.Open() {
		last, state := c.State.last.Load(), stateOf(c)
		sending := state == http.StateActive && c.State.http2.Load() || c.State.served.Load() && c.Traffic().Backlog
		if c.State.handlers.Load() == 0 && (sending || state == http.StateHijacked) {
			items = append(items, cmp.Or(last, &work.Item{Path: "(undelivered response)"}))
		}
	}
	return items
}

func (r *running) Cut(context.Context) error {
	open := r.table.Open()
	r.cancelRequests(lifecycle.ErrCut)
	for _, c := range open {
		state := stateOf(c)
		if state == http.StateNew || state == http.StateIdle && c.Stirred() && !c.State.http2.Load() {
			r.table.Drop(c)
		} else {
			_ = c.Abort()
		}
	}
	r.table.ReportDropped(r.part.Warn)
	return nil
}
