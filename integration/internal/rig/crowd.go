package rig

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
)

// A Crowd is clients that each have a session, and pause between their requests.
type Crowd struct {
	Endpoint
	Clients int
	// Pause is the longest pause. Each is picked at random, unless Steady is set.
	Pause  time.Duration
	Steady bool
	// Fresh makes a new connection for every request.
	Fresh bool
	// Spread is the time over which the clients start. Clients in step would all meet
	// a stop at the same point of their cycle.
	Spread time.Duration
	// InFlight, if set, is the most requests that are under way at once. Without it, a crowd that
	// asks for more than the machine can do builds a queue in which requests time out.
	InFlight int
}

// Begin starts the clients, and returns once each has been served twice, so that the
// server has seen it come back. A client ends when it is first refused.
func (c Crowd) Begin() (*testkit.Load, error) {
	l := testkit.NewLoad()
	var settled atomic.Int64
	turns := make(chan struct{}, cmp.Or(c.InFlight, c.Clients))
	for range c.Clients {
		c.visit(l, &settled, turns)
	}
	for began := time.Now(); settled.Load() < int64(c.Clients); time.Sleep(5 * time.Millisecond) {
		if l.Refused.Load()+l.Lost.Load() > 0 || time.Since(began) > testkit.Patience {
			return nil, errors.Join(l.End(), fmt.Errorf("%d of %d clients settled: %v", settled.Load(), c.Clients, l))
		}
	}
	return l, nil
}

// visit adds one client to the load.
func (c Crowd) visit(l *testkit.Load, settled *atomic.Int64, turns chan struct{}) {
	session, sent := c.Open(), 0
	send := func() error {
		turns <- struct{}{}
		err := session.Send()
		<-turns
		sent++
		if sent == 2 {
			settled.Add(1)
		}
		if c.Fresh {
			session.Close()
			session = c.Open()
		}
		return err
	}
	pause := func() time.Duration {
		switch {
		case sent == 0:
			return rand.N(c.Spread + 1)
		case c.Steady:
			return c.Pause
		}
		return rand.N(c.Pause + 1)
	}
	l.Add(testkit.Visitor{Send: send, Pause: pause, Leave: func() { session.Close() }})
}
