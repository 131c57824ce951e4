package check

import (
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// settleTime is how long descendants get to follow the program when it exits.
const settleTime = time.Second

// A process is a program that the check has started. It leads a process group of its own, so Ctrl-C does not reach it.
type process struct {
	cmd    *exec.Cmd
	pipe   *os.File
	copied chan struct{}
	// The check did not start these children, which it has from a shell that ran it with exec.
	strangers []int

	exited   chan struct{}
	exitedAt time.Time // It is set before exited is closed.
}

func startProcess(cmd *exec.Cmd, output io.Writer) (*process, error) {
	// With a pipe of its own making, Wait would also wait for every child that holds it.
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = w.Close() }()
	p := &process{cmd: cmd, pipe: r, strangers: ownChildren(), copied: make(chan struct{}), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = w, w
	if err := startGroup(p.cmd); err != nil {
		_ = r.Close()
		return nil, err
	}
	go func() {
		defer close(p.copied)
		_, _ = io.Copy(output, r) // It ends when the pipe does.
	}()
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // The result is read from ProcessState.
		p.exitedAt = time.Now()
	}()
	return p, nil
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// isRunning is false as soon as the process begins to exit, which is before the kernel closes its sockets.
func (p *process) isRunning() bool { return !p.hasExited() && isRunning(p.cmd.Process.Pid) }

// awaitExit reports whether the process exited within limit.
func (p *process) awaitExit(ctx context.Context, limit time.Duration) bool {
	select {
	case <-p.exited:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return p.hasExited()
}

// endedBy reports whether sig ended the process. A shell or a JVM says so by its exit code.
func (p *process) endedBy(sig syscall.Signal) bool {
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == sig || status.ExitStatus() == 128+int(sig)
}

// kill ends the process and all its descendants.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has gone.
	await(context.Background(), patience, func() bool {
		family := p.family()
		for _, pid := range family {
			signalProcess(pid, syscall.SIGKILL)
		}
		return len(family) == 0 && p.hasExited()
	})
}

// cleanUp kills whatever is left, and waits for the last of the output.
func (p *process) cleanUp() {
	p.kill()
	_ = p.pipe.SetReadDeadline(time.Now().Add(settleTime)) // The pipe may have been passed to a stranger.
	<-p.copied
	_ = p.pipe.Close()
}

// await reports whether the condition came to hold within limit.
func await(ctx context.Context, limit time.Duration, holds func() bool) bool {
	for began := time.Now(); !holds(); {
		if time.Since(began) > limit || !sleep(ctx, pollPause) {
			return false
		}
	}
	return true
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
