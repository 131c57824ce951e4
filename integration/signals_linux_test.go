package integration

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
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
	s.signal(syscall.SIGTERM)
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
	s.signal(syscall.SIGINT)
	s.awaitText("stopping")
	time.Sleep(press)
	s.signal(syscall.SIGINT)
	s.awaitText("POOL_CLOSED")
	s.awaitText("cut part=public method=GET path=/work age=")
	time.Sleep(press)
	s.stop(1)
	if strings.Contains(s.printed(), "hunter2") {
		t.Error("the query reached the log")
	}
}

func TestSignalDuringStart(t *testing.T) {
	p := launch(t, newService(t, fixture, "POOL_FAULT=slow-open", "PRE_STOP_DELAY=1h").command())
	p.awaitText("starting")
	p.stop(0)
	p.wantText("POOL_CLOSED")
}

func TestBadSettingIsRefused(t *testing.T) {
	p := launch(t, newService(t, orders, "LASTCALL_GRACE_PERIOD=15").command())
	p.wantExit(1)
	if p.wantText("LASTCALL_GRACE_PERIOD", "such as 15s"); strings.Contains(p.printed(), "listening") {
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
			must(t, err)
			defer func() { _, _ = r.Close(), w.Close() }()
			s := newService(t, fixture, "LASTCALL_FLUSH_TIMEOUT=200ms")
			cmd := s.command()
			cmd.Stderr = w
			s.startWith(cmd)
			breakPipe(r, w)
			s.stop(0)
			s.wantText("POOL_CLOSED")
		})
	}
}

func TestExamplePrintsCommandsAndATimeline(t *testing.T) {
	s := newService(t, orders, "LASTCALL_PRE_STOP_DELAY=50ms").start()
	s.awaitText("curl -d item=tea http://" + s.public + "/orders")
	s.begin("/slow?for=1s")
	s.signal(syscall.SIGINT)
	s.wantExit(0)
	s.wantText("pre-stop", "drain public", "drain shipper", "close db", "█", "stopped cleanly")
}
