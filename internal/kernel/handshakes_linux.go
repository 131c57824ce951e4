package kernel

import (
	"encoding/binary"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sizes and offsets in inet_diag_req_v2 and inet_diag_msg: see sock_diag(7).
const (
	diagRequestSize = 56
	diagStatesAt    = 4
	diagPortAt      = 8

	diagRetriesAt = 3
	diagIDAt      = 4
	diagSourceAt  = 8
	diagQueueAt   = 56
)

// Handshakes lists the TCP handshakes that are under way on l's address, with how often each
// has been retried. Asking needs no privilege.
func Handshakes(l net.Listener) (map[Handshake]int, error) {
	addr, ok := l.Addr().(*net.TCPAddr)
	if !ok || IsClosed(l) {
		return nil, nil
	}
	found := make(map[Handshake]int)
	return found, eachSocket(addr, unix.BPF_TCP_SYN_RECV, func(message []byte) {
		found[Handshake(message[diagIDAt:])] = int(message[diagRetriesAt])
	})
}

// HasQueueAt is [HasQueue] for a TCP listener of which only the address is known.
func HasQueueAt(addr net.Addr) (waiting bool) {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		_ = eachSocket(tcp, unix.BPF_TCP_LISTEN, func(message []byte) {
			waiting = waiting || binary.NativeEndian.Uint32(message[diagQueueAt:]) > 0
		})
	}
	return waiting
}

// eachSocket calls f with the inet_diag_msg of each TCP socket that is in the state at a local address.
func eachSocket(addr *net.TCPAddr, state int, f func(message []byte)) error {
	family, addressSize := unix.AF_INET6, net.IPv6len
	if len(addr.IP) == net.IPv4len { // Package net gives a listener's address in the size of its family.
		family, addressSize = unix.AF_INET, net.IPv4len
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()

	request := make([]byte, unix.NLMSG_HDRLEN+diagRequestSize)
	binary.NativeEndian.PutUint32(request, uint32(len(request)))
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	body := request[unix.NLMSG_HDRLEN:]
	body[0], body[1] = byte(family), unix.IPPROTO_TCP
	binary.NativeEndian.PutUint32(body[diagStatesAt:], 1<<state)
	binary.BigEndian.PutUint16(body[diagPortAt:], uint16(addr.Port))
	if err := unix.Sendto(fd, request, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}

	for buf := make([]byte, 32<<10); ; {
		n, _, err := unix.Recvfrom(fd, buf, unix.MSG_DONTWAIT) // The kernel answers as it is asked.
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				if code := int32(binary.NativeEndian.Uint32(m.Data)); code < 0 {
					return syscall.Errno(-code)
				}
				return nil
			}
			if addr.IP.IsUnspecified() || addr.IP.Equal(m.Data[diagSourceAt:][:addressSize]) {
				f(m.Data)
			}
		}
	}
}
