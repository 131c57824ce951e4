package netserver

import (
	"cmp"
	"io"
	"math"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// deadAfter is the number of retransmissions, which take over 12 s, after which a peer has gone.
const deadAfter = 6

// inspect returns nothing for a socket that is nil or closed.
func inspect(socket io.Closer) (k kernelView) {
	_ = control(socket, func(descriptor uintptr) {
		fd := int(descriptor)
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		unread, _ := unix.IoctlGetUint32(fd, unix.SIOCINQ)
		k.tcp, k.unread = err == nil, int(unread)
		// Sandboxed kernels leave the counters at zero, segments included.
		if !k.tcp || info.Segs_in == 0 {
			return
		}
		unacknowledged, err := unix.IoctlGetUint32(fd, unix.SIOCOUTQ)
		k.known, k.dead = err == nil, info.State == unix.BPF_TCP_CLOSE || info.Retransmits >= deadAfter
		k.peerClosed = info.State == unix.BPF_TCP_CLOSE_WAIT || info.State == unix.BPF_TCP_LAST_ACK || info.State == unix.BPF_TCP_CLOSING
		k.roundTrip = time.Duration(info.Rtt) * time.Microsecond
		k.received, k.acknowledged = info.Bytes_received, info.Bytes_acked
		k.unacknowledged, k.unsent = int(unacknowledged), int(info.Notsent_bytes)
	})
	return k
}

// queueLength returns how many connections wait to be accepted, where the kernel says.
func queueLength(l net.Listener) (n int) {
	_ = control(l, func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			n = int(info.Unacked) // That is what the field means for a listener.
		}
	})
	return n
}

// refuseNewClients binds the socket to a device that does not exist, which needs no privilege.
// New SYNs then match no listener and are refused, while handshakes under way still finish.
func refuseNewClients(l *net.TCPListener) error {
	var err error
	return cmp.Or(control(l, func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, math.MaxInt32)
	}), err)
}
