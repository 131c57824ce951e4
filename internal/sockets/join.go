package sockets

import (
	"errors"
	"net"
	"sync"
)

// Join returns one listener that accepts from all of ls, and has the address of the first.
// After Close, Accept still returns the connections that had been taken from them.
func Join(ls ...net.Listener) net.Listener {
	if len(ls) == 1 {
		return ls[0]
	}
	j := &joined{all: ls, results: make(chan accepted, len(ls))}
	j.idle = append(j.idle, ls...)
	return j
}

// Split undoes [Join]. Any other listener is returned alone.
func Split(l net.Listener) []net.Listener {
	if j, ok := l.(*joined); ok {
		return j.all
	}
	return []net.Listener{l}
}

type joined struct {
	all     []net.Listener
	results chan accepted // with room for each, so that no goroutine outlives Close

	mu     sync.Mutex // held by Accept
	idle   []net.Listener
	closed int
}

type accepted struct {
	from net.Listener
	conn net.Conn
	err  error
}

func (j *joined) Accept() (net.Conn, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, l := range j.idle {
		go func() {
			conn, err := l.Accept()
			j.results <- accepted{l, conn, err}
		}()
	}
	for j.idle = nil; j.closed < len(j.all); j.closed++ {
		if r := <-j.results; !errors.Is(r.err, net.ErrClosed) {
			j.idle = append(j.idle, r.from)
			return r.conn, r.err
		}
	}
	return nil, net.ErrClosed
}

func (j *joined) Close() error {
	var errs []error
	for _, l := range j.all {
		errs = append(errs, l.Close())
	}
	return errors.Join(errs...)
}

func (j *joined) Addr() net.Addr { return j.all[0].Addr() }
