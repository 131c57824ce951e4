package upgrade

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/lastcall/lastcall/internal/warning"
)

// A pidFile names the process that is serving.
type pidFile struct {
	path string // It is empty if there is no file.

	mu      sync.Mutex
	yielded bool // Another process may have written the file.
}

func pidFileWarning(err error) error { return warning.New("pid file not updated", err) }

func ownPID() string { return strconv.Itoa(os.Getpid()) + "\n" }

// check finds out, before anything starts, whether the file can be written.
func (p *pidFile) check() error {
	if p.path == "" {
		return nil
	}
	if info, err := os.Stat(p.path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("upgrade.PIDFile: %q is not a regular file", p.path)
	}
	draft, err := p.draft()
	if err != nil {
		return err
	}
	return os.Remove(draft)
}

// yield leaves the file to the other process. Only write changes it from then on.
func (p *pidFile) yield() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.yielded = true
}

// writeUnlessYielded is for the moment at which the app is first ready. An upgrade may have come before it.
func (p *pidFile) writeUnlessYielded() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.yielded {
		return nil
	}
	return p.writeLocked()
}

func (p *pidFile) write() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.writeLocked()
}

func (p *pidFile) writeLocked() error {
	if p.path == "" {
		return nil
	}
	draft, err := p.draft()
	if err != nil {
		return err
	}
	if err := os.Rename(draft, p.path); err != nil {
		return fmt.Errorf("upgrade.PIDFile: %w", errors.Join(err, os.Remove(draft)))
	}
	return nil
}

// draft writes the id to a new file beside p, and returns its path.
func (p *pidFile) draft() (string, error) {
	f, err := os.CreateTemp(filepath.Dir(p.path), "."+filepath.Base(p.path))
	if err != nil {
		return "", fmt.Errorf("upgrade.PIDFile: cannot write %q: %w", p.path, err)
	}
	_, err = f.WriteString(ownPID())
	if err := errors.Join(err, f.Chmod(0o644), f.Close()); err != nil {
		return "", fmt.Errorf("upgrade.PIDFile: %w", errors.Join(err, os.Remove(f.Name())))
	}
	return f.Name(), nil
}

// remove leaves a file that names another process.
func (p *pidFile) remove() error {
	if text, err := os.ReadFile(p.path); err != nil || string(text) != ownPID() {
		return nil
	}
	return os.Remove(p.path)
}
