// Package testkit has what the tests of all the modules share: small helpers, a runner for
// processes and a driver for load. It imports only the standard library.
package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Patience bounds each wait. It is long because a busy machine must not fail a test.
const Patience = 90 * time.Second

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until holds returns true, and ends the test if it never does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > Patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Slow skips the test under "go test -short". It is for one that takes more than about 2 s.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("the test is slow")
	}
}

// Unavailable skips the test for want of something outside it. In CI it fails the test instead.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Need returns the path of a program, which the package named source installs. A test that needs
// another program counts as slow, so "go test -short" needs only Go.
func Need(t testing.TB, program, source string) string {
	t.Helper()
	Slow(t)
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
	for _, name := range append(postgres, program, "/usr/sbin/"+program) {
		if found, err := exec.LookPath(name); err == nil {
			return found
		}
	}
	Unavailable(t, fmt.Sprintf("%s is missing: install %s", program, source))
	return ""
}
