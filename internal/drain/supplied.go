package drain

import (
	"errors"
	"net"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/internal/verdict"
)

// serveQueues is emptyQueues for a socket that the program supplied. The kernel does not say whether
// another process holds it too, and turning new clients away cannot be undone. So the socket is left as
// it is, and the server goes on accepting until a moment at which nobody is waiting.
func (p *port) serveQueues() {
	listeners, stuck := sockets.Split(p.socket.Listener), p.watchProgress()
	m := p.table.moment()
	halfway := p.table.epoch.Add(m.Began + (m.Deadline-m.Began)/2)
	// While new clients get in, some handshake may always be under way.
	handshakesEnd := time.Now().Add(verdict.BlindWait)
	for {
		// Handshakes are looked at first, since they go to the queue next.
		shaking := time.Now().Before(handshakesEnd) && slices.ContainsFunc(listeners, hasHandshakes)
		queued := slices.ContainsFunc(listeners, hasQueue)
		if !shaking && !queued {
			return
		}
		p.turnedAway.fire() // The server's work must hear of the drain, as ending it makes room.
		if time.Now().After(halfway) || stuck() || p.closing.within(look) {
			if queued {
				p.table.doubt(queueLeft, errors.New("clients were still queued on the supplied listener, and are reset unless another "+
					"process holds its socket: if none does, add netserver.Exclusive, or give the server an address to bind"))
			}
			return
		}
	}
}

// hasHandshakes reports false where they cannot be seen.
func hasHandshakes(l net.Listener) bool {
	all, _ := kernel.Handshakes(l)
	for _, retries := range all {
		if retries < goneAfterRetries {
			return true
		}
	}
	return false
}

func hasQueue(l net.Listener) bool {
	switch l.(type) {
	case *net.TCPListener, *net.UnixListener:
		return kernel.HasQueue(l)
	}
	return kernel.HasQueueAt(l.Addr()) // A wrapper, as from tls.Listen, hides the socket.
}
