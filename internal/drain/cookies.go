package drain

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/internal/verdict"
)

// overflowInterval is how often a server that is accepting looks whether its listener has been full.
const overflowInterval = 250 * time.Millisecond

// overflows remembers when a socket was last full, which the kernel does not.
type overflows struct {
	mu       sync.Mutex
	lookedAt time.Duration
	drops    uint32
	cookies  uint64 // This is the kernel's count of SYN cookies when it was last read.
	accepts  int    // This many connections have been accepted since then.
	spell    verdict.Overflow
}

// accepted is called after each Accept, with the times at which that was called and returned.
func (o *overflows) accepted(l net.Listener, called, now time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.accepts++
	if now-called > overflowInterval {
		o.spell.Note(now, false) // The queue was empty until now.
	}
	if now-o.lookedAt > overflowInterval {
		o.lookLocked(l, now, 0) // The handshakes under way are counted once they are accepted.
	}
}

// mayBeOut reports whether a client may still come back with a SYN cookie.
func (o *overflows) mayBeOut(l net.Listener, now time.Duration) bool {
	if sent, known := kernel.CookiesSent(); known && sent == 0 {
		return false
	}
	handshakes := countHandshakes(l) // They are counted before the queue, which is where they go next.
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lookLocked(l, now, handshakes)
	return o.spell.MayBeOut(now)
}

func (o *overflows) lookLocked(l net.Listener, now time.Duration, handshakes int) {
	var drops uint32
	full, limit, arrived := false, 0, o.accepts+handshakes
	for _, l := range sockets.Split(l) {
		q := kernel.QueueOf(l)
		drops, full = drops+q.Drops, full || q.Length > q.Limit
		limit, arrived = max(limit, q.Limit), arrived+q.Length
	}
	// A listener also sends cookies when its handshakes alone pass its limit. That drops nothing, and
	// leaves no trace once they finish, apart from a count for the whole network namespace. A rise in
	// that count may be this listener's doing if about as many clients have arrived as it can hold.
	if limit > 0 && 4*arrived > 3*limit {
		sent, known := kernel.CookiesSent()
		full = full || known && sent != o.cookies || !known && 4*handshakes > 3*limit
		o.cookies, o.accepts = sent, 0
	}
	o.spell.Note(now, full || drops != o.drops)
	o.lookedAt, o.drops = now, drops
}

func countHandshakes(joined net.Listener) (n int) {
	for _, l := range sockets.Split(joined) {
		if tcp, ok := l.(*net.TCPListener); ok {
			under, _ := kernel.Handshakes(tcp) // A failure is reported when the drain waits for them.
			n += len(under)
		}
	}
	return n
}

// awaitCookies keeps the port open while clients may hold SYN cookies, since turning new clients away
// would reset those too. It takes up to half of the drain's time.
func (p *port) awaitCookies(stuck func() bool) {
	if p.Addr().Network() != "tcp" || kernel.AlwaysSendsCookies() {
		return
	}
	if p.inAccept.Load() > 0 {
		p.overflows.accepted(p.socket.Listener, time.Duration(p.acceptCalled.Load()), p.table.now())
	}
	for p.overflows.mayBeOut(p.socket.Listener, p.table.now()) {
		p.turnedAway.fire() // The server's work must hear of the drain, as ending it makes room.
		if m := p.table.moment(); m.Now > m.Began+(m.Deadline-m.Began)/2 || stuck() || p.closing.within(slowestSweep) {
			return
		}
	}
}

// warnOfCookies is called once new clients are turned away, since a cookie can be sent until then.
func (p *port) warnOfCookies() {
	switch {
	case p.Addr().Network() != "tcp":
	case kernel.AlwaysSendsCookies():
		p.table.doubt(handshakesUnseen, errors.New("could not see the TCP handshakes under way, so a slow one may be reset: net.ipv4.tcp_syncookies is 2"))
	case p.overflows.mayBeOut(p.socket.Listener, p.table.now()):
		p.table.doubt(queueOverflowed, errors.New("the accept queue overflowed, so clients that hold SYN cookies may be reset and not counted: try a longer PreStopDelay, or a higher net.core.somaxconn"))
	}
}
