package drain

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/verdict"
)

// The kernel does not say when bytes are acknowledged, so the sweeper looks: soon after anything
// has happened, and then less often.
const (
	quickestSweep = 500 * time.Microsecond
	slowestSweep  = 20 * time.Millisecond
	// When there are so many connections to watch that slowestSweep would be costly, the pause grows
	// to restFactor times the cost of a sweep. It stays well under the second for which grpc-go
	// leaves a finished connection open.
	restFactor  = 100
	longestRest = 500 * time.Millisecond
	// connsPerHelper is how many connections make it worth starting another goroutine for a sweep.
	connsPerHelper = 500
)

// A sweeper decides when each connection is looked at. A watched one is looked at in every sweep.
// Any other rests, and costs nothing, until it is due or its server stirs it.
type sweeper struct {
	start func() // It starts the goroutine that sweeps, once.
	woken chan struct{}

	mu      sync.Mutex
	stirred []*Conn

	// Only the goroutine that sweeps uses these.
	watched []*Conn
	due     time.Duration  // The first connection that rests is due then.
	terms   verdict.Moment // These were the terms of the last sweep.
}

// add makes the sweeper watch a connection. The caller holds the connection's lock.
func (s *sweeper) add(c *Conn) {
	s.mu.Lock()
	s.stirred = append(s.stirred, c)
	s.mu.Unlock()
	s.wake()
}

func (s *sweeper) wake() {
	s.start()
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// sweep looks at the connections whose turn it is. It reports whether it has ended any, and whether
// any is too new for GracefulStop.
func (s *sweeper) sweep(t *table, m verdict.Moment) (ended, tooNew bool) {
	sooner := m.Draining != s.terms.Draining || m.Unhurried != s.terms.Unhurried || m.Deadline < s.terms.Deadline
	s.terms = m
	if sooner || m.Now >= s.due {
		s.rouse(t.list(), m.Now, sooner)
	}
	s.mu.Lock()
	s.watched, s.stirred = append(s.watched, s.stirred...), nil
	s.mu.Unlock()
	verdicts := lookAtAll(t, s.watched, m)
	var still []*Conn
	for i, v := range verdicts {
		switch v.Action {
		case verdict.Rest:
			s.due = min(s.due, v.Until)
			continue
		case verdict.Close, verdict.Drop:
			ended = true
			continue
		case verdict.Retire:
			ended = true
		case verdict.WatchNew:
			tooNew = true
		}
		still = append(still, s.watched[i])
	}
	s.watched = still
	return ended, tooNew
}

// lookAtAll shares a large sweep among the processors, since its system calls are most of the time
// that a crowded server takes to stop.
func lookAtAll(t *table, conns []*Conn, m verdict.Moment) []verdict.Verdict {
	verdicts := make([]verdict.Verdict, len(conns))
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; i < int64(len(conns)); i = next.Add(1) - 1 {
			verdicts[i] = conns[i].look(m)
		}
	}
	var helpers sync.WaitGroup
	for range min(len(conns)/connsPerHelper, runtime.GOMAXPROCS(0)-1) {
		helpers.Add(1)
		t.spawn(func() {
			defer helpers.Done()
			work()
		})
	}
	work()
	helpers.Wait()
	return verdicts
}

// rouse watches the resting connections that are due, or all of them.
func (s *sweeper) rouse(conns []*Conn, now time.Duration, all bool) {
	s.due = verdict.Never
	for _, c := range conns {
		c.mu.Lock()
		switch end := c.endingLocked(); {
		case end.watched:
		case all || now >= end.due:
			end.watched, s.watched = true, append(s.watched, c)
		default:
			s.due = min(s.due, end.due)
		}
		c.mu.Unlock()
	}
}

// run calls sweep until it reports that the drain is over, or stop is closed.
func (s *sweeper) run(t *table, stop <-chan struct{}, sweep func() (over, ended bool)) {
	for pause := quickestSweep; ; {
		began := time.Now()
		over, ended := sweep()
		if over {
			return
		}
		cost := time.Since(began)
		if ended {
			pause = quickestSweep
		} else {
			// With many connections, looking must leave most of the time to the server.
			if cost > quickestSweep {
				time.Sleep(min(cost, slowestSweep))
			}
			longest := slowestSweep
			if len(s.watched) > 0 {
				longest = max(longest, min(restFactor*cost, longestRest))
			}
			pause = min(2*pause, longest)
		}
		select {
		case <-time.After(min(pause, s.due-t.now())):
		case <-s.woken:
			pause = quickestSweep / 2
		case <-stop:
			return
		}
	}
}
