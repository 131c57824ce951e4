package upgrade

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// A pidFile is a path, or empty for none.
type pidFile string

func ownPID() string { return strconv.Itoa(os.Getpid()) + "\n" }

// check finds out, before anything starts, whether the file can be written.
func (p pidFile) check() error {
	if p == "" {
		return nil
	}
	if info, err := os.Stat(string(p)); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("upgrade.PIDFile: %q is not a regular file", p)
	}
	draft, err := p.draft()
	if err != nil {
		return err
	}
	return os.Remove(draft)
}

func (p pidFile) write() error {
	if p == "" {
		return nil
	}
	draft, err := p.draft()
	if err != nil {
		return err
	}
	if err := os.Rename(draft, string(p)); err != nil {
		return fmt.Errorf("upgrade.PIDFile: %w", errors.Join(err, os.Remove(draft)))
	}
	return nil
}

// draft writes the id to a new file beside p, and returns its path.
func (p pidFile) draft() (string, error) {
	f, err := os.CreateTemp(filepath.Dir(string(p)), "."+filepath.Base(string(p)))
	if err != nil {
		return "", fmt.Errorf("upgrade.PIDFile: cannot write %q: %w", p, err)
	}
	_, err = f.WriteString(ownPID())
	if err = errors.Join(err, f.Chmod(0o644), f.Close()); err != nil {
		return "", fmt.Errorf("upgrade.PIDFile: %w", errors.Join(err, os.Remove(f.Name())))
	}
	return f.Name(), nil
}

// remove leaves a file that names another process.
func (p pidFile) remove() error {
	if text, err := os.ReadFile(string(p)); err != nil || string(text) != ownPID() {
		return nil
	}
	return os.Remove(string(p))
}
