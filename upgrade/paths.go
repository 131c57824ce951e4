package upgrade

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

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
	path, err = filepath.Abs(path)
	if err != nil {
		return executable, nil
	}
	named, namedErr := os.Stat(path)
	running, runningErr := os.Stat(executable)
	if namedErr == nil && runningErr == nil && os.SameFile(named, running) {
		return path, nil
	}
	return executable, nil
}

// existing makes a path absolute, and checks what is there.
func existing(path string, isDir bool) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case isDir && !info.IsDir():
		return "", fmt.Errorf("%q is not a directory", path)
	case !isDir && info.IsDir():
		return "", fmt.Errorf("%q is a directory: want the program's file", path)
	}
	return filepath.Abs(path)
}

func sameFile(path string, file fs.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && file != nil && os.SameFile(info, file)
}

func hasNoLink(path string) bool {
	target, err := filepath.EvalSymlinks(path)
	return err == nil && target == path
}

// spellAs returns dir as it is reached through the links on the program's path. For the program
// current/bin/shop, the directory releases/1/public is current/public.
func spellAs(dir, program string) string {
	for above := filepath.Dir(program); above != filepath.Dir(above); above = filepath.Dir(above) {
		target, err := filepath.EvalSymlinks(above)
		if err != nil {
			continue
		}
		if below, err := filepath.Rel(target, dir); err == nil && filepath.IsLocal(below) {
			return filepath.Join(above, below)
		}
	}
	return dir
}

// linksTo returns the links to dir in the two directories above it, which is where deploy tools keep them.
func linksTo(dir string) (links []string) {
	for _, above := range []string{filepath.Dir(dir), filepath.Dir(filepath.Dir(dir))} {
		entries, _ := os.ReadDir(above) // What cannot be read gives no evidence.
		for _, entry := range entries {
			if link := filepath.Join(above, entry.Name()); entry.Type() == fs.ModeSymlink {
				if target, _ := filepath.EvalSymlinks(link); target == dir {
					links = append(links, link)
				}
			}
		}
	}
	return links
}
