package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// A Host is a network namespace.
type Host struct{ namespace *os.File }

func newHost() (*Host, error) {
	h := new(Host)
	err := visit(func() error { return os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET)) },
		func() (err error) {
			h.namespace, err = os.Open(threadNamespace)
			return err
		})
	return h, err
}

// Do calls f on the host. The sockets and processes that f's own goroutine makes
// stay there.
func (h *Host) Do(f func() error) error {
	return visit(func() error { return join(h.namespace) }, f)
}

// Dial connects from the host to a literal IP address and port.
func (h *Host) Dial(ctx context.Context, addr string) (net.Conn, error) {
	// Dialing inside Do would hold a thread for a whole round trip, so the dialer's
	// socket is replaced by one from the host before it connects.
	dialer := net.Dialer{Control: func(network, _ string, c syscall.RawConn) error {
		family := unix.AF_INET
		if network == "tcp6" {
			family = unix.AF_INET6
		}
		return h.Do(func() error {
			socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return os.NewSyscallError("socket", err)
			}
			defer func() { _ = unix.Close(socket) }()
			return control(c, func(fd int) error { return unix.Dup3(socket, fd, unix.O_CLOEXEC) })
		})
	}}
	return dialer.DialContext(ctx, "tcp", addr)
}

// Unprivileged makes cmd run as the user of a distroless image, and returns it. That
// user must be able to reach the program's file.
func Unprivileged(cmd *exec.Cmd) *exec.Cmd {
	const nonroot = 65532
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nonroot, Gid: nonroot}}
	return cmd
}

// visit calls f on a thread that enter has moved to another namespace.
func visit(enter, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	if err := enter(); err != nil {
		return err
	}
	defer func() {
		if err := join(home); err != nil {
			// Other goroutines would go on to use this thread on the wrong network.
			panic(fmt.Sprint("lab: cannot leave a namespace: ", err))
		}
	}()
	return f()
}

func join(namespace *os.File) error {
	c, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	return control(c, func(fd int) error { return os.NewSyscallError("setns", unix.Setns(fd, unix.CLONE_NEWNET)) })
}

func control(c syscall.RawConn, f func(fd int) error) error {
	var inner error
	outer := c.Control(func(fd uintptr) { inner = f(int(fd)) })
	return errors.Join(outer, inner)
}
