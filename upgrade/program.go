package upgrade

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/internal/notify"
)

// A program is how this process was started, and so how its successor will be.
type program struct {
	path, dir string
	args, env []string
	unfit     error // why it cannot be upgraded

	dirIsNamed bool        // by the option, so no other will do
	binary     fs.FileInfo // the one that is running
	hidden     []string    // links that led to dir at the start, if the program may have been started through one
}

// thisProgram takes the options' path and directory, and the predecessor's path. Any may be empty.
func thisProgram(path, dir, inheritedPath string) (program, error) {
	p := program{args: slices.Clone(os.Args), env: slices.DeleteFunc(os.Environ(), func(entry string) bool {
		// These name this process. Without WATCHDOG_PID, the watchdog is the main process's, whichever that is.
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"WATCHDOG_PID", "LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS", "LISTEN_FDNAMES"}, name)
	})}
	p.dir, _ = os.Getwd() // It is checked when it is needed.
	var unknown error
	p.path = inheritedPath
	if p.path == "" {
		p.path, unknown = ownPath()
	}
	p.binary, _ = os.Stat(p.path)
	if err := p.locate(path, dir); err != nil {
		return p, err
	}
	switch {
	case runtime.GOOS == "windows":
		p.unfit = errors.New("sockets cannot be passed to another process on Windows")
	case os.Getpid() == 1:
		p.unfit = errors.New("this is PID 1, whose exit would kill the successor: replace the container instead")
	case p.path == "":
		p.unfit = fmt.Errorf("the program's path is not known, so name it with upgrade.Path: %w", unknown)
	case regexp.MustCompile(`/go-build\d+/|/[0-9a-f]{64}-d/`).MatchString(p.path):
		p.unfit = errors.New(`the program runs under "go run" or "go test", so no new binary will come to its path: build it first`)
	}
	return p, nil
}

// locate applies the options, and finds the symbolic link by which the directory was entered.
func (p *program) locate(path, dir string) (err error) {
	relative := len(p.args) > 0 && !filepath.IsAbs(p.args[0]) && filepath.Base(p.args[0]) != p.args[0]
	if dir != "" {
		p.dir, err = existing(dir, true)
		if err != nil {
			return fmt.Errorf("upgrade.Dir: %w", err)
		}
		p.dirIsNamed = true
		if relative && sameFile(filepath.Join(p.dir, p.args[0]), p.binary) {
			p.path = filepath.Join(p.dir, p.args[0])
		}
	}
	if path != "" {
		p.path, err = existing(path, false)
		if err != nil {
			return fmt.Errorf("upgrade.Path: %w", err)
		}
	}
	if dir == "" && hasNoLink(p.dir) {
		p.dir = spellAs(p.dir, p.path)
		if relative && path == "" && hasNoLink(p.path) {
			p.hidden = linksTo(p.dir)
		}
	}
	return nil
}

// next returns the program as it is to be started now.
func (p program) next(notifySocket string) (program, error) {
	if p.unfit != nil {
		return p, p.unfit
	}
	for _, link := range p.hidden {
		if target, err := filepath.EvalSymlinks(link); err == nil && target != p.dir && sameFile(p.path, p.binary) {
			return p, fmt.Errorf("%s has been switched, but the program was started as %s with no PWD that names the link, so the old release "+
				"would run again: start it by its full path, or use upgrade.Dir", link, p.args[0])
		}
	}
	if _, err := os.Stat(p.dir); err == nil {
		p.setenv("PWD", p.dir) // Only this tells the successor of a link on the way.
	} else if p.dirIsNamed {
		return p, fmt.Errorf("upgrade.Dir: %w", err)
	} else {
		p.dir = "" // An old release's directory has been removed, so the successor starts where this process is.
	}
	if notifySocket != "" {
		p.setenv(notify.Variable, notifySocket)
	}
	return p, nil
}

func (p *program) setenv(name, value string) {
	others := slices.DeleteFunc(slices.Clone(p.env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	p.env = append(others, name+"="+value)
}

// supervised reports whether systemd follows the service's main process.
func (p *program) supervised() bool {
	return slices.ContainsFunc(p.env, func(entry string) bool {
		address, ok := strings.CutPrefix(entry, notify.Variable+"=")
		return ok && strings.TrimSpace(address) != ""
	})
}
