//go:build unix

package check

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
)

func startGroup(cmd *exec.Cmd) error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Start()
}

// signalProcess fails only if the process has gone. A negative id stands for a group.
func signalProcess(pid int, sig syscall.Signal) { _ = syscall.Kill(pid, sig) }

func socketPair() (a, b *net.UnixConn, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	var conns []*net.UnixConn
	for _, fd := range fds {
		f := os.NewFile(uintptr(fd), "relay")
		c, failure := net.FileConn(f)
		err = errors.Join(err, failure, f.Close())
		if failure == nil {
			conns = append(conns, c.(*net.UnixConn))
		}
	}
	if err != nil {
		for _, c := range conns {
			_ = c.Close()
		}
		return nil, nil, err
	}
	return conns[0], conns[1], nil
}
