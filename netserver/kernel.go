package netserver

import (
	"errors"
	"io"
	"syscall"
	"time"
)

// A kernelView is what the kernel says about a connection.
type kernelView struct {
	tcp    bool
	unread int // bytes that the server has yet to read; where they are not counted, 1 if any

	known          bool // the rest is filled in
	dead           bool // it was reset, or its peer stopped answering long ago
	peerClosed     bool
	roundTrip      time.Duration
	received       uint64
	acknowledged   uint64
	unacknowledged int // written and not acknowledged, a FIN included
	unsent         int // of those, the ones that wait for the peer's window
}

func (k kernelView) consumed() uint64 { return k.received - min(uint64(k.unread), k.received) }
func (k kernelView) written() uint64  { return k.acknowledged + uint64(k.unacknowledged) }

// A handshake names a TCP handshake by its ports and addresses.
type handshake [36]byte

// control runs f with the descriptor of a connection or listener.
func control(socket io.Closer, f func(fd uintptr)) error {
	s, ok := socket.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(f)
}
