package check

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Each target gets these clients, each with one request at a time. See the habits for what they do.
const (
	busyClients   = 8
	freshClients  = 4
	streamClients = 4
	// There are enough paused clients, and as many newcomers, for some to be waiting at every moment.
	leastWaiting = 3
	mostWaiting  = 16
)

// A load is the clients of every target during one stop.
type load struct {
	lag   time.Duration
	relay relay
	// sawClose is called when the server closes an idle connection or refuses a new one.
	sawClose func()
	// pausing tells that a client has begun a brief pause, which a poll on a busy machine would miss.
	pausing chan struct{}

	// Each context ends with those before it: requests, then connections being made, then new requests.
	requests, dials, sending          context.Context
	endRequests, endDials, endSending context.CancelFunc
	clients                           sync.WaitGroup
	signalledAt                       atomic.Pointer[time.Time]

	mu           sync.Mutex
	tallies      []*tally
	abandonedAt  time.Time // The check gave up on the program then, and abandonedFor is why.
	abandonedFor Cause
}

// startLoad is given each target's first answer, to size its clients by.
func startLoad(ctx context.Context, c Config, samples []sample, sawClose func()) *load {
	l := &load{lag: c.Lag, relay: relay{roundTrip: c.RoundTrip}, sawClose: sawClose, pausing: make(chan struct{}, 1)}
	l.requests, l.endRequests = context.WithCancel(ctx)
	l.dials, l.endDials = context.WithCancel(l.requests)
	l.sending, l.endSending = context.WithCancel(l.dials)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, target := range c.Targets {
		t := newTally(target, samples[i])
		t.isReadiness = target.isReadinessURL(c.Ready)
		l.tallies = append(l.tallies, t)
		if target.streams {
			l.add(t, streaming, streamClients, 0)
			continue
		}
		// The clients of a slow handler would stay in step, so their starts are spread out.
		cycle := samples[i].took + c.RoundTrip
		waiting := min(leastWaiting+int(cycle/briefPause), mostWaiting)
		gap := min((cycle+briefPause)/time.Duration(waiting), briefPause)
		l.add(t, idle, 1, 0)
		l.add(t, busy, busyClients, cycle/busyClients)
		l.add(t, fresh, freshClients, cycle/freshClients)
		l.add(t, paused, waiting, gap)
		l.add(t, newcomer, waiting, gap)
	}
	return l
}

// add starts n clients with a habit, one after each gap.
func (l *load) add(t *tally, h habit, n int, gap time.Duration) {
	for i := range n {
		v := &visitor{load: l, tally: t, habit: h}
		t.visitors = append(t.visitors, v)
		l.clients.Go(func() {
			if sleep(l.sending, time.Duration(i)*gap) {
				v.run()
			}
		})
	}
}

// markSignalLocked records the moment of the signal, and what each client was doing then.
func (l *load) markSignalLocked(now time.Time) {
	l.signalledAt.Store(&now)
	for _, t := range l.tallies {
		t.atSignal = t.census(now, l.relay.roundTrip)
		t.hadEveryKind = t.hasEveryKind(t.atSignal)
	}
}

// abandon makes cause the reason for every loss from now on, since the check is about to kill the program.
func (l *load) abandon(cause Cause) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abandonedAt, l.abandonedFor = time.Now(), cause
	for _, t := range l.tallies {
		t.atAbandon = t.census(l.abandonedAt, l.relay.roundTrip)
	}
}

// end stops the clients, and gives the requests in flight until limit.
func (l *load) end(limit time.Duration) {
	l.endSending()
	// A connection whose SYN was dropped would take seconds to be refused.
	defer time.AfterFunc(l.relay.roundTrip+firstMoment, l.endDials).Stop()
	defer time.AfterFunc(limit, l.endRequests).Stop()
	l.clients.Wait()
	l.endRequests()
	l.relay.running.Wait()
}

func (l *load) isPastLag(t time.Time) bool {
	signalled := l.signalledAt.Load()
	return signalled != nil && t.Sub(*signalled) >= l.lag
}
