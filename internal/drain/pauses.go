package drain

import (
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/verdict"
)

const (
	shortestHold = verdict.ShortestHold
	longestPause = 2 * time.Second
	// pauseWindow is how long a pause is remembered at least. It is forgotten within twice that.
	pauseWindow = 30 * time.Second
)

// pauses knows after how long a server's clients have lately come back. Since it is measured at
// the server, a pause includes any round trip that a proxy hides.
type pauses struct {
	mu                sync.Mutex
	window            time.Duration
	current, previous time.Duration
}

func (p *pauses) note(now, pause time.Duration) {
	// Busy clients, whose pauses the shortest hold covers, never take the lock.
	if pause > shortestHold/2 && pause <= longestPause {
		p.keep(now, pause)
	}
}

func (p *pauses) keep(now, pause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.roll(now)
	p.current = max(p.current, pause)
}

// hold returns how long to wait for a client to come back.
func (p *pauses) hold(now time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.roll(now)
	return min(max(2*p.current, 2*p.previous, shortestHold), longestPause+shortestHold)
}

func (p *pauses) roll(now time.Duration) {
	switch window := now / pauseWindow; window - p.window {
	case 0, -1: // Callers read the clock before they take the lock.
	case 1:
		p.window, p.current, p.previous = window, 0, p.current
	default:
		p.window, p.current, p.previous = window, 0, 0
	}
}
