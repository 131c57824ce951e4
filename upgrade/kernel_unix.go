//go:build unix

package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

func notifyUpgrades(signals chan<- os.Signal) (stop func()) {
	signal.Notify(signals, syscall.SIGUSR2)
	return func() { signal.Stop(signals) }
}

// duplicate copies a listener's descriptor. The copy that File makes would turn blocking as it was
// passed on, and with it the listener itself.
func duplicate(l net.Listener) (*os.File, error) {
	socket, ok := l.(syscall.Conn)
	if !ok {
		return nil, errors.New("its listener hides the socket: give the plain one, and put the wrapper in netserver.Wrap")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	controlErr := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	if err := cmp.Or(controlErr, err); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// adopt takes an inherited descriptor, and keeps it from this process's own children.
func adopt(fd int, name string) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), name)
}

func socketPair() (ours, theirs *os.File, _ error) {
	syscall.ForkLock.RLock() // No child may start between the two calls.
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return adopt(fds[0], "upgrade"), adopt(fds[1], "upgrade"), nil
}

// peekOffer reports whether fd holds an unread offer, and whether its sender has gone.
func peekOffer(fd int) (waiting, abandoned bool) {
	const start = `{"type":"` + typeOffer + `"`
	state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	_, err := unix.Poll(state, 0)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(state, 0)
	}
	if err != nil || state[0].Revents&unix.POLLIN == 0 {
		return false, false
	}
	first := make([]byte, len(start))
	_, _, err = unix.Recvfrom(fd, first, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	return err == nil && string(first) == start, state[0].Revents&unix.POLLHUP != 0
}

// fileID tells a Unix socket's file from one that has replaced it. It is empty if there is none.
func fileID(path string) string {
	var info unix.Stat_t
	if unix.Stat(path, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return ""
	}
	return fmt.Sprintf("%d:%d", info.Dev, info.Ino)
}

// look notes whether the process has ended, and how. It reaps a child.
func (p *process) look() {
	var status syscall.WaitStatus
	if pid, err := syscall.Wait4(p.pid, &status, syscall.WNOHANG, nil); pid == p.pid {
		p.over, p.status = true, &status
	} else if errors.Is(err, syscall.ECHILD) {
		p.lookAtSibling()
	}
}
