package testkit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"
)

// ErrRefused marks a request that never left the client, and so is safe to retry.
var ErrRefused = errors.New("refused")

// These bound any one load.
const (
	longestLoad  = 10 * time.Minute
	mostRequests = 2_000_000 // This is for each client.
)

// A Client sends one request at each call, and never repeats one, so that no loss is hidden.
type Client func() error

// Dial connects, unless ctx has ended. A client whose SYN a stopping server dropped
// would otherwise take a second to be refused.
func Dial(ctx context.Context, addr string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return c, nil
}

// A Load is clients that each send one request after another. A client ends when it is first refused.
type Load struct {
	Tally

	running context.Context
	stop    context.CancelFunc
	clients sync.WaitGroup
}

// NewLoad returns a load that has no client yet.
func NewLoad() *Load {
	running, stop := context.WithTimeout(context.Background(), longestLoad)
	return &Load{running: running, stop: stop}
}

// Begin starts n clients that do not pause.
func Begin(n int, newClient func(i int) Client) *Load {
	l := NewLoad()
	for i := range n {
		l.Add(Visitor{Send: newClient(i)})
	}
	return l
}

// A Visitor is a client with its habits. Only Send is required.
type Visitor struct {
	Send  Client
	Pause func() time.Duration // It gives the time to wait before each request.
	Leave func()               // It is called after the last request.
}

// Add starts a client.
func (l *Load) Add(v Visitor) {
	l.clients.Go(func() {
		if v.Leave != nil {
			defer v.Leave()
		}
		for sent := 0; sent < mostRequests && l.running.Err() == nil; sent++ {
			if v.Pause != nil {
				time.Sleep(v.Pause())
			}
			if !l.Record(v.Send()) {
				return
			}
		}
	})
}

// Every is a Pause that is always the same.
func Every(pause time.Duration) func() time.Duration { return func() time.Duration { return pause } }

// Await reports whether n more requests were served before patience ran out.
func (l *Load) Await(n int64) bool {
	n += l.Served.Load()
	for began := time.Now(); l.Served.Load() < n && time.Since(began) < Patience; {
		time.Sleep(time.Millisecond)
	}
	return l.Served.Load() >= n
}

// Wait returns when every client has been refused.
func (l *Load) Wait() { l.clients.Wait() }

// End stops the clients, and returns the error of the first request that was lost.
func (l *Load) End() error {
	l.stop()
	l.Wait()
	return l.Err()
}

// WantNoLoss ends the load, and fails the test if a request was lost or none was served.
func (l *Load) WantNoLoss(t testing.TB) {
	t.Helper()
	if err := l.End(); err != nil || l.Served.Load() == 0 {
		t.Errorf("%v; the first loss: %v", l, err)
	}
}
