package kernel

import (
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// deadAfter is the number of retransmissions, which take over 12 s, after which a peer has gone.
const deadAfter = 6

// Inspect returns what the kernel says about a connection.
func Inspect(socket io.Closer) View { return InspectFrom(socket, 0) }

// InspectFrom is [Inspect] for a socket of which at least so many bytes have been read. It saves a
// system call if no more have come.
func InspectFrom(socket io.Closer, consumed uint64) (k View) {
	_ = control(socket, func(descriptor uintptr) {
		fd := int(descriptor)
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		// Sandboxed kernels leave the counters at zero, segments included.
		counts := err == nil && info.Segs_in > 0
		k.TCP = err == nil
		if !counts || info.Bytes_received > consumed {
			unread, _ := unix.IoctlGetUint32(fd, unix.SIOCINQ)
			k.Unread = int(unread)
		}
		if !counts {
			return
		}
		var unacknowledged uint32
		if info.Unacked > 0 || info.Notsent_bytes > 0 {
			unacknowledged, err = unix.IoctlGetUint32(fd, unix.SIOCOUTQ)
		}
		k.Known, k.Dead = err == nil, info.State == unix.BPF_TCP_CLOSE || info.Retransmits >= deadAfter
		k.PeerClosed = info.State == unix.BPF_TCP_CLOSE_WAIT || info.State == unix.BPF_TCP_LAST_ACK || info.State == unix.BPF_TCP_CLOSING
		k.RoundTrip = time.Duration(info.Rtt) * time.Microsecond
		k.Received, k.Acknowledged = info.Bytes_received, info.Bytes_acked
		k.Unacknowledged, k.Unsent = int(unacknowledged), int(info.Notsent_bytes)
	})
	return k
}
