//go:build unix

package conns

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// readable reports whether a connection has bytes, or a listener connections,
// waiting in the kernel.
func readable(socket io.Closer) (waiting bool) {
	_ = control(socket, func(fd uintptr) {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, err := unix.Poll(fds, 0)
		waiting = fds[0].Revents&unix.POLLIN != 0 || errors.Is(err, unix.EINTR) // Callers look again.
	})
	return waiting
}
