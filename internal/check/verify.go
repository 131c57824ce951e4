package check

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// A shell exits with these when it cannot run a command.
const exitNotExecutable, exitNotFound = 126, 127

// verify runs the user's command, with the unique values of the acknowledged requests as its input.
func (t *trial) verify(ctx context.Context) error {
	if t.Verify == "" {
		return nil
	}
	values := t.seen.acknowledged()
	if len(values) == 0 {
		return halt{Inconclusive, "no request with a {{$uuid}} succeeded, so --verify had nothing to look for", nil}
	}
	t.Progress(t.number, "verifying")
	input, err := inputFile(strings.Join(values, "\n") + "\n")
	if err != nil {
		return halt{Inconclusive, "the input of --verify could not be written", err}
	}
	defer func() { _ = input.Close() }()
	var output tail
	cmd := exec.Command("sh", "-c", t.Verify)
	cmd.Stdin = input
	p, err := startProcess(cmd, &output)
	if err != nil {
		return halt{Inconclusive, "the command of --verify could not be started", err}
	}
	finished := p.awaitExit(ctx, t.StartLimit)
	p.cleanUp()
	if !finished {
		return halt{Inconclusive, fmt.Sprintf("the command of --verify did not finish within the start limit of %v", t.StartLimit), nil}
	}
	failure := quotation{fmt.Sprintf("%v for %d values", cmd.ProcessState, len(values)), output.lastLine()}
	switch cmd.ProcessState.ExitCode() {
	case 0:
	case exitNotExecutable, exitNotFound:
		return halt{Inconclusive, "the command of --verify could not be run", failure}
	default:
		t.seen.unverified = failure
	}
	return nil
}

// inputFile returns a file with no name. Unlike a pipe, it cannot be held up by a command that does not read.
func inputFile(text string) (*os.File, error) {
	f, err := os.CreateTemp("", "lastcall")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(f.Name())
	_, err = f.WriteString(text)
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}
