//go:build !linux

package check

import (
	"os"
	"syscall"
)

// Without Linux's /proc, the program's family is its process group, and nothing is known of its members.

func adoptOrphans() error                     { return nil }
func ownChildren() []int                      { return nil }
func listenersAmong([]int, []string) []int    { return nil }
func isRunning(int) bool                      { return false }
func waitsForSignal(int, syscall.Signal) bool { return false }

func (p *process) family() []int {
	group, err := os.FindProcess(-p.cmd.Process.Pid)
	if err != nil || group.Signal(syscall.Signal(0)) != nil {
		return nil
	}
	return []int{group.Pid}
}
