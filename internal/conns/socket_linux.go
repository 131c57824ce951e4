package conns

import (
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// dropNewHandshakes makes a listening socket ignore SYNs, and reports whether
// that worked. Such a client is refused when it sends its SYN again, about a
// second later, and a refusal is safe to retry.
func dropNewHandshakes(l net.Listener) bool {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},          // drop
		{Code: unix.BPF_RET | unix.BPF_K, K: 0xffffffff}, // keep whole
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	attached := false
	_ = control(l, func(fd uintptr) {
		attached = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program) == nil
	})
	return attached
}

func kernelTraffic(c io.Closer) (t Traffic) {
	_ = control(c, func(fd uintptr) {
		// Sandboxed kernels leave the counters at zero, segments included.
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.Segs_in > 0 {
			t = Traffic{Known: true, Received: info.Bytes_received, Sent: info.Bytes_acked, Backlog: info.Notsent_bytes > 0}
		} else if unread, err := unix.IoctlGetUint32(int(fd), unix.SIOCOUTQ); err == nil {
			t.Ignored = unread > 0
		}
	})
	return t
}

// duplicate returns a second descriptor of c's socket, or nil.
func duplicate(c net.Conn) (spare *os.File) {
	_ = control(c, func(fd uintptr) {
		if dup, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			spare = os.NewFile(uintptr(dup), "socket")
		}
	})
	return spare
}

func closeWrite(c io.Closer) {
	_ = control(c, func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
}
