package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

// release is the commit whose processes every later release must replace, and be replaced by.
const release = "3884078"

func releasedFixture(t *testing.T) string {
	dir := t.TempDir()
	archive := filepath.Join(dir, "source.tar")
	if out, err := exec.Command("git", "-C", "..", "archive", "-o", archive, release).CombinedOutput(); err != nil {
		testkit.Unavailable(t, fmt.Sprintf("this copy has no history with the release %s: %v: %s", release, err, out))
	}
	testkit.Must(t, exec.Command("tar", "-C", dir, "-xf", archive).Run())
	goCommand(t, dir, "build", "-o", "released", "./integration/fixture")
	return filepath.Join(dir, "released")
}

func TestUpgradesFromTheReleaseAndBack(t *testing.T) {
	released := releasedFixture(t)
	for _, supervisor := range []string{"none", "systemd"} {
		t.Run(supervisor, func(t *testing.T) {
			dir := t.TempDir()
			program, pidFile := filepath.Join(dir, "service"), filepath.Join(dir, "pid")
			install := func(binary string) {
				testkit.Must(t, os.Symlink(binary, program+".new"))
				testkit.Must(t, os.Rename(program+".new", program))
			}
			serving := func() int {
				text, _ := os.ReadFile(pidFile)
				pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
				return pid
			}
			s, u := newService(t, fixture, "PID_FILE="+pidFile), newUnit(t)
			cmd := exec.Command(program)
			cmd.Env = s.env
			if supervisor == "systemd" {
				cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+u.socket.LocalAddr().String())
			}
			install(released)
			u.supervise(s.startWith(cmd).Process.Pid)
			testkit.Eventually(t, "the pid file", func() bool { return serving() != 0 })

			load := testkit.Begin(2, func(int) testkit.Client { return rig.HTTP1(t.Context(), s.public, rig.Target("/work?ms=2")) })
			for i, next := range []string{binary(fixture), released, binary(fixture)} {
				awaitServed(t, 20, load)
				install(next)
				testkit.Must(t, syscall.Kill(serving(), syscall.SIGUSR2))
				testkit.Eventually(t, "one process to stop", func() bool { return strings.Count(s.Output(), "INFO stopped") == i+1 })
				if running, err := os.Readlink("/proc/" + strconv.Itoa(serving()) + "/exe"); running != next {
					t.Fatalf("upgrade %d left %q serving, want %q: %v", i+1, running, next, err)
				}
				if supervisor == "systemd" {
					u.await("MAINPID", func(now unitState) bool { return now.main == serving() })
				}
			}
			awaitServed(t, 20, load)
			wantNoFailure(t, "HTTP/1.1", load)
			testkit.Must(t, syscall.Kill(serving(), syscall.SIGTERM))
			testkit.Eventually(t, "the pid file to go", func() bool { return serving() == 0 })
		})
	}
}
