package integration

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

// A script is a client from testdata, which prints a line for each request.
type script struct{ *process }

func (s *site) runScript(cmd *exec.Cmd) script {
	s.t.Helper()
	cmd.Env = []string{} // No proxy setting may lead it elsewhere.
	return script{launchOn(s.t, s.clients, cmd)}
}

func (c script) awaitLines(line string, n int) {
	c.t.Helper()
	testkit.Eventually(c.t, fmt.Sprintf("%q %d times", line, n), func() bool { return strings.Count(c.Output(), line+"\n") >= n })
}

// tally waits for the script to end.
func (c script) tally() *testkit.Tally {
	c.t.Helper()
	c.wantExit(0)
	tally := new(testkit.Tally)
	for line := range strings.Lines(c.Output()) {
		switch line = strings.TrimSpace(line); {
		case line == "served":
			tally.Record(nil)
		case line == "refused":
			tally.Record(testkit.ErrRefused)
		case strings.HasPrefix(line, "lost: "):
			tally.Record(errors.New(line))
		}
	}
	return tally
}

const scriptClients = 15

func (s *site) runNode(d door, ms int) script {
	protocol := "http"
	if d.protocol == rig.ProtocolGRPC {
		protocol = "grpc"
	}
	return s.runScript(exec.Command(testkit.Need(s.t, "node", "nodejs"),
		"testdata/http2_client.js", d.url(""), protocol, fmt.Sprint(scriptClients), fmt.Sprint(ms)))
}

func TestClientsOnNode(t *testing.T) {
	t.Parallel()
	far := lab.Path{RoundTrip: 400 * time.Millisecond}
	cases := sideBySide{t: t}
	defer cases.wait()
	cases.each(multiplexedDoors, "far", func(t *testing.T, d door) {
		s := openSite(t, far)
		node := s.runNode(d, 5)
		node.awaitLines("served", 3*scriptClients)
		s.stop(0)
		s.wantNoLoss(node.tally())
	})
	cases.each(multiplexedDoors, "paused", func(t *testing.T, d door) {
		s := openLocalSite(t)
		node := s.runNode(d, 5)
		node.awaitLines("served", 3*scriptClients)
		node.Signal(syscall.SIGUSR2) // It sends itself SIGSTOP.
		node.awaitLines("stopping", 1)
		s.Signal(syscall.SIGTERM)
		time.Sleep(500 * time.Millisecond)
		node.Signal(syscall.SIGCONT)
		s.wantExit(0)
		s.wantNoLoss(node.tally())
	})
	// The handlers run before the client has acknowledged the server's settings.
	cases.each([]door{doorGRPC, doorGRPCTLS}, "call with the preface", func(t *testing.T, d door) {
		s := openSite(t, far)
		node := s.runNode(d, 1000)
		node.awaitLines("sent", scriptClients)
		time.Sleep(far.RoundTrip / 2)
		s.stop(0)
		tally := node.tally()
		s.wantNoLoss(tally)
		if tally.Served.Load() < scriptClients {
			t.Errorf("want all %d served", scriptClients)
		}
	})
}

func TestClientsOnPython(t *testing.T) {
	t.Parallel()
	const python = "/usr/bin/python3" // Another one in PATH would not see Debian's modules.
	if err := exec.Command(python, "-c", "import grpc").Run(); err != nil {
		testkit.Unavailable(t, "grpcio is missing: install the Debian package python3-grpcio")
	}
	begin := func(s *site) script {
		client := s.runScript(exec.Command(python, "testdata/grpc_client.py", doorGRPC.addr(), fmt.Sprint(scriptClients)))
		client.awaitLines("served", 3*scriptClients)
		return client
	}
	cases := sideBySide{t: t}
	defer cases.wait()
	cases.run("far", func(t *testing.T) {
		s := openSite(t, lab.Path{RoundTrip: 600 * time.Millisecond})
		client := begin(s)
		s.stop(0)
		s.wantNoLoss(client.tally())
	})
	cases.run("paused", func(t *testing.T) {
		s := openLocalSite(t)
		client := begin(s)
		client.Signal(syscall.SIGSTOP)
		s.Signal(syscall.SIGTERM)
		time.Sleep(600 * time.Millisecond)
		client.Signal(syscall.SIGCONT)
		s.wantExit(0)
		s.wantNoLoss(client.tally())
	})
}

// Java 17 fails every request in flight at a GOAWAY, so none may come in the delay.
func TestClientsOnJava(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "javac", "default-jdk-headless") // Running a source file takes the compiler.
	cmd := exec.Command(testkit.Need(t, "java", "default-jdk-headless"), "-XX:TieredStopAtLevel=1",
		"testdata/Http2Client.java", doorHTTP2TLS.url(""), fmt.Sprint(scriptClients))
	input, err := cmd.StdinPipe()
	testkit.Must(t, err)
	s := openSite(t, lab.Path{RoundTrip: 20 * time.Millisecond}, "PRE_STOP_DELAY=10m")
	java := s.runScript(cmd)
	java.awaitLines("served", 1)
	s.Signal(syscall.SIGTERM)
	s.awaitReadiness(http.StatusServiceUnavailable)
	testkit.Must(t, input.Close())
	tally := java.tally()
	s.wantNoLoss(tally)
	if tally.Served.Load() != 1+scriptClients {
		t.Errorf("want all %d served", 1+scriptClients)
	}
}
