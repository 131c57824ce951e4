package httpserver

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/lastcall/lastcall/internal/warning"
)

// MaxConnectionAge retires each connection once it has been in use for d, give or take a tenth so that
// clients do not all reconnect at once. Clients that keep their connections then spread to new replicas,
// and leave a replica that their balancer has stopped choosing. Zero, the default, means no limit.
//
// An HTTP/1.1 connection's next response says "Connection: close". An idle one is not closed, since
// its client may be about to use it: that is left to the server's IdleTimeout. An HTTP/2 connection
// gets two GOAWAYs, as at the drain. Work in flight finishes however long it takes, and hijacked
// connections, such as WebSockets, are left alone.
//
// Go's HTTP/2 client can fail a request that it is about to send when any GOAWAY comes, if the request
// has a body and no GetBody. A ReverseProxy's requests are like that, so let one speak HTTP/1.1 to the
// server, as it does by default without TLS, or set GetBody.
func MaxConnectionAge(d time.Duration) Option {
	return option(func(s *Server) { s.settings.maxAge = d })
}

// jittered returns a time within a tenth of d.
func jittered(d time.Duration) time.Duration {
	least := d - d/10
	return least + min(rand.N(d/5+1), math.MaxInt64-least)
}

// beginAging is called at the connection's first request. A GOAWAY that came sooner would make
// HAProxy fail the requests for which it has just connected.
func (c *conn) beginAging() {
	if c.r.maxAge > 0 && c.ageTimer.Load() == nil {
		c.ageTimer.Store(time.AfterFunc(jittered(c.r.maxAge), c.retire))
	}
}

func (c *conn) stopAging() {
	if timer := c.ageTimer.Load(); timer != nil {
		timer.Stop()
	}
}

func (c *conn) retire() {
	c.aged.Store(true)
	if h := c.http2.Load(); h != nil {
		h.announce()
	}
}

// countLost reports requests that a client sent after it was told to leave. Those that an old
// connection loses while the app is running are no loss of the stop's, and so are a warning.
func (r *running) countLost(n int, remedy string) {
	switch {
	case n <= 0:
	case r.stopping.Err() != nil:
		r.scope.CountLost(n, remedy)
	default:
		r.scope.Warn(warning.New("requests lost on a retired connection",
			fmt.Errorf("requests lost on a connection that MaxConnectionAge retired (try %s): %d", remedy, n)))
	}
}
