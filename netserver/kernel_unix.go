//go:build unix

package netserver

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// hasQueue reports whether a listener has connections, or a connection bytes, waiting in the kernel.
func hasQueue(socket io.Closer) (waiting bool) {
	_ = control(socket, func(fd uintptr) {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, err := unix.Poll(fds, 0)
		waiting = fds[0].Revents&unix.POLLIN != 0 || errors.Is(err, unix.EINTR) // Callers look again.
	})
	return waiting
}

func halfClose(socket io.Closer) error {
	var err error
	return cmp.Or(control(socket, func(fd uintptr) { err = unix.Shutdown(int(fd), unix.SHUT_WR) }), err)
}

// discardInput throws away what has arrived, up to a mebibyte, and reports whether that was the
// end. It passes the sizes to count, which may be nil.
func discardInput(socket io.Closer, count func(int)) (ended bool) {
	err := control(socket, func(fd uintptr) {
		var buf [4 << 10]byte
		for range 256 {
			n, err := unix.Read(int(fd), buf[:]) // The socket does not block.
			if n <= 0 {
				ended = !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR)
				return
			}
			if count != nil {
				count(n)
			}
		}
	})
	return ended || err != nil
}

// duplicate returns a second descriptor of the socket, or nil.
func duplicate(socket io.Closer) (spare *os.File) {
	_ = control(socket, func(fd uintptr) {
		if dup, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			spare = os.NewFile(uintptr(dup), "socket")
		}
	})
	return spare
}
