package main

import (
	"os"
	"path/filepath"
)

// install copies this program to a new directory. Under go run it lies where another
// user cannot reach it, and where it is refused an upgrade.
func install() (program string, remove func()) {
	self, err := os.Executable()
	check(err)
	code, err := os.ReadFile(self)
	check(err)
	dir, err := os.MkdirTemp("", "bench")
	check(err)
	program = filepath.Join(dir, "bench")
	check(os.WriteFile(program, code, 0o600))
	check(os.Chmod(program, 0o755))
	check(os.Chmod(dir, 0o755))
	return program, func() { check(os.RemoveAll(dir)) }
}
