package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

// A unitState is what systemd would believe of a service.
type unitState struct {
	main         int
	state        string // "starting", "running", "reloading" or "stopping"
	status       string
	signalled    int64 // when the reload was asked for, in microseconds
	reloads      int   // those that have ended
	pings        int   // from the present main process
	falseStopper int   // a process that sent STOPPING=1 and was not the main one
}

// hear applies systemd's rules under NotifyAccess=main.
func (u *unitState) hear(sender int, message string) {
	fields := make(map[string]string)
	for line := range strings.SplitSeq(message, "\n") {
		name, value, _ := strings.Cut(line, "=")
		fields[name] = value
	}
	if sender != u.main {
		if fields["STOPPING"] == "1" {
			u.falseStopper = sender
		}
		return
	}
	if fields["WATCHDOG"] == "1" {
		u.pings++
	}
	if pid, err := strconv.Atoi(fields["MAINPID"]); err == nil && u.state != "stopping" {
		u.main, u.pings = pid, 0
	}
	if status, ok := fields["STATUS"]; ok {
		u.status = status
	}
	switch stamp, _ := strconv.ParseInt(fields["MONOTONIC_USEC"], 10, 64); {
	case fields["STOPPING"] == "1" || u.state == "stopping":
		u.state = "stopping"
	case fields["READY"] == "1":
		if u.state == "reloading" {
			u.reloads++
		}
		u.state = "running"
	case fields["RELOADING"] == "1" && u.state == "running" && stamp >= u.signalled:
		u.state = "reloading"
	}
}

// A unit is a notification socket that asks the kernel who sent each message.
type unit struct {
	t      *testing.T
	socket *net.UnixConn

	mu  sync.Mutex
	now unitState
}

func newUnit(t *testing.T) *unit {
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(t.TempDir(), "n")})
	testkit.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	raw, err := socket.SyscallConn()
	testkit.Must(t, err)
	testkit.Must(t, raw.Control(func(fd uintptr) { testkit.Must(t, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PASSCRED, 1)) }))
	return &unit{t: t, socket: socket}
}

func (u *unit) supervise(pid int) {
	u.now = unitState{main: pid, state: "starting"}
	go func() {
		for message, control := make([]byte, 4096), make([]byte, 128); ; {
			n, controlLen, _, _, err := u.socket.ReadMsgUnix(message, control)
			if err != nil {
				return
			}
			controls, _ := unix.ParseSocketControlMessage(control[:controlLen])
			for _, c := range controls {
				if sender, err := unix.ParseUnixCredentials(&c); err == nil {
					u.mu.Lock()
					u.now.hear(int(sender.Pid), string(message[:n]))
					u.mu.Unlock()
				}
			}
		}
	}()
}

func (u *unit) await(what string, holds func(unitState) bool) (now unitState) {
	u.t.Helper()
	testkit.Eventually(u.t, what, func() bool {
		u.mu.Lock()
		defer u.mu.Unlock()
		now = u.now
		return holds(now)
	})
	return now
}

// reload upgrades as Type=notify-reload would, and waits until the watchdog is fed again.
func (u *unit) reload() (before, after unitState) {
	u.t.Helper()
	var clock unix.Timespec
	testkit.Must(u.t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &clock))
	u.mu.Lock()
	u.now.signalled = clock.Nano() / 1000
	before = u.now
	u.mu.Unlock()
	testkit.Must(u.t, syscall.Kill(before.main, syscall.SIGUSR2))
	ended := u.await("the reload", func(now unitState) bool { return now.reloads > before.reloads })
	return before, u.await("the watchdog", func(now unitState) bool { return now.pings > ended.pings })
}

func TestUpgradesUnderSystemd(t *testing.T) {
	for _, activated := range []bool{false, true} {
		t.Run(fmt.Sprint("activated=", activated), func(t *testing.T) {
			u, dir := newUnit(t), t.TempDir()
			broken := filepath.Join(dir, "broken")
			s := newService(t, fixture, "NOTIFY_SOCKET="+u.socket.LocalAddr().String(), "WATCHDOG_USEC=200000",
				"PID_FILE="+filepath.Join(dir, "pid"), "POOL_BROKEN_BY="+broken)
			args, addresses := []string{"/bin/sh", "-c", `WATCHDOG_PID=$$ exec "$0"`, binary(fixture)}, []string{s.public}
			if activated {
				addresses = append(addresses, testaddr.Free(t))
				tool := []string{testkit.Need(t, "systemd-socket-activate", "systemd"), "--fdname=public:public:admin:grpc"}
				for _, address := range []string{addresses[0], addresses[1], s.admin, s.grpc} {
					tool = append(tool, "-l", address)
				}
				for _, setting := range s.env {
					tool = append(tool, "-E", setting)
				}
				args = append(tool, args...)
			}
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Env = s.env
			u.supervise(s.startWith(cmd).Process.Pid)
			u.await("READY=1", func(now unitState) bool { return now.state == "running" })

			cc := rig.Connect(t.Context(), s.grpc)
			defer cc.Close()
			loads := []*testkit.Load{testkit.Begin(2, func(int) testkit.Client { return rig.GRPC(cc, 2) })}
			for _, address := range addresses {
				loads = append(loads, testkit.Begin(2, func(int) testkit.Client { return rig.HTTP1(t.Context(), address, rig.Target("/work?ms=2")) }))
			}
			var now unitState
			for _, fails := range []bool{false, true, false} {
				awaitServed(t, 20, loads...)
				testkit.Must(t, os.RemoveAll(broken))
				if fails {
					testkit.Must(t, os.WriteFile(broken, nil, 0o600))
				}
				var before unitState
				before, now = u.reload()
				if now.state != "running" || (now.main == before.main) != fails || strings.Contains(now.status, "pool refused") != fails {
					t.Fatalf("from %+v to %+v", before, now)
				}
				// Each upgrade ends one process, which has then sent all that it will.
				testkit.Eventually(t, "the other process to stop", func() bool { return strings.Count(s.Output(), "INFO stopped") == now.reloads })
			}
			awaitServed(t, 20, loads...)
			for i, load := range loads {
				wantNoFailure(t, fmt.Sprint("load ", i), load)
			}
			testkit.Must(t, syscall.Kill(now.main, syscall.SIGTERM))
			now = u.await("the last status", func(now unitState) bool { return strings.HasPrefix(now.status, "stopped cleanly") })
			s.wantExit(0)
			if now.state != "stopping" || now.falseStopper != 0 {
				t.Errorf("at the end: %+v", now)
			}
		})
	}
}

func TestDocumentedUnitsAreValid(t *testing.T) {
	page, err := os.ReadFile("../docs/systemd.md")
	testkit.Must(t, err)
	dir, args := t.TempDir(), []string{"verify", "--man=no"}
	for _, block := range regexp.MustCompile("(?s)```ini\n# (\\S+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		path := filepath.Join(dir, block[1])
		testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Must(t, os.WriteFile(path, []byte(strings.ReplaceAll(block[2], "/usr/local/bin/orders", binary(orders))), 0o644))
		if filepath.Ext(path) != ".conf" {
			args = append(args, path)
		}
	}
	// A setting that it does not know is only printed.
	out, err := exec.Command(testkit.Need(t, "systemd-analyze", "systemd"), args...).CombinedOutput()
	if err != nil || strings.Contains(string(out), "orders") || len(args) < 5 {
		t.Errorf("systemd-analyze %s: %v\n%s", args, err, out)
	}
}
