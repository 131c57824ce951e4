package check

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of any descendant whose own parent exits, so that no daemon gets away.
func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// A processState is what /proc/PID/stat says.
type processState struct {
	pid, parent int
	exiting     bool // It will run no more of its own code.
	dead        bool // All its threads have gone, and its sockets are closed.
}

func readState(pid int) (processState, bool) {
	// The fields count from the end of the name, which may hold spaces.
	const state, parent, flags, threads, exitingFlag = 0, 1, 6, 17, 0x4
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // The process may have gone.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= threads {
		return processState{}, false
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(fields[field])
		return n
	}
	return processState{
		pid: pid, parent: number(parent), exiting: number(flags)&exitingFlag != 0, dead: fields[state] == "Z" && number(threads) <= 1,
	}, true
}

func isRunning(pid int) bool {
	state, found := readState(pid)
	return found && !state.exiting
}

func childrenByParent() map[int][]processState {
	children := make(map[int][]processState)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if state, found := readState(pid); found {
			children[state.parent] = append(children[state.parent], state)
		}
	}
	return children
}

func ownChildren() (pids []int) {
	for _, child := range childrenByParent()[os.Getpid()] {
		pids = append(pids, child.pid)
	}
	return pids
}

// family returns the process and its descendants, as far as they are alive. It reaps the orphans that have died.
func (p *process) family() (pids []int) {
	children := childrenByParent()
	queue := slices.DeleteFunc(children[os.Getpid()], func(s processState) bool { return slices.Contains(p.strangers, s.pid) })
	for i := 0; i < len(queue); i++ {
		member := queue[i]
		queue = append(queue, children[member.pid]...)
		if !member.dead {
			pids = append(pids, member.pid)
		} else if member.parent == os.Getpid() && member.pid != p.cmd.Process.Pid {
			_, _ = syscall.Wait4(member.pid, nil, syscall.WNOHANG, nil)
		}
	}
	return pids
}

// listenersAmong returns those of the processes that hold a listening socket on one of the ports.
func listenersAmong(pids []int, ports []string) []int {
	sockets := append(listeningSockets("/proc/net/tcp", ports), listeningSockets("/proc/net/tcp6", ports)...)
	return slices.DeleteFunc(pids, func(pid int) bool {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		return !slices.ContainsFunc(files, func(file string) bool {
			name, _ := os.Readlink(file)
			return slices.Contains(sockets, name)
		})
	})
}

// listeningSockets returns their names as /proc/PID/fd shows them.
func listeningSockets(table string, ports []string) (names []string) {
	const address, state, inode, listening = 1, 3, 9, "0A"
	f, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	rows := bufio.NewScanner(f)
	rows.Scan() // This is the heading.
	for rows.Scan() {
		fields := strings.Fields(rows.Text())
		if len(fields) <= inode || fields[state] != listening { // The kernel lists the listeners first.
			break
		}
		_, hexPort, _ := strings.Cut(fields[address], ":")
		port, _ := strconv.ParseUint(hexPort, 16, 16)
		if slices.Contains(ports, fmt.Sprint(port)) {
			names = append(names, "socket:["+fields[inode]+"]")
		}
	}
	return names
}

// waitsForSignal reports whether a process that has survived the signal neither catches nor ignores it.
// It must then have taken it with sigwait, as tini and other inits do in order to pass it on.
func waitsForSignal(pid int, sig syscall.Signal) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		mask, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64)
		if (name == "SigCgt" || name == "SigIgn") && mask&(1<<(sig-1)) != 0 {
			return false
		}
	}
	return err == nil
}
