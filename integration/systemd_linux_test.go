package integration

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

// activate returns the command by which systemd's own tool binds the service's three
// addresses, and at the first connection runs program with the sockets.
func (s *service) activate(program ...string) *exec.Cmd {
	args := []string{"-l", s.public, "-l", s.admin, "-l", s.grpc, "--fdname=public:admin:grpc"}
	return exec.Command(testkit.Need(s.t, "systemd-socket-activate", "systemd"), append(args, program...)...)
}

func TestSystemdNotifications(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notify")
	socket, err := net.ListenPacket("unixgram", path)
	testkit.Must(t, err)
	defer socket.Close()
	testkit.Must(t, socket.SetDeadline(time.Now().Add(testkit.Patience)))
	await := func(want string) {
		t.Helper()
		for buf, n := make([]byte, 4096), 0; !strings.Contains(string(buf[:n]), want); {
			n, _, err = socket.ReadFrom(buf)
			testkit.Must(t, err)
		}
	}
	s := newService(t, fixture)
	s.startWith(s.activate("-E", "NOTIFY_SOCKET="+path, "-E", "WATCHDOG_USEC=1000000", binary(fixture)))
	await("READY=1")
	await("WATCHDOG=1")
	s.stop(0)
	await("STOPPING=1")
	await("STATUS=stopped cleanly")
}

func TestRestartsOnInheritedSockets(t *testing.T) {
	// The tool hands its sockets to a shell, which keeps them open and starts the
	// service again each time that it exits, as systemd does.
	dir := t.TempDir()
	s := newService(t, fixture)
	s.startWith(s.activate("sh", "-c", `while sh -c 'echo $$ >"$1/pid"; LISTEN_PID=$$ exec "$0"' "$0" "$1"; do :; done`, binary(fixture), dir))

	cc := rig.Connect(t.Context(), s.grpc)
	defer cc.Close()
	h2 := rig.HTTP2(t.Context(), s.public, "/work?ms=2")
	loads := map[string]*testkit.Load{
		"HTTP/1.1": testkit.Begin(8, func(int) testkit.Client { return rig.HTTP1(t.Context(), s.public, rig.Target("/work?ms=2")) }),
		"HTTP/2":   testkit.Begin(8, func(int) testkit.Client { return h2 }),
		"gRPC":     testkit.Begin(8, func(int) testkit.Client { return rig.GRPC(cc, 2) }),
	}
	for name, load := range loads {
		defer wantNoFailure(t, name, load)
	}
	for i := range restarts {
		awaitServed(t, 100, loads["HTTP/1.1"], loads["HTTP/2"], loads["gRPC"])
		text, err := os.ReadFile(filepath.Join(dir, "pid"))
		testkit.Must(t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		testkit.Must(t, err)
		testkit.Must(t, syscall.Kill(pid, syscall.SIGTERM))
		testkit.Eventually(t, "the next process", func() bool { return strings.Count(s.Output(), "INFO ready") == i+2 })
	}
	s.awaitReadiness(http.StatusOK)
}
