package kernel

import (
	"cmp"
	"io/fs"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// QueueOf returns what the kernel says about a listener's queue.
func QueueOf(l net.Listener) (q Queue) {
	_ = control(l, func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return
		}
		q.Length, q.Limit = int(info.Unacked), int(info.Sacked) // That is what the fields mean for a listener.
		// Package unix has no call for SO_MEMINFO. If this one fails, the count stays zero.
		var memory [unix.SK_MEMINFO_VARS]uint32
		size := uint32(unsafe.Sizeof(memory))
		_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&memory)), uintptr(unsafe.Pointer(&size)), 0)
		q.Drops = memory[unix.SK_MEMINFO_DROPS]
	})
	return q
}

// DefersAccept reports whether the listener keeps a connection in its handshake until its first byte.
func DefersAccept(l net.Listener) bool {
	var seconds int
	_ = control(l, func(fd uintptr) { seconds, _ = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT) })
	return seconds > 0
}

// RefuseNewClients binds the socket to a device that does not exist, which needs no privilege since
// Linux 5.7. New SYNs then match no listener and are refused. Handshakes under way still finish,
// unless they rest on a SYN cookie.
func RefuseNewClients(l *net.TCPListener) error {
	var err error
	return cmp.Or(control(l, func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, math.MaxInt32)
	}), err)
}

// LimitMode makes the file that a Unix socket is about to be bound to have at most the given permissions.
func LimitMode(raw syscall.RawConn, mode fs.FileMode) error {
	// A sandboxed kernel may not know this call, and the chmod after the bind is then all that can be done.
	return raw.Control(func(fd uintptr) { _ = unix.Fchmod(int(fd), uint32(mode)) })
}

// CookiesSent returns how many SYN cookies all listeners in the process's network namespace have sent.
// The count is not known if /proc is not mounted or no descriptor is free.
func CookiesSent() (sent uint64, known bool) {
	text, _ := os.ReadFile("/proc/self/net/netstat") // Unlike /proc/net, this survives systemd's ProcSubset=pid.
	// A line of names is followed by a line of values.
	lines := strings.Split(string(text), "\n")
	for i := 0; i+1 < len(lines); i += 2 {
		at, values := slices.Index(strings.Fields(lines[i]), "SyncookiesSent"), strings.Fields(lines[i+1])
		if at >= 0 && at < len(values) {
			sent, err := strconv.ParseUint(values[at], 10, 64)
			return sent, err == nil
		}
	}
	return 0, false
}

// AlwaysSendsCookies reports whether the kernel is set to answer every SYN with a cookie.
func AlwaysSendsCookies() bool {
	setting, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_syncookies")
	return strings.TrimSpace(string(setting)) == "2"
}
