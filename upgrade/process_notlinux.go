//go:build !linux

package upgrade

import (
	"os"
	"syscall"
)

func parentage(bool) (_ *syscall.SysProcAttr, parent int) { return nil, os.Getpid() }

func peerIsSibling(int) bool { return false }

// lookAtSibling is only for a child that other code in this process has reaped.
func (p *process) lookAtSibling() { p.over = true }
