package check

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/check/client"
)

// A habit is how a client uses its connection.
type habit int

const (
	busy      habit = iota // It keeps its connection, and asks again at once.
	fresh                  // It asks again at once, on a new connection.
	paused                 // It keeps its connection, and asks again after a brief pause.
	newcomer               // It connects, and asks only after a brief pause.
	idle                   // It asks once, and then holds its connection until the server closes it.
	streaming              // It holds a stream open.
)

const (
	// Busy clients pause for a moment, which keeps them out of step and bounds the load however fast the server is.
	leastPause = 2 * time.Millisecond
	mostPause  = 10 * time.Millisecond
	// briefPause is a pause that a server must sit out before it may take a connection for idle.
	briefPause = 100 * time.Millisecond
)

var errRoutedElsewhere = errors.New("the balancer has noticed")

// A visitor is one client.
type visitor struct {
	*load
	tally *tally
	habit habit

	// The load's mutex guards these.
	activity   activity
	since      time.Time
	answeredOn *link

	// gRPC dials on a goroutine of its own.
	link   atomic.Pointer[link]
	dialed atomic.Pointer[time.Time]
}

// An exchange is one request, and what came of it.
type exchange struct {
	sent     time.Time
	unique   string
	response client.Response
	text     *finder
	err      error
}

func (v *visitor) run() {
	e := v.tally.target.Endpoint
	e.Dial = v.dial
	session := e.Open()
	defer session.Close()
	defer v.begin(absent)
	for v.sending.Err() == nil {
		if !v.record(v.visit(session)) || !v.rest(session) {
			return
		}
	}
}

// visit makes one request. A newcomer first connects and pauses.
func (v *visitor) visit(session client.Session) exchange {
	if v.habit == newcomer {
		began := time.Now()
		if err := session.Connect(v.requests); err != nil {
			return exchange{sent: v.leftAt(began), err: err}
		}
		v.begin(connected)
		v.pauseBriefly()
	}
	return v.ask(session)
}

// leftAt returns when a request that was begun at the given time left the client, which is after any dial.
func (v *visitor) leftAt(began time.Time) time.Time {
	if dialed := v.dialed.Load(); dialed != nil && dialed.After(began) {
		return *dialed
	}
	return began
}

func (v *visitor) begin(a activity) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.activity, v.since = a, time.Now()
}

func (v *visitor) ask(session client.Session) exchange {
	target := v.tally.target
	req, unique := target.request()
	x := exchange{unique: unique, text: &finder{text: []byte(target.expect.Text)}}
	req.Sink = x.text
	v.begin(asking)
	if target.silent {
		v.begin(receiving)
	} else if target.streams {
		req.Began = v.noteStream
	}
	if l := v.link.Load(); l != nil {
		l.asked.Store(nil)
	}
	began := time.Now()
	x.response, x.err = session.Do(v.requests, req)
	x.sent = v.leftAt(began)
	return x
}

// noteStream notes that a stream has opened, unless the answer turns it down.
func (v *visitor) noteStream(head client.Response) {
	if v.tally.target.judge(head, new(finder)) == nil {
		v.begin(receiving)
	}
}

// rest is what a client does between two requests. It reports whether there is to be another.
func (v *visitor) rest(session client.Session) bool {
	v.begin(waiting)
	if v.habit == fresh || v.habit == newcomer {
		session.Close()
	}
	sleep(v.sending, leastPause+rand.N(mostPause-leastPause))
	switch v.habit {
	case paused:
		v.pauseBriefly()
	case idle:
		v.holdIdle()
		session.Close()
	}
	// A client that came back to a stream or to an idle connection would show nothing that the others do not.
	return v.habit != idle && v.habit != streaming || v.signalledAt.Load() == nil
}

// pauseBriefly ends early if, after the signal, the server closes the connection or sends GOAWAY. The next
// request then crosses that on the wire, as it would for any real client whose pause was just that long.
func (v *visitor) pauseBriefly() {
	ctx, cancel := context.WithTimeout(v.sending, briefPause)
	defer cancel()
	l := v.link.Load()
	if !l.isOpen() {
		sleep(ctx, leastPause)
		return
	}
	select {
	case v.pausing <- struct{}{}:
	default:
	}
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-l.gone:
			return
		case <-l.spoke:
			if v.signalledAt.Load() != nil && l.heard.Load().After(began) {
				return
			}
		}
	}
}

// holdIdle returns when the end of the connection has reached the client.
func (v *visitor) holdIdle() {
	l := v.link.Load()
	if !l.isOpen() {
		sleep(v.sending, briefPause)
		return
	}
	select {
	case <-v.sending.Done():
	case <-l.gone:
		v.noteClose()
		sleep(v.sending, v.relay.roundTrip/2)
	}
}

func (v *visitor) noteClose() {
	if v.signalledAt.Load() != nil {
		v.sawClose()
	}
}

func (v *visitor) dial(ctx context.Context, addr string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(v.dials, cancel)()
	sleep(ctx, v.relay.roundTrip) // This is the round trip of TCP's handshake.
	now := time.Now()
	v.dialed.Store(&now)
	if v.lag > 0 && v.isPastLag(now) {
		return nil, errRoutedElsewhere
	}
	server, err := dialLocal(ctx, addr)
	if err != nil {
		v.noteClose()
		return nil, err
	}
	l, err := v.relay.carry(v.requests, server)
	if err != nil {
		return nil, err
	}
	v.link.Store(l)
	return l, nil
}
