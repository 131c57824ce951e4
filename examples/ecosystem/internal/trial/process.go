//go:build linux

// Package trial helps the examples' tests to run them as real processes, beside real servers on loopback.
package trial

import (
	"os"
	"os/exec"
	"testing"

	"github.com/lastcall/lastcall/internal/testkit"
)

const asMain = "TRIAL_RUNS_MAIN"

// Main is a package's TestMain. It lets [Example] run the test binary as the example itself.
func Main(m *testing.M, main func()) {
	if os.Getenv(asMain) == "" {
		os.Exit(m.Run())
	}
	main()
	os.Exit(0)
}

// Example starts the example under test with more variables.
func Example(t *testing.T, env ...string) *testkit.Process {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(append(os.Environ(), asMain+"=1"), env...)
	return testkit.Start(t, cmd)
}
