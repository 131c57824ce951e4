// Package link is what package lifecycle shares with the module's other
// packages and keeps out of its API. It travels in contexts.
package link

import (
	"context"
	"iter"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/work"
)

// A Key names a value in a part's context.
type Key int

// The values that every part's context holds.
const (
	PartKey     Key = iota // *Part
	ControlsKey            // *Controls; also in the app's Stopping context
	OwnerKey               // lifecycle's own record of the part
	AppKey                 // *lifecycle.App
)

// Controls reach into an app. Refuse, FreePorts and Hold are for before it starts.
type Controls struct {
	// Refuse makes the start fail with err before anything has started.
	Refuse func(err error)
	// FreePorts makes servers bind a free loopback port, not their address.
	FreePorts bool
	// Hold is called as each phase is about to end. If it returns a channel,
	// the phase lasts until that is closed.
	Hold func(phase string) <-chan struct{}
	// NextChange returns a channel that is closed when the app's state next changes,
	// or nil once its run has ended.
	NextChange func() <-chan struct{}
}

// ControlsOf returns the controls of the app that ctx belongs to.
func ControlsOf(ctx context.Context) *Controls {
	c, _ := ctx.Value(ControlsKey).(*Controls)
	return c
}

// Watch yields app's snapshot, and then the newest after each change, until ctx or the
// run ends. It is generic because this package cannot import lifecycle.
func Watch[S any](ctx context.Context, app interface {
	Stopping() context.Context
	Snapshot() S
},
) iter.Seq[S] {
	return func(yield func(S) bool) {
		for {
			changed := ControlsOf(app.Stopping()).NextChange()
			if !yield(app.Snapshot()) || changed == nil {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// A Part is a server's, worker's or job's view of the run.
type Part struct {
	// Values answers every Key.
	Values context.Context
	// Work holds the part's handlers. The run waits for them and names them.
	Work *work.Set
	// Stopping ends when the run begins, Draining when this part's turn has
	// come and Cut when its time is up. Cut holds no values.
	Stopping, Draining, Cut context.Context
	// Warn reports a fault that leaves the exit code alone.
	Warn func(error)

	server      atomic.Pointer[Server]
	lastArrival atomic.Pointer[time.Time]
}

// A Server is what one of the module's servers tells the run about itself.
type Server struct {
	Addr net.Addr
	// Unfinished lists the work whose handler has returned but whose
	// connection is still in use. A server that sets it vouches that it has no
	// work beyond that and Part.Work.
	Unfinished func() []*work.Item
}

// PartOf returns the part that ctx belongs to, or nil.
func PartOf(ctx context.Context) *Part {
	p, _ := ctx.Value(PartKey).(*Part)
	return p
}

// Publish describes the part's server.
func (p *Part) Publish(s Server) { p.server.Store(&s) }

// Server returns what was published, if anything.
func (p *Part) Server() Server {
	if s := p.server.Load(); s != nil {
		return *s
	}
	return Server{}
}

// NoteArrival records a request that came after Stopping. Probes are left out:
// they keep coming however long the delay is.
func (p *Part) NoteArrival(path string) {
	if strings.HasSuffix(path, "/readyz") || strings.HasSuffix(path, "/livez") || strings.HasPrefix(path, "/grpc.health.v1.Health/") {
		return
	}
	p.lastArrival.Store(new(time.Now()))
}

// ArrivedWithin reports whether NoteArrival saw a request in the last d.
func (p *Part) ArrivedWithin(d time.Duration) bool {
	at := p.lastArrival.Load()
	return at != nil && time.Since(*at) <= d
}

// Attach returns ctx with the part's values added.
func (p *Part) Attach(ctx context.Context) context.Context { return &attached{ctx, p} }

type attached struct {
	context.Context
	part *Part
}

func (c *attached) Value(key any) any {
	if _, ours := key.(Key); ours {
		return c.part.Values.Value(key)
	}
	return c.Context.Value(key)
}

// An Adoption in a server tells the run whether that is serving before its
// start. Its method is unexported so that it stays out of that server's API.
type Adoption bool

func (a Adoption) alreadyServing() bool { return bool(a) }

// AlreadyServing reports whether server embeds an Adoption that is true.
func AlreadyServing[S any](server S) bool {
	s, ok := any(server).(interface{ alreadyServing() bool })
	return ok && s.alreadyServing()
}
