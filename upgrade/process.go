package upgrade

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/internal/latch"
)

const (
	// endLimit is how long a successor that is given up has to close its pools before it is killed,
	// and then how long the kernel has to remove it.
	endLimit = 5 * time.Second
	// exitPoll is the pause between two looks at a process, which may be no child to wait for.
	exitPoll = 2 * time.Millisecond
)

// A process is a successor as the kernel sees it. One goroutine uses it.
type process struct {
	handle *os.Process
	pid    int
	over   bool
	status *syscall.WaitStatus // nil unless the kernel has told it
}

func startProcess(p program, files []*os.File) (*process, error) {
	attributes, parent := parentage(p.supervised())
	handle, err := os.StartProcess(p.path, p.args, &os.ProcAttr{
		Dir: p.dir, Env: slices.Concat(p.env, []string{marker + "=" + strconv.Itoa(parent)}), Files: files, Sys: attributes,
	})
	if err != nil {
		return nil, err
	}
	return &process{handle: handle, pid: handle.Pid}, nil
}

func (p *process) ended() bool {
	if !p.over {
		p.look()
	}
	return p.over
}

// wait reports whether the process ended before ctx did.
func (p *process) wait(ctx context.Context) bool {
	for gap := exitPoll; !p.ended() && latch.Sleep(ctx, gap); {
		gap = min(2*gap, 10*exitPoll)
	}
	return p.ended()
}

// end stops the process, by force after a while or when ctx ends.
func (p *process) end(ctx context.Context) {
	p.terminate()
	ctx, cancel := context.WithTimeout(ctx, endLimit)
	defer cancel()
	if !p.wait(ctx) {
		p.kill()
	}
}

func (p *process) terminate() {
	if !p.ended() {
		_ = p.handle.Signal(syscall.SIGTERM) // It fails only if the process has exited.
	}
}

func (p *process) kill() {
	if !p.ended() {
		_ = p.handle.Kill() // It fails only if the process has exited.
	}
	ctx, cancel := context.WithTimeout(context.Background(), endLimit)
	defer cancel()
	p.wait(ctx)
}

func (p *process) release() { _ = p.handle.Release() }

func (p *process) failed() bool { return p.status != nil && p.status.ExitStatus() != 0 }

func (p *process) outcome() string {
	switch {
	case p.status == nil:
		return fmt.Sprintf("see the output of process %d, which systemd has reaped", p.pid)
	case p.status.Signaled():
		return "signal: " + p.status.Signal().String()
	}
	return fmt.Sprint("exit status ", p.status.ExitStatus())
}
