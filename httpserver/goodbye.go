package httpserver

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/verdict"
	"github.com/lastcall/lastcall/internal/warning"
)

const (
	// patrolInterval is how often the drain looks for clients that have not answered.
	patrolInterval = 50 * time.Millisecond
	// firstRequestWait is how long a connection that turns to HTTP/2 in the drain has for its request.
	firstRequestWait = 500 * time.Millisecond
	// closingTime is more than the second for which net/http keeps a connection after its GOAWAY.
	closingTime = 1500 * time.Millisecond
)

// A goodbye sends a server's HTTP/2 clients away. Each connection gets its final GOAWAY when it has
// answered the first. Those that do not answer, or cannot be followed, get it together.
type goodbye struct {
	scope       core.Scope
	finalForAll func() // It sends net/http's GOAWAY on every connection that has not had it.
	warnOneStep func()

	mu         sync.Mutex
	waiting    map[*http2Conn]wait // These may not have had the final GOAWAY.
	unfollowed bool                // A connection that is not followed may not have had it either.
	lateUntil  time.Time           // Until then, a new unfollowed connection may be sending its request.
	began      time.Time           // It is zero before the drain.
	patrolling bool
	unanswered int
}

// A wait is how long one connection has been waited for.
type wait struct{ announced, lastBusy time.Time }

func (g *goodbye) prepare(scope core.Scope, finalForAll func()) {
	g.scope, g.finalForAll, g.waiting = scope, finalForAll, make(map[*http2Conn]wait)
	g.warnOneStep = sync.OnceFunc(func() {
		scope.Warn(warning.New("HTTP/2 gets only one GOAWAY", errors.New("HTTP/2 clients will get only one GOAWAY, so a proxy may fail the requests that cross it: "+
			"serve HTTP/2 with net/http or a recent http2.ConfigureServer, on a *tls.Conn, and leave TLSNextProto as they set it")))
	})
}

// join is called before net/http knows of the connection, so that finalForAll waits for it.
func (g *goodbye) join(h *http2Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting[h] = wait{}
	if !g.began.IsZero() {
		g.announceLocked(h)
	}
}

func (g *goodbye) leave(h *http2Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.waiting, h)
}

// expectUnfollowed notes a connection whose HTTP/2 frames, if it has any, do not pass through here.
func (g *goodbye) expectUnfollowed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unfollowed = true
	if !g.began.IsZero() {
		g.lateUntil = time.Now().Add(firstRequestWait)
		g.patrolLocked()
	}
}

// say begins the goodbye.
func (g *goodbye) say() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.began = time.Now()
	for h := range g.waiting {
		g.announceLocked(h)
	}
	if g.unfollowed {
		g.patrolLocked()
	}
}

func (g *goodbye) announceLocked(h *http2Conn) {
	now := time.Now()
	g.waiting[h] = wait{now, now}
	go h.announce()
	g.patrolLocked()
}

func (g *goodbye) patrolLocked() {
	if g.patrolling {
		return
	}
	g.patrolling = true
	go func() {
		for g.patrol() {
			select {
			case <-time.After(patrolInterval):
			case <-g.scope.Cut().Done():
				return
			}
		}
	}()
}

// patrol sends the final GOAWAY to all that are left, once none of them is worth waiting for. It
// reports whether any is left.
func (g *goodbye) patrol() (again bool) {
	deadline, unhurried := g.scope.Deadline(), g.scope.Unhurried()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.patrolling = g.worthWaitingLocked(deadline, unhurried)
	if g.patrolling {
		return true
	}
	if len(g.waiting) == 0 && !g.unfollowed {
		return false
	}
	for h := range g.waiting {
		if !h.answered.Load() {
			g.unanswered++
		}
		if h.c.hijacked.Load() {
			go h.askForFinal(0) // A handler's own HTTP/2 server does not hear finalForAll.
		}
	}
	clear(g.waiting)
	g.unfollowed = false
	g.finalForAll()
	return false
}

// worthWaitingLocked forgets the connections that have had the final GOAWAY, and reports whether
// any other should have more time.
func (g *goodbye) worthWaitingLocked(deadline time.Time, unhurried bool) bool {
	now := time.Now()
	timeToClose := min(closingTime, deadline.Sub(g.began)/2)
	inTime := now.Before(deadline.Add(-timeToClose))
	worth := inTime && now.Before(g.lateUntil)
	for h, w := range g.waiting {
		if h.hasHadFinal() {
			delete(g.waiting, h)
			continue
		}
		// A connection with a stream open holds the drain anyway, and its PING may be behind a long response.
		if h.busy.Load() {
			w.lastBusy = now
			g.waiting[h] = w
		}
		mayAnswer := unhurried || now.Sub(w.lastBusy) < verdict.AnswerWait
		justTold := now.Sub(w.announced) < min(firstRequestWait, deadline.Sub(w.announced)/2)
		worth = worth || inTime && mayAnswer || justTold
	}
	return worth
}

// report warns of the clients that never showed that they had read the first GOAWAY.
func (g *goodbye) report() {
	g.mu.Lock()
	n := g.unanswered
	g.unanswered = 0
	g.mu.Unlock()
	if n > 0 {
		g.scope.Warn(warning.New("HTTP/2 clients did not answer their GOAWAY",
			fmt.Errorf("HTTP/2 clients that did not answer their GOAWAY in time, and may lose a later request: %d", n)))
	}
}
