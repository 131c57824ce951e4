package lifecycle

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Host is one part's view of its app: what a [Server] needs beyond its four
// methods. Get it with [HostOf] from the context of Start.
type Host struct {
	part          *part
	life          latch // the context of the start
	draining, cut latch
	tasks         *taskSet // nil for a resource
	streams       streams

	mu       sync.Mutex
	addr     net.Addr
	held     func() []*Task
	drainBy  time.Time
	lost     int
	remedies []string
}

func newHost(base context.Context, p *part) *Host {
	h := &Host{part: p, draining: newLatch(), cut: newLatch()}
	h.life = latchUnder(h.Attach(base))
	if p.server != nil {
		h.tasks = newTaskSet()
	}
	return h
}

type hostKey struct{}

// HostOf returns the host of the part that ctx belongs to, or nil if there is none.
func HostOf(ctx context.Context) *Host {
	h, _ := ctx.Value(hostKey{}).(*Host)
	return h
}

// Attach returns ctx as a context that belongs to the part, so that [Handle.Get],
// [UntilDrain], [Go] and [Fail] work with it. It does not end at the cut.
func (h *Host) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, hostKey{}, h)
}

// App returns the app that the part is in.
func (h *Host) App() *App { return h.part.app }

// Name returns the part's name.
func (h *Host) Name() string { return h.part.name }

// Draining returns a context that ends when the part has closed admission.
func (h *Host) Draining() context.Context { return h.draining.Context }

// Cut returns a context that ends, with the cause [ErrCut], when the part's time is
// up. It also ends when the part has closed.
func (h *Host) Cut() context.Context { return h.cut.Context }

// Deadline returns when a server is due to be cut, so that it can fit its own waits
// inside that. It is zero before StopAdmitting. A second signal brings the cut forward.
func (h *Host) Deadline() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.drainBy
}

// Unhurried reports whether the drain may use all its time, as by holding idle connections: a
// successor is serving, and no server or worker waits for this part to stop.
func (h *Host) Unhurried() bool {
	return h.part.app.health.replaced() && !h.part.holdsUpADrain(make(map[*part]bool))
}

// Warn reports a fault of the part that leaves the exit code alone. It does nothing
// if err is nil.
func (h *Host) Warn(err error) {
	if app := h.part.app; err != nil {
		app.journal.fail(Failure{Part: h.part.name, Phase: app.health.currentPhase(), Err: err})
	}
}

// SetAddr publishes the address that the server is bound to, for the log and the
// snapshot. Call it before Start returns.
func (h *Host) SetAddr(addr net.Addr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.addr = addr
}

// Addr returns what was given to [Host.SetAddr], or nil.
func (h *Host) Addr() net.Addr {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.addr
}

// SetHeld gives a function that lists the tasks that have ended but that the server
// is not done with, as when a response is still undelivered. It is called once, just
// before the cut, and must not block. What it lists is named as cut.
//
// A server that calls SetHeld vouches that it has no work beyond those and its
// running tasks. Any other counts as cut if it is still draining at the deadline.
func (h *Host) SetHeld(list func() []*Task) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = list
}

// CountLost counts requests that the stop lost before any handler saw them, or whose
// answers may not have arrived. The remedy, such as "a longer GracePeriod", goes into
// the one warning that the part gets for them. Call it before Drain or Cut returns.
func (h *Host) CountLost(n int, remedy string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if n <= 0 {
		return
	}
	h.lost += n
	if !slices.Contains(h.remedies, remedy) {
		h.remedies = append(h.remedies, remedy)
	}
}

// losses returns the count so far, and the warning for it if it is not zero.
func (h *Host) losses() (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost == 0 {
		return 0, nil
	}
	return h.lost, fmt.Errorf("requests lost (try %s): %d", strings.Join(h.remedies, "; "), h.lost)
}

func (h *Host) untilCut(ctx context.Context) context.Context { return spliced{h.cut.Context, ctx} }

// beginDraining tells the part's work to finish.
func (h *Host) beginDraining() {
	h.draining.fire(ErrStopping)
	h.streams.end(h)
}

// release ends the host's contexts, once there is nothing left to stop.
func (h *Host) release() {
	h.cut.fire(ErrStopping)
	h.beginDraining()
	h.life.fire(ErrStopping)
}
