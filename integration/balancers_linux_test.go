package integration

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	_ "google.golang.org/grpc/health" // Client-side health checking needs it.
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/lastcall/lastcall/integration/internal/rig"
)

const (
	restarts       = 10
	healthChecking = `{"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}`
)

// A pair is two instances, and the addresses for a balancer in front of them.
type pair struct {
	t         *testing.T
	instances [2]*service
	vars      map[string]string
}

func newPair(t *testing.T) *pair {
	p := &pair{t: t, vars: map[string]string{"FRONT_HTTP": freeAddr(t), "FRONT_GRPC": freeAddr(t), "FRONT_STATS": freeAddr(t)}}
	for i, name := range []string{"A", "B"} {
		s := newService(t, fixture, "PRE_STOP_DELAY=700ms").start()
		p.instances[i], p.vars[name+"_HTTP"], p.vars[name+"_GRPC"] = s, s.public, s.grpc
		p.vars[name+"_ADMIN_HOST"], p.vars[name+"_ADMIN_PORT"], _ = net.SplitHostPort(s.admin)
	}
	return p
}

// config fills in a file from testdata, and returns the path of the result.
func (p *pair) config(name string) string {
	template, err := os.ReadFile(filepath.Join("testdata", name))
	must(p.t, err)
	path := filepath.Join(p.t.TempDir(), name)
	must(p.t, os.WriteFile(path, []byte(os.Expand(string(template), func(v string) string { return p.vars[v] })), 0o600))
	return path
}

// roll restarts the instances in turn. Before each stop it waits until the balancer
// is using both.
func (p *pair) roll(bothInUse func() bool, loads ...*rig.Load) {
	for i := range restarts {
		eventually(p.t, "both instances to be in use", bothInUse)
		awaitServed(p.t, 100, loads...)
		p.instances[i%2].stop(0)
		p.instances[i%2].start()
	}
}

func (p *pair) rollBehindProxy(bothInUse func() bool) {
	t, front := p.t, p.vars["FRONT_HTTP"]
	eventually(t, "the proxy", func() bool { return statusOf(front+"/work") == http.StatusOK && bothInUse() })
	cc := rig.Connect(t.Context(), p.vars["FRONT_GRPC"])
	defer cc.Close()
	web := rig.Begin(8, func(int) rig.Client { return rig.HTTP1(t.Context(), front, rig.Target("/work?ms=3")) })
	defer wantNoFailure(t, "HTTP/1.1", web)
	rpc := rig.Begin(8, func(int) rig.Client { return rig.GRPC(cc, 3) })
	defer wantNoFailure(t, "gRPC", rpc)
	p.roll(bothInUse, web, rpc)
}

func TestRollingRestartBehindHAProxy(t *testing.T) {
	haproxy := need(t, "haproxy", "haproxy")
	p := newPair(t)
	launch(t, exec.Command(haproxy, "-db", "-f", p.config("haproxy.cfg")))
	up := regexp.MustCompile(`(?m)^(http|grpc),[ab],.*,UP,`)
	p.rollBehindProxy(func() bool {
		resp, err := http.Get("http://" + p.vars["FRONT_STATS"] + "/;csv")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		stats, _ := io.ReadAll(resp.Body)
		return len(up.FindAll(stats, -1)) == 4
	})
}

func TestRollingRestartBehindNginx(t *testing.T) {
	nginx := need(t, "nginx", "nginx")
	p := newPair(t)
	config := p.config("nginx.conf")
	launch(t, exec.Command(nginx, "-e", "stderr", "-p", filepath.Dir(config), "-c", config))
	p.rollBehindProxy(func() bool { return true }) // With max_fails=0 it always tries both.
}

func TestRollingRestartWithClientSideHealthChecking(t *testing.T) {
	p := newPair(t)
	addresses := manual.NewBuilderWithScheme("pair")
	addresses.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: p.vars["A_GRPC"]}, {Addr: p.vars["B_GRPC"]}}})
	cc := rig.Connect(t.Context(), "pair:///", grpc.WithResolvers(addresses),
		grpc.WithDefaultServiceConfig(healthChecking),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second,
		}))
	defer cc.Close()
	load := rig.Begin(8, func(int) rig.Client { return rig.GRPC(cc, 3) })
	defer wantNoFailure(t, "gRPC", load)
	p.roll(func() bool {
		reached := make(map[string]bool)
		for range 10 {
			var server peer.Peer
			if _, err := healthpb.NewHealthClient(cc).Check(t.Context(), &healthpb.HealthCheckRequest{}, grpc.Peer(&server)); err == nil {
				reached[server.Addr.String()] = true
			}
		}
		return len(reached) == 2
	}, load)
}

func TestClientSideHealthCheckingLeavesDuringTheDelay(t *testing.T) {
	s := newService(t, fixture, "PRE_STOP_DELAY=1h").start()
	cc := rig.Connect(t.Context(), s.grpc, grpc.WithDefaultServiceConfig(healthChecking))
	defer cc.Close()
	call := rig.GRPC(cc, 0)
	must(t, call())
	s.signal(syscall.SIGTERM)
	eventually(t, "the client to leave", func() bool { err := call(); return err != nil && strings.Contains(err.Error(), "NOT_SERVING") })
}

// h2load does not retry, and counts a request that a GOAWAY refused as failed. So the
// check is that it got an answer to every request that the server began.
func TestH2load(t *testing.T) {
	h2load := need(t, "h2load", "nghttp2-client")
	for range 5 {
		s := newService(t, fixture).start()
		load := launch(t, exec.Command(h2load, "-n", "200000", "-c", "4", "-m", "8", "http://"+s.public+"/work?ms=3"))
		eventually(t, "the load", func() bool { return statusOf(s.public+"/used?times=200") == http.StatusOK })
		s.stop(0)
		load.wantExit(0)
		answered := regexp.MustCompile(`status codes: (\d+) 2xx, 0 3xx, 0 4xx, 0 5xx`).FindStringSubmatch(load.printed())
		if answered == nil {
			t.Fatal("h2load got answers other than 2xx")
		}
		s.wantText("POOL_CLOSED after " + answered[1] + " uses")
	}
}
