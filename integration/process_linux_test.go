package integration

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

const (
	fixture = "./fixture"
	orders  = "../examples/orders"
	usual   = "../examples/usual"
	checker = "../cmd/lastcall"
	probe   = "github.com/grpc-ecosystem/grpc-health-probe"
)

var binaries string

// The library runs in the servers that these tests start, where go test's own -race does not reach.
var raceServers = flag.Bool("raceservers", false, "build the servers under test with the race detector")

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("skipped under -short: these tests build and run whole programs")
		return
	}
	var err error
	binaries, err = os.MkdirTemp("", "lastcall")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(binaries) }()
	if flag.Lookup("test.run").Value.String() == "" { // A build would disturb the tests that run beside it.
		for _, build := range builds {
			build()
		}
	}
	m.Run()
}

// builds has each program by the last element of its package's path.
var builds = map[string]func(){
	"fixture": buildOnce(fixture, raceServers), "orders": buildOnce(orders, raceServers), "usual": buildOnce(usual, raceServers),
	"lastcall": buildOnce(checker, new(false)), "grpc-health-probe": buildOnce(probe, new(false)),
}

func buildOnce(pkg string, race *bool) func() {
	return sync.OnceFunc(func() {
		if out, err := exec.Command("go", "build", "-o", binaries, fmt.Sprint("-race=", *race), pkg).CombinedOutput(); err != nil {
			panic(fmt.Sprintf("go build: %v\n%s", err, out))
		}
	})
}

// binary returns the path of a program, and builds it first if it is one of ours.
func binary(pkg string) string {
	if build, ok := builds[path.Base(pkg)]; ok {
		build()
	}
	return filepath.Join(binaries, path.Base(pkg))
}

// A process is a program that a test started, and that must not use its pool after closing it.
type process struct {
	*running
	t *testing.T
}

// running has another name so that it does not hide the field Process of the command.
type running = testkit.Process

func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	return &process{testkit.Start(t, cmd), t}
}

func (p *process) wantExit(code int) {
	p.t.Helper()
	p.WantCode(code)
	if strings.Contains(p.Output(), "USE_AFTER_CLOSE") {
		p.t.Fatal("the pool was used after it was closed")
	}
}

func (p *process) stop(code int) {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.wantExit(code)
}

// A service is the fixture or the example on its three addresses. It can be
// started again on them.
type service struct {
	*process
	t                   *testing.T
	pkg                 string
	env                 []string
	public, admin, grpc string
}

func newService(t *testing.T, pkg string, env ...string) *service {
	s := &service{t: t, pkg: pkg, public: testaddr.Free(t), admin: testaddr.Free(t), grpc: testaddr.Free(t)}
	s.env = append(env[:len(env):len(env)], "HTTP_ADDR="+s.public, "ADMIN_ADDR="+s.admin, "GRPC_ADDR="+s.grpc, "TMPDIR="+t.TempDir())
	return s
}

func (s *service) command() *exec.Cmd {
	cmd := exec.Command(binary(s.pkg))
	cmd.Env = s.env
	return cmd
}

func (s *service) start() *service { return s.startWith(s.command()) }

func (s *service) startWith(cmd *exec.Cmd) *service {
	s.t.Helper()
	s.process = launch(s.t, cmd)
	s.awaitReadiness(http.StatusOK)
	return s
}

func (s *service) awaitReadiness(code int) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint("readiness ", code), func() bool { return statusOf(s.admin+"/readyz") == code })
}

// begin sends a request, and returns once the server has had time to take it.
func (s *service) begin(target string) {
	c, err := testkit.Dial(s.t.Context(), s.public)
	testkit.Must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	_, err = fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: test\r\n\r\n", target)
	testkit.Must(s.t, err)
	statusOf(s.public + "/") // Connections are accepted in order.
}

// statusOf returns the status of a GET on a new connection, or 0.
func statusOf(url string) int {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+url, nil)
	if err != nil {
		return 0
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

// wantNoFailure ends a load that should have been neither refused nor dropped.
func wantNoFailure(t *testing.T, name string, load *testkit.Load) {
	t.Helper()
	err := load.End()
	t.Logf("%s: %d served, %d refused, %d lost", name, load.Served.Load(), load.Refused.Load(), load.Lost.Load())
	if err != nil || load.Refused.Load() > 0 || load.Served.Load() == 0 {
		t.Errorf("%s: first loss: %v", name, err)
	}
}

func awaitServed(t *testing.T, n int64, loads ...*testkit.Load) {
	t.Helper()
	for _, load := range loads {
		if !load.Await(n) {
			t.Fatalf("the load stalled, with %d refused: %v", load.Refused.Load(), load.End())
		}
	}
}
