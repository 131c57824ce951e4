package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

// A door is one way into the fixture. Its port is fixed, as each site has a network
// of its own.
type door struct {
	name     string
	protocol rig.Protocol
	tls      bool
	port     string
}

var (
	doorHTTP1    = door{"HTTP1", rig.ProtocolHTTP1, false, "8080"}
	doorHTTP1TLS = door{"HTTP1-TLS", rig.ProtocolHTTP1, true, "8443"}
	doorHTTP2    = door{"HTTP2", rig.ProtocolHTTP2, false, "8080"}
	doorHTTP2TLS = door{"HTTP2-TLS", rig.ProtocolHTTP2, true, "8443"}
	doorGRPC     = door{"gRPC", rig.ProtocolGRPC, false, "9090"}
	doorGRPCTLS  = door{"gRPC-TLS", rig.ProtocolGRPC, true, "9443"}

	http1Doors       = []door{doorHTTP1, doorHTTP1TLS}
	multiplexedDoors = []door{doorHTTP2, doorHTTP2TLS, doorGRPC, doorGRPCTLS}
	allDoors         = append(http1Doors[:2:2], multiplexedDoors...)
)

func (d door) addr() string { return net.JoinHostPort(lab.ServerIPv4, d.port) }

func (d door) url(target string) string {
	if d.tls {
		return "https://" + d.addr() + target
	}
	return "http://" + d.addr() + target
}

// A site is the fixture, run by a user with no privileges at one end of a path.
type site struct {
	*process
	*lab.Network
	path    lab.Path
	clients *lab.Host
}

func openSite(t *testing.T, path lab.Path, env ...string) *site {
	t.Helper()
	return openSiteWith(t, exec.Command(binary(fixture)), path, env...)
}

func openSiteWith(t *testing.T, cmd *exec.Cmd, path lab.Path, env ...string) *site {
	t.Helper()
	network, err := lab.New(path)
	if err != nil {
		testkit.Unavailable(t, err.Error())
	}
	s := openSiteOn(t, network, cmd, env...)
	s.path = path
	return s
}

func openSiteOn(t *testing.T, network *lab.Network, cmd *exec.Cmd, env ...string) *site {
	t.Helper()
	t.Cleanup(network.Close)
	testkit.Must(t, os.Chmod(binaries, 0o755))
	cmd.Env = append([]string{
		"HTTP_ADDR=:" + doorHTTP1.port, "TLS_ADDR=:" + doorHTTP1TLS.port,
		"GRPC_ADDR=:" + doorGRPC.port, "GRPC_TLS_ADDR=:" + doorGRPCTLS.port,
		"ADMIN_ADDR=127.0.0.1:8081", "GRACE=30s",
	}, env...)
	s := &site{process: launchOn(t, network.Server, lab.Unprivileged(cmd)), Network: network, clients: network.Client}
	s.awaitReadiness(http.StatusOK)
	return s
}

// openLocalSite returns a site whose clients are on the server's own host. There a
// write to a closed connection fails the very next write, which is hardest on them.
func openLocalSite(t *testing.T) *site {
	t.Helper()
	s := openSite(t, lab.Path{})
	s.clients = s.Server
	return s
}

func launchOn(t *testing.T, host *lab.Host, cmd *exec.Cmd) (p *process) {
	t.Helper()
	testkit.Must(t, host.Do(func() error {
		p = launch(t, cmd)
		return nil
	}))
	return p
}

func (s *site) awaitReadiness(code int) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint("readiness ", code), func() bool {
		time.Sleep(50 * time.Millisecond) // Dozens of sites start at once, and need the processor.
		c, err := s.Server.Dial(s.t.Context(), "127.0.0.1:8081")
		if err != nil {
			return false
		}
		defer c.Close()
		_ = c.SetDeadline(time.Now().Add(testkit.Patience))
		_, _ = io.WriteString(c, "GET /readyz HTTP/1.0\r\n\r\n")
		answer, _ := io.ReadAll(c)
		return strings.HasPrefix(string(answer), fmt.Sprint("HTTP/1.0 ", code))
	})
}

// endpoint asks for work that takes ms milliseconds.
func (s *site) endpoint(d door, ms int32) rig.Endpoint {
	return rig.Endpoint{
		Protocol: d.protocol, TLS: d.tls, Addr: d.addr(), Dial: s.clients.Dial,
		Target: fmt.Sprint("/work?ms=", ms), Request: &testpb.SimpleRequest{ResponseSize: ms},
	}
}

var lossWarning = regexp.MustCompile(`requests lost[^:]*: (\d+)`)

// lossesLogged returns the number in each warning about lost requests.
func (s *site) lossesLogged() (counts []int64) {
	for _, match := range lossWarning.FindAllStringSubmatch(s.Output(), -1) {
		n, err := strconv.ParseInt(match[1], 10, 64)
		testkit.Must(s.t, err)
		counts = append(counts, n)
	}
	return counts
}

// wantNoLoss wants the clients and the log to agree that nothing was lost.
func (s *site) wantNoLoss(tally *testkit.Tally) {
	s.t.Helper()
	s.t.Log(tally)
	if err := tally.Err(); err != nil {
		s.t.Errorf("the first loss: %v", err)
	}
	if logged := s.lossesLogged(); len(logged) > 0 {
		s.t.Errorf("the log reports lost requests: %v", logged)
	}
}

// sideBySide runs subtests at once. They mostly sleep, and t.Parallel would run only
// one for each processor.
type sideBySide struct {
	t       *testing.T
	running errgroup.Group
}

// atMost limits how many subtests run at once, for those whose clients keep a processor busy.
// This process also carries their packets. Once it falls behind, a client stays silent for
// longer than the drain promises to wait, and the test no longer plays the path that it names.
func (b *sideBySide) atMost(n int) { b.running.SetLimit(n) }

func (b *sideBySide) run(name string, f func(*testing.T)) {
	b.running.Go(func() error {
		b.t.Run(name, f)
		return nil
	})
}

// each runs f for each of the doors.
func (b *sideBySide) each(doors []door, name string, f func(*testing.T, door)) {
	for _, d := range doors {
		b.run(name+"/"+d.name, func(t *testing.T) { f(t, d) })
	}
}

func (b *sideBySide) wait() { _ = b.running.Wait() }
