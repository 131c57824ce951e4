package integration

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/internal/testkit"
)

// press is the time between two signals that a person sends on purpose.
const press = 400 * time.Millisecond

func TestHealthProbe(t *testing.T) {
	s := newService(t, fixture, "LASTCALL_PRE_STOP_DELAY=1h").start()
	want := func(service string, code int) {
		t.Helper()
		launch(t, exec.Command(binary(probe), "-addr", s.grpc, "-service", service, "-connect-timeout", "30s", "-rpc-timeout", "30s")).wantExit(code)
	}
	want("", 0)
	want("grpc.testing.TestService", 0)
	want("unknown.Service", 3)
	s.Signal(syscall.SIGTERM)
	s.awaitReadiness(http.StatusServiceUnavailable)
	want("", 4)
	want("readiness", 4)
	want("liveness", 0)
	time.Sleep(press)
	s.stop(0) // A second signal skips the delay, and nothing is in flight.
}

func TestSignalsEscalate(t *testing.T) {
	s := newService(t, fixture, "PRE_STOP_DELAY=1h", "GRACE=1h", "LASTCALL_CLOSE_TIMEOUT=1h", "POOL_FAULT=hang-close").start()
	s.begin("/work?ms=3600000&token=hunter2")
	s.Signal(syscall.SIGINT)
	s.AwaitText("stopping", 1)
	time.Sleep(press)
	s.Signal(syscall.SIGINT)
	s.AwaitText("POOL_CLOSED", 1)
	s.AwaitText("cut part=public method=GET path=/work age=", 1)
	time.Sleep(press)
	s.stop(1)
	if strings.Contains(s.Output(), "hunter2") {
		t.Error("the query reached the log")
	}
}

func TestThePlatformIsGuessed(t *testing.T) {
	s := newService(t, fixture, "KUBERNETES_SERVICE_HOST=127.0.0.1", "K_SERVICE=orders", "GITHUB_ACTIONS=", "GITLAB_CI=").start()
	s.WantText("starting platform=kubernetes platform_limit=30s delay=5s max_delay=11.5s grace=10s max_shutdown=29.5s")
	s.Signal(syscall.SIGTERM)
	s.awaitReadiness(http.StatusServiceUnavailable)
	time.Sleep(press)
	s.Signal(syscall.SIGTERM)
	time.Sleep(press)
	s.Signal(syscall.SIGINT)
	s.wantExit(0)
	s.WantText("second signal (interrupt)")
}

func TestProcessOneIsInAContainer(t *testing.T) {
	if os.Geteuid() != 0 {
		testkit.Unavailable(t, "a namespace of process ids needs root")
	}
	s := newService(t, fixture, "KUBERNETES_SERVICE_HOST=")
	cmd := s.command()
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	s.startWith(cmd)
	s.stop(0)
	s.WantText("starting platform=docker platform_limit=10s")
}

func TestSIGHUPStopsOnlyAProcessWhoseTerminalHasGone(t *testing.T) {
	// Under nohup a child would inherit the ignored signal, unless this process handles it.
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, syscall.SIGHUP)
	defer signal.Stop(handled)

	window, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	testkit.Must(t, err)
	testkit.Must(t, unix.IoctlSetPointerInt(int(window.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(window.Fd()), unix.TIOCGPTN)
	testkit.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	testkit.Must(t, err)
	defer func() { _, _ = terminal.Close(), window.Close() }()

	s := newService(t, fixture, "KUBERNETES_SERVICE_HOST=127.0.0.1")
	cmd := s.command()
	cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.startWith(cmd)
	s.WantText("starting platform=none") // A shell in a pod is no deployment.
	s.Signal(syscall.SIGHUP)
	s.AwaitText("serving on after SIGHUP", 1)
	testkit.Must(t, window.Close())
	s.wantExit(0)
	s.WantText(`cause="signal: hangup"`, "POOL_CLOSED")
}

func TestSignalDuringStart(t *testing.T) {
	p := launch(t, newService(t, fixture, "POOL_FAULT=slow-open", "PRE_STOP_DELAY=1h").command())
	p.AwaitText("starting", 1)
	p.stop(0)
	p.WantText("POOL_CLOSED")
}

func TestBadSettingIsRefused(t *testing.T) {
	p := launch(t, newService(t, orders, "LASTCALL_GRACE_PERIOD=15").command())
	p.wantExit(1)
	p.WantText("LASTCALL_GRACE_PERIOD", "such as 15s")
	if strings.Contains(p.Output(), "listening") {
		t.Error("a port was bound")
	}
}

func TestBrokenLogPipe(t *testing.T) {
	for name, breakPipe := range map[string]func(r, w *os.File){
		"closed": func(r, _ *os.File) { _ = r.Close() },
		"full": func(_, w *os.File) {
			go func() { _, _ = w.Write(make([]byte, 4<<20)) }()
			time.Sleep(100 * time.Millisecond)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, w, err := os.Pipe()
			testkit.Must(t, err)
			defer func() { _, _ = r.Close(), w.Close() }()
			s := newService(t, fixture, "LASTCALL_FLUSH_TIMEOUT=200ms")
			cmd := s.command()
			cmd.Stderr = w
			s.startWith(cmd)
			breakPipe(r, w)
			s.stop(0)
			s.WantText("POOL_CLOSED")
		})
	}
}

func TestExamplePrintsCommandsAndATimeline(t *testing.T) {
	s := newService(t, orders, "LASTCALL_PRE_STOP_DELAY=50ms").start()
	s.AwaitText("curl -d item=tea http://"+s.public+"/orders", 1)
	s.begin("/slow?for=1s")
	s.Signal(syscall.SIGINT)
	s.wantExit(0)
	s.WantText("pre-stop", "drain public", "drain shipper", "close db", "█", "stopped cleanly")
}
