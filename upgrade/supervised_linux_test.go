package upgrade_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
)

// supervised starts the service as systemd would, with this process in its place.
func supervised(t *testing.T, r release) *site { return supervisedBy(t, r, "./service") }

// supervisedBy starts the service by a command, which has a notification socket.
func supervisedBy(t *testing.T, r release, command ...string) *site {
	s := newSite(t)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: s.path("notify")})
	testkit.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() { _, _ = io.Copy(io.Discard, socket) }()
	s.install("service", r)
	s.start(exec.Command("env", append([]string{"NOTIFY_SOCKET=" + s.path("notify")}, command...)...))
	return s
}

func TestSuccessorIsTheSupervisorsChild(t *testing.T) {
	for _, order := range []string{"first", "last"} {
		t.Run("systemd.Attach "+order, func(t *testing.T) {
			s := supervised(t, release{Name: "v0", Systemd: order})
			for _, name := range []string{"v1", "v2"} {
				old := s.pid("pid")
				_ = os.Remove(s.path("db.up")) // It is not there the first time.
				s.install("service", release{Name: name, Systemd: order, Fault: "slow"})
				s.signal(old, syscall.SIGUSR2)
				successor, us := s.pid(name+".starting"), fmt.Sprint(os.Getpid())
				environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", successor))
				testkit.Must(t, err)
				for _, want := range []string{"NOTIFY_SOCKET=" + s.path("notify"), "_LASTCALL_PREDECESSOR=" + us} {
					if strings.Count(string(environment), want+"\x00") != 1 || stat(successor, "PPid") != us {
						t.Errorf("want %s once, and the parent %s, not %s", want, us, stat(successor, "PPid"))
					}
				}
				s.touch("db.up")
				s.wantCleanExit(old)
				if child := s.get("/child"); !strings.Contains(child, asService) || strings.Contains(child, "NOTIFY_SOCKET") {
					t.Error("a subprocess did not run, or has NOTIFY_SOCKET")
				}
			}
			s.stop()
		})
	}
}

func TestSupervisedSuccessorFails(t *testing.T) {
	for fault, want := range map[string]string{
		"crash":        "exit status 7 (it has not called upgrade.Attach)",
		"bad password": "db: bad password",
		"no Attach":    "not ready within 3s",
	} {
		t.Run(fault, func(t *testing.T) {
			s := supervised(t, release{Name: "old", Systemd: "last", Timeout: 3 * time.Second})
			s.install("service", release{Name: "broken", Fault: fault})
			s.want("/upgrade", want)
			if !gone(s.pid("broken.launched")) {
				t.Error("the successor is still there")
			}
			s.wantServing("old")
			s.stop()
		})
	}
}

func TestSharedParentExitsWhileTheSuccessorLoads(t *testing.T) {
	s := supervisedBy(t, release{Name: "old", Systemd: "last"}, "sh", "-c", "echo $$ >parent; ./service & wait")
	old, parent := s.pid("pid"), s.pid("parent")
	s.install("service", release{Name: "new", Systemd: "last", Fault: "held"})
	s.signal(old, syscall.SIGUSR2)
	s.awaitFile("new.launched")
	s.signal(parent, syscall.SIGKILL)
	s.awaitGone(parent)
	s.touch("attach")
	s.await("one process to exit", func() bool { return gone(old) || gone(s.pid("new.launched")) })
	s.wantServing("new")
	s.stop()
}

func TestUpgradeIsRefusedIfTheUnitWouldEnd(t *testing.T) {
	for script, want := range map[string]string{
		"SYSTEMD_EXEC_PID=$$":                        "set Type=notify",
		"SYSTEMD_EXEC_PID=$$ NOTIFY_SOCKET=unused":   "call systemd.Attach",
		"SYSTEMD_EXEC_PID=$$ PIDFILE=$PWD/other.pid": "set Type=notify",
		"SYSTEMD_EXEC_PID=$$ PIDFILE=$PWD/pid":       "<nil>",
		"SYSTEMD_EXEC_PID=$PPID INVOCATION_ID=1f":    "<nil>", // A terminal or a CI agent is the unit.
	} {
		t.Run(script, func(t *testing.T) {
			s := newSite(t)
			s.install("service", release{Name: "old"})
			s.start(exec.Command("sh", "-c", script+" exec ./service"))
			s.install("service", release{Name: "new"})
			s.want("/upgrade", want)
			if want != "<nil>" {
				s.wantServing("old")
			}
		})
	}
}
