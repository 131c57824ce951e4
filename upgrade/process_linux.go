package upgrade

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// parentage says how to start a successor, and whose child it will be. Systemd does not wait for a
// main process that is not its own child: a stop would send SIGKILL straight after SIGTERM.
func parentage(supervised bool) (_ *syscall.SysProcAttr, parent int) {
	if supervised {
		return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_PARENT}, os.Getppid()
	}
	return nil, os.Getpid()
}

// These are the places of the fields that statFields returns. See proc_pid_stat(5).
const (
	statState    = 0
	statParent   = 1
	statThreads  = 17
	statExitCode = 49
)

// statFields returns the fields of /proc/PID/stat that follow the name, or none if the process has gone.
func statFields(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

// peerIsSibling reports whether the process that made the socket pair has this one's parent.
// Two children of a process that has exited are adopted by the same one.
func peerIsSibling(fd int) bool {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return false
	}
	fields := statFields(int(peer.Pid))
	return len(fields) > statParent && fields[statParent] == strconv.Itoa(os.Getppid())
}

// lookAtSibling does what wait4 does for a child. The status is in /proc until the parent has
// reaped the process, and from Linux 6.15 in its pidfd afterwards.
func (p *process) lookAtSibling() {
	if fields := statFields(p.pid); len(fields) > statExitCode && fields[statState] == "Z" {
		p.over = fields[statThreads] == "1"
		// A zero may only mean that the status is hidden from this process.
		if code, err := strconv.ParseUint(fields[statExitCode], 10, 32); err == nil && code != 0 {
			p.status = new(syscall.WaitStatus(code))
		}
	}
	if p.handle.Signal(syscall.Signal(0)) == nil {
		return
	}
	p.over = true
	_ = p.handle.WithHandle(func(pidfd uintptr) { // An old kernel has no pidfd.
		info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
		if unix.IoctlPidfdInfo(int(pidfd), &info) == nil && info.Mask&unix.PIDFD_INFO_EXIT != 0 {
			p.status = new(syscall.WaitStatus(info.Exit_code))
		}
	})
}
