package lifecycle

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/warning"
)

// A hostScope is a [Host] as the library's own servers see it. [core.Scope] documents its methods.
type hostScope Host

func (s *hostScope) App() core.App             { return s.part.app }
func (s *hostScope) Name() string              { return s.part.name }
func (s *hostScope) Draining() context.Context { return s.draining.Context }
func (s *hostScope) Cut() context.Context      { return s.cut.Context }
func (s *hostScope) Warn(err error)            { (*Host)(s).warn(err) }
func (s *hostScope) SetAddr(addr net.Addr)     { (*Host)(s).SetAddr(addr) }
func (s *hostScope) Addr() net.Addr            { return s.ledger.read().addr }

func (s *hostScope) Fail(err error) {
	if err != nil && !(*Host)(s).isSpent() {
		s.part.die(s.part.health.now().phase, err)
	}
}

func (s *hostScope) Deadline() time.Time {
	if deadline := s.ledger.read().deadline; deadline != nil {
		return deadline()
	}
	return time.Time{}
}

func (s *hostScope) Unhurried() bool {
	health := s.part.health
	return health.now().replaced() && !health.holdOver.Fired() && !s.part.holdsUpADrain(make(map[*part]bool))
}

func (s *hostScope) SetHeld(list func() []*core.Task) {
	s.ledger.write(func(e *entries) { e.held = list })
}

func (s *hostScope) SetUnlisted(requests core.Unlisted) {
	s.ledger.write(func(e *entries) { e.unlisted = append(e.unlisted, requests) })
}

func (s *hostScope) CountLost(n int, remedy string) {
	if n <= 0 {
		return
	}
	s.ledger.write(func(e *entries) {
		e.lost += n
		if !slices.Contains(e.remedies, remedy) {
			e.remedies = append(e.remedies, remedy)
		}
	})
}

func (s *hostScope) Enter(t *core.Task, began time.Time) bool {
	if s.term != nil && !s.term.enter() {
		return false
	}
	added := s.tasks.Add(&t.Entry, t, began)
	if s.term != nil && !added {
		s.term.leave()
	}
	return added
}

func (s *hostScope) Leave(t *core.Task) {
	if t.Arrival() != core.NotTraffic {
		s.part.traffic.note((*Host)(s), t)
	}
	// The lease hears first, since its turn to stop may follow as soon as the task is removed.
	if s.term != nil && t.Entry.Linked() {
		s.term.leave()
	}
	s.tasks.Remove(&t.Entry)
}

func (s *hostScope) IsTraffic(method, path, userAgent string) bool {
	return !s.part.last && !s.part.traffic.probes.Match(method, path, userAgent)
}

// enlist puts the requests that are recorded only on their connections in the set of tasks. It must
// come before anything that waits for that set or seals it.
func (h *Host) enlist() {
	for _, requests := range h.ledger.read().unlisted {
		requests.Enlist()
	}
}

// inFlight returns how many pieces of work the part is running.
func (h *Host) inFlight() int {
	running, _ := h.tasks.Counts()
	for _, requests := range h.ledger.read().unlisted {
		running += requests.Count()
	}
	return running
}

// A ledger is what a server and its turn to stop tell each other.
type ledger struct {
	mu      sync.Mutex
	entries entries
}

type entries struct {
	addr     net.Addr
	held     func() []*core.Task
	unlisted []core.Unlisted // A server of the program's own may run several of the library's.
	deadline func() time.Time
	lost     int
	remedies []string
}

func (l *ledger) read() entries {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries
}

func (l *ledger) write(change func(*entries)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.entries)
}

// losses returns the count so far, and the warning to give if that is not zero.
func (l *ledger) losses() (int, error) {
	e := l.read()
	return e.lost, warning.New("requests lost", fmt.Errorf("requests lost (try %s): %d", strings.Join(e.remedies, "; "), e.lost))
}
