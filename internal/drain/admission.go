package drain

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/internal/kernel"
	"github.com/lastcall/lastcall/internal/sockets"
	"github.com/lastcall/lastcall/internal/verdict"
)

const (
	// look is the pause between two looks at the kernel's queues. The first comes after a
	// pause too, so that a SYN that the kernel was already handling is seen.
	look = time.Millisecond
	// deafLimit bounds the wait for a listener whose Accept may ignore Close.
	deafLimit = 500 * time.Millisecond
	// fullWait is how long a server may accept nothing before it counts as full. It is longer
	// than the hold, by which other servers free their descriptors.
	fullWait = 3 * time.Second
	// goneAfterRetries is how often the kernel repeats its half of a handshake, which takes 3 s, before
	// the client counts as gone.
	goneAfterRetries = 2
)

// closeAdmission returns once every connection that the server will get is in the table.
// Closing the socket resets those that are in their handshake or in its queue, perhaps with
// a request already sent, so it comes last.
func (p *port) closeAdmission(deadline func() time.Time) {
	switch trunk := p.socket.trunk; {
	case trunk != nil:
		trunk.begin(deadline)
		<-trunk.port.turnedAway.done()
		p.turnedAway.fire()
		select {
		case <-trunk.emptied.done():
		case <-p.closing.done():
		}
	case p.closing.fired() || p.socket.shared():
	case p.socket.Owned:
		p.emptyQueues()
	default:
		p.serveQueues()
	}
	p.closeSocket()
	p.turnedAway.fire()
	p.awaitAccepts()
}

// awaitAccepts waits for the connections that have left the kernel's queue and are not yet in the table.
func (p *port) awaitAccepts() {
	if p.socket.standard() {
		for p.inAccept.Load() > 0 {
			if p.released.within(look) {
				return
			}
		}
		return
	}
	// An unknown listener may have connections in hand. It is done when it says so, or gives no more.
	for {
		seen := p.table.everAdded()
		p.exhausted.within(deafLimit)
		if seen == p.table.everAdded() {
			return
		}
	}
}

func (p *port) emptyQueues() {
	listeners, stuck := sockets.Split(p.socket.Listener), p.watchProgress()
	p.awaitCookies(stuck)
	refusing := p.turnAway(listeners)
	p.warnOfCookies()
	p.turnedAway.fire()
	m := p.table.moment()
	giveUp := p.table.epoch.Add(m.GiveUp())
	if !refusing {
		giveUp = p.table.epoch.Add(min(m.GiveUp(), m.Now+verdict.BlindWait))
	}
	p.closing.within(look)
	for _, l := range listeners {
		if tcp, ok := l.(*net.TCPListener); ok {
			p.awaitHandshakes(tcp, refusing, giveUp, stuck)
		}
	}
	for _, l := range listeners {
		for kernel.HasQueue(l) {
			endless := !refusing && time.Now().After(giveUp) // While new clients get in, the queue may never be empty.
			if endless || stuck() || p.closing.within(look) {
				break
			}
		}
	}
}

// watchProgress returns a function that reports whether waiting for the queue is a deadlock. That is
// so for a server that is out of descriptors or at a limit on connections, if only its GracefulStop
// can send clients away: that ends its accepting too.
func (p *port) watchProgress() (stuck func() bool) {
	added, at := -1, time.Time{}
	return func() bool {
		if now := p.table.everAdded(); now != added {
			added, at = now, time.Now()
		}
		p.full.Store(p.stopsGracefully && time.Since(at) > fullWait)
		return p.full.Load()
	}
}

// turnAway reports whether new clients are now refused, which is safe for them to retry.
func (p *port) turnAway(listeners []net.Listener) (refusing bool) {
	if p.socket.path() != "" {
		p.socket.unlink()
		return true
	}
	refusing = true
	for _, l := range listeners {
		err := errors.New("the listener hides its socket: give the plain one, and put the wrapper in netserver.Wrap")
		switch l := l.(type) {
		case *net.TCPListener:
			err = kernel.RefuseNewClients(l)
		case *net.UnixListener:
			err = errors.New("the socket has no file to remove")
		}
		if err != nil && !errors.Is(err, net.ErrClosed) { // The cut may have closed it, which refuses them too.
			refusing = false
			p.table.doubt(clientsNotRefused, fmt.Errorf("could not turn new clients away, so one that connects as the port closes may be reset: %w", err))
		}
	}
	return refusing
}

// awaitHandshakes waits for the TCP handshakes that are under way. If new clients are being
// refused, any that appear later are those of another listener on the same port.
func (p *port) awaitHandshakes(l *net.TCPListener, refusing bool, giveUp time.Time, stuck func() bool) {
	// With TCP_DEFER_ACCEPT a silent client looks like a handshake, and the kernel gives no round trip for it.
	if limit := time.Now().Add(verdict.BlindWait); kernel.DefersAccept(l) && limit.Before(giveUp) {
		giveUp = limit
	}
	var ours map[kernel.Handshake]bool
	for pause := look; ; pause = min(2*pause, slowestSweep) {
		all, err := kernel.Handshakes(l)
		waiting, unanswered := 0, 0
		for h, retries := range all {
			if ours == nil || ours[h] || !refusing {
				unanswered++
				if retries < goneAfterRetries {
					waiting++
				}
			}
		}
		switch {
		case (errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)) && !stuck():
			waiting = 1 // Descriptors come free as the queue is served.
		case err != nil:
			if errors.Is(err, syscall.EAFNOSUPPORT) {
				err = fmt.Errorf("%w: under systemd, add AF_NETLINK to RestrictAddressFamilies", err)
			}
			p.table.doubt(handshakesUnseen, fmt.Errorf("could not see the TCP handshakes under way, so a slow one may be reset: %w", err))
			if refusing && !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
				p.closing.within(min(verdict.BlindWait, time.Until(giveUp)))
			}
		case ours == nil:
			ours = make(map[kernel.Handshake]bool, len(all))
			for h := range all {
				ours[h] = true
			}
		}
		if waiting == 0 || time.Now().After(giveUp) || p.closing.within(pause) {
			p.table.dropped.Add(int64(unanswered))
			return
		}
	}
}

// shut closes the socket, and counts the clients that this resets.
func (p *port) shut() {
	if p.socket.ours() && p.table.stopping.Err() != nil {
		remedy := longerGrace
		if p.full.Load() {
			remedy = "a higher limit on open files or connections"
		}
		for _, l := range sockets.Split(p.socket.Listener) {
			p.table.scope.CountLost(kernel.QueueOf(l).Length, remedy)
		}
	}
	p.closing.fire()
	if p.socket.standard() {
		p.socket.close()
	} else {
		p.table.spawn(p.socket.close) // It may block.
	}
}
