//go:build unix

package testkit

import (
	"bytes"
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is a program that a test has started. It is killed, with its children, when the test ends.
type Process struct {
	*exec.Cmd
	T testing.TB
	// Exited is closed once the process, and all that share its output, have exited.
	Exited <-chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start starts cmd, and shows the end of its output if the test fails. A data race that the
// process reports fails the test.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	exited := make(chan struct{})
	p := &Process{Cmd: cmd, T: t, Exited: exited}
	if cmd.Stdout == nil {
		cmd.Stdout = p
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p
	}
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid // A new session is a new group already.
	Must(t, cmd.Start())
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The code is read from ProcessState.
	}()
	t.Cleanup(func() {
		p.Kill()
		out := p.Output()
		// The exit code would not tell of a race in a process that was killed, or that fails on purpose.
		if _, report, raced := strings.Cut(out, "WARNING: DATA RACE"); raced {
			t.Errorf("%s has a data race:%.6000s", filepath.Base(cmd.Path), report)
		}
		if t.Failed() {
			t.Logf("%s printed:\n%s", filepath.Base(cmd.Path), out[max(len(out)-3000, 0):])
		}
	})
	return p
}

// Write adds to the process's output.
func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

// Output returns all that the process has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// AwaitText waits until the process has printed the text so many times.
func (p *Process) AwaitText(text string, times int) {
	p.T.Helper()
	Eventually(p.T, fmt.Sprintf("%q", text), func() bool { return strings.Count(p.Output(), text) >= times })
}

// WantText fails the test for each text that the process has not printed.
func (p *Process) WantText(wanted ...string) {
	p.T.Helper()
	for _, want := range wanted {
		if !strings.Contains(p.Output(), want) {
			p.T.Errorf("%q was not printed", want)
		}
	}
}

// Signal sends a signal to the process alone. If that has exited, its exit code will tell.
func (p *Process) Signal(sig syscall.Signal) { _ = p.Process.Signal(sig) }

// Kill ends the process and its children at once, and waits for them.
func (p *Process) Kill() {
	select {
	case <-p.Exited:
	default:
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL)
		<-p.Exited
	}
}

// WantCode waits for the process, and ends the test unless it has that exit code.
func (p *Process) WantCode(code int) {
	p.T.Helper()
	select {
	case <-p.Exited:
	case <-time.After(Patience):
		p.T.Fatal("the process did not exit")
	}
	if p.ProcessState.ExitCode() != code {
		p.T.Fatalf("%v, want exit code %d", p.ProcessState, code)
	}
}

// WantExit waits for the process, and ends the test unless its exit code is 0.
func (p *Process) WantExit() {
	p.T.Helper()
	p.WantCode(0)
}
