package upgrade

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A program is how this process was started.
type program struct {
	path, dir string
	args, env []string
	unfit     error // why it cannot be upgraded
}

func thisProgram() program {
	p := program{args: slices.Clone(os.Args), env: slices.DeleteFunc(os.Environ(), func(entry string) bool {
		// These name this process. Without WATCHDOG_PID, the watchdog is the main process's, whichever that is.
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"WATCHDOG_PID", "LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS", "LISTEN_FDNAMES"}, name)
	})}
	p.dir, _ = os.Getwd() // It is checked when it is needed.
	var err error
	switch p.path, err = ownPath(); {
	case runtime.GOOS == "windows":
		p.unfit = errors.New("sockets cannot be passed to another process on Windows")
	case os.Getpid() == 1:
		p.unfit = errors.New("this is PID 1, whose exit would kill the successor: replace the container instead")
	case err != nil:
		p.unfit = fmt.Errorf("the program's path is not known: %w", err)
	case regexp.MustCompile(`/go-build\d+/|/[0-9a-f]{64}-d/`).MatchString(p.path):
		p.unfit = errors.New(`the program runs under "go run" or "go test", so no new binary will come to its path: build it first`)
	}
	return p
}

// ownPath prefers the path by which the program was started. The executable's own has its symbolic
// links resolved, and would go on naming the old release after one of them was switched.
func ownPath() (string, error) {
	executable, err := os.Executable()
	if err != nil || len(os.Args) == 0 {
		return executable, err
	}
	path, err := exec.LookPath(os.Args[0])
	if err != nil {
		return executable, nil
	}
	if path, err = filepath.Abs(path); err != nil {
		return executable, nil
	}
	named, namedErr := os.Stat(path)
	running, runningErr := os.Stat(executable)
	if namedErr == nil && runningErr == nil && os.SameFile(named, running) {
		return path, nil
	}
	return executable, nil
}
