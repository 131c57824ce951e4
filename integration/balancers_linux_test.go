package integration

import (
	"fmt"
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
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

const (
	restarts       = 10
	shortDelay     = "PRE_STOP_DELAY=700ms"
	healthChecking = `{"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}`
)

// A pair is two instances, and the addresses for a balancer in front of them.
type pair struct {
	t         *testing.T
	instances [2]*service
	vars      map[string]string
}

func newPair(t *testing.T, env ...string) *pair {
	p := &pair{t: t, vars: make(map[string]string)}
	for _, front := range []string{"FRONT_HTTP", "FRONT_GRPC", "FRONT_TCP", "FRONT_STATS"} {
		p.vars[front] = testaddr.Free(t)
	}
	for i, name := range []string{"A", "B"} {
		s := newService(t, fixture, env...).start()
		p.instances[i], p.vars[name+"_HTTP"], p.vars[name+"_GRPC"] = s, s.public, s.grpc
		p.vars[name+"_ADMIN_HOST"], p.vars[name+"_ADMIN_PORT"], _ = net.SplitHostPort(s.admin)
	}
	return p
}

// config fills in a file from testdata, takes out any text given, and returns the path of the result.
func (p *pair) config(name, without string) string {
	template, err := os.ReadFile(filepath.Join("testdata", name))
	testkit.Must(p.t, err)
	text := os.Expand(strings.ReplaceAll(string(template), without, ""), func(v string) string { return p.vars[v] })
	path := filepath.Join(p.t.TempDir(), name)
	testkit.Must(p.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// startHAProxy starts one that notices a stop after so many failed checks. It returns a
// function that reports whether it is using both instances.
func (p *pair) startHAProxy(inter time.Duration, fall int) (bothInUse func() bool) {
	p.vars["INTER"], p.vars["FALL"] = fmt.Sprint(inter.Milliseconds()), fmt.Sprint(fall)
	launch(p.t, exec.Command(testkit.Need(p.t, "haproxy", "haproxy"), "-db", "-f", p.config("haproxy.cfg", "")))
	up := regexp.MustCompile(`(?m)^(http|grpc|tcp),[ab],.*,UP,`)
	bothInUse = func() bool {
		resp, err := http.Get("http://" + p.vars["FRONT_STATS"] + "/;csv")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		stats, _ := io.ReadAll(resp.Body)
		return len(up.FindAll(stats, -1)) == 6
	}
	testkit.Eventually(p.t, "HAProxy", bothInUse)
	return bothInUse
}

// startNginx starts one, with the given text taken out of its configuration.
func (p *pair) startNginx(without string) {
	config := p.config("nginx.conf", without)
	launch(p.t, exec.Command(testkit.Need(p.t, "nginx", "nginx"), "-e", "stderr", "-p", filepath.Dir(config), "-c", config))
	testkit.Eventually(p.t, "nginx", func() bool { return statusOf(p.vars["FRONT_HTTP"]+"/work") == http.StatusOK })
}

// roll restarts the instances in turn, and returns the processes that it stopped. Before each
// stop it waits until the balancer is using both.
func (p *pair) roll(stops int, bothInUse func() bool, loads ...*testkit.Load) (stopped []*process) {
	for i := range stops {
		testkit.Eventually(p.t, "both instances to be in use", bothInUse)
		awaitServed(p.t, 100, loads...)
		s := p.instances[i%2]
		s.stop(0)
		stopped = append(stopped, s.process)
		awaitServed(p.t, 20, loads...) // So that a balancer with no checks is refused.
		s.start()
	}
	return stopped
}

// rollBehindProxy is roll under a load of HTTP/1.1 and gRPC, none of which may fail.
func (p *pair) rollBehindProxy(stops int, bothInUse func() bool) []*process {
	t := p.t
	cc := rig.Connect(t.Context(), p.vars["FRONT_GRPC"])
	defer cc.Close()
	web := testkit.Begin(8, func(int) testkit.Client {
		return rig.HTTP1(t.Context(), p.vars["FRONT_HTTP"], rig.Target("/work?ms=3"))
	})
	defer wantNoFailure(t, "HTTP/1.1", web)
	rpc := testkit.Begin(8, func(int) testkit.Client { return rig.GRPC(cc, 3) })
	defer wantNoFailure(t, "gRPC", rpc)
	return p.roll(stops, bothInUse, web, rpc)
}

func TestRollingRestartBehindHAProxy(t *testing.T) {
	p := newPair(t, shortDelay)
	p.rollBehindProxy(restarts, p.startHAProxy(50*time.Millisecond, 1))
}

// stopTimes returns how long a process's run took, and how far into it the last request came.
func stopTimes(t *testing.T, p *process) (took, lastRequest time.Duration) {
	logged := regexp.MustCompile(`stopped.* took=(\S+).* last_request=(\S+)`).FindStringSubmatch(p.Output())
	if logged == nil {
		t.Fatal("the times of the stop were not logged")
	}
	took, err := time.ParseDuration(logged[1])
	testkit.Must(t, err)
	lastRequest, err = time.ParseDuration(logged[2])
	testkit.Must(t, err)
	return took, lastRequest
}

// One quiet time suits a quick balancer and a slow one. A fixed delay has to suit the slow one.
func TestDelayFollowsHAProxy(t *testing.T) {
	const (
		quiet, fixed = time.Second, 5 * time.Second
		inter, slack = 250 * time.Millisecond, 500 * time.Millisecond
		// HAProxy leaves an idle connection open after a GOAWAY, and grpc-go then waits this long to close it.
		grpcLinger = time.Second
		noPooling  = "max-session-srv-conns 0\ndefault-server pool-max-conn 0"
	)
	following := []string{"PRE_STOP_QUIET=" + quiet.String(), "PRE_STOP_MAX=30s"}
	afterQuiet := func(last time.Duration) time.Duration { return last + quiet }
	for _, setting := range []struct {
		name, grpcPooling string
		env               []string
		delayEnds         func(lastRequest time.Duration) time.Duration
		drain             time.Duration
	}{
		{"quiet", noPooling, following, afterQuiet, slack},
		{"quiet with idle gRPC connections", "", following, afterQuiet, grpcLinger + slack},
		{"fixed", noPooling, []string{"PRE_STOP_DELAY=" + fixed.String()}, func(time.Duration) time.Duration { return fixed }, slack},
	} {
		for _, notice := range []time.Duration{500 * time.Millisecond, 4 * time.Second} {
			t.Run(fmt.Sprint(setting.name, "/", notice), func(t *testing.T) {
				p := newPair(t, setting.env...)
				p.vars["GRPC_POOLING"] = setting.grpcPooling
				for _, stopped := range p.rollBehindProxy(2, p.startHAProxy(inter, int(notice/inter))) {
					took, last := stopTimes(t, stopped)
					t.Logf("last request after %v, stopped after %v", last, took.Round(time.Millisecond))
					if last < notice/4 {
						t.Error("HAProxy noticed sooner than it was told to")
					}
					// The log rounds the time of the last request.
					if late := took - setting.delayEnds(last); late < -time.Millisecond || late > setting.drain {
						t.Errorf("the stop ended %v after the delay should have, want at most %v", late, setting.drain)
					}
				}
			})
		}
	}
}

// Each stop begins as soon as the other instance is back, and so the ports close about a second apart.
func TestRollingRestartBehindNginx(t *testing.T) {
	always := func() bool { return true } // nginx does not say what it is using.
	t.Run("max_fails=0", func(t *testing.T) {
		p := newPair(t, shortDelay)
		p.startNginx("")
		p.rollBehindProxy(restarts, always)
	})
	t.Run("the default fails", func(t *testing.T) {
		p := newPair(t, shortDelay)
		p.startNginx(" max_fails=0")
		for _, s := range p.instances {
			s.stop(0)
			for range 4 { // It is refused, and tries the other.
				statusOf(p.vars["FRONT_HTTP"] + "/work")
			}
			s.start()
		}
		if got := statusOf(p.vars["FRONT_HTTP"] + "/work"); got != http.StatusBadGateway {
			t.Errorf("with both instances back nginx answers %d: the advice may be out of date", got)
		}
	})
}

func TestRollingRestartWithClientSideHealthChecking(t *testing.T) {
	p := newPair(t, shortDelay)
	addresses := manual.NewBuilderWithScheme("pair")
	addresses.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: p.vars["A_GRPC"]}, {Addr: p.vars["B_GRPC"]}}})
	cc := rig.Connect(t.Context(), "pair:///", grpc.WithResolvers(addresses),
		grpc.WithDefaultServiceConfig(healthChecking),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: 5 * time.Second,
		}))
	defer cc.Close()
	load := testkit.Begin(8, func(int) testkit.Client { return rig.GRPC(cc, 3) })
	defer wantNoFailure(t, "gRPC", load)
	p.roll(restarts, func() bool {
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

func TestGRPCBehindOneAddress(t *testing.T) {
	t.Run("no service config", func(t *testing.T) {
		p := newPair(t, shortDelay)
		bothInUse := p.startHAProxy(50*time.Millisecond, 1)
		cc := rig.Connect(t.Context(), p.vars["FRONT_TCP"])
		defer cc.Close()
		load := testkit.Begin(8, func(int) testkit.Client { return rig.GRPC(cc, 3) })
		defer wantNoFailure(t, "gRPC", load)
		// Each stop sends the client to the instance that is stopped next.
		for _, stopped := range p.roll(6, bothInUse, load)[1:] {
			stopped.WantText("last_request=")
		}
	})
	t.Run("health checking fails", func(t *testing.T) {
		p := newPair(t, "PRE_STOP_DELAY=1h")
		p.startHAProxy(50*time.Millisecond, 1)
		cc := rig.Connect(t.Context(), p.vars["FRONT_TCP"], grpc.WithDefaultServiceConfig(healthChecking))
		defer cc.Close()
		call := rig.GRPC(cc, 0)
		testkit.Must(t, call())
		for _, s := range p.instances {
			if statusOf(s.public+"/used?times=1") == http.StatusOK { // The other stays ready.
				s.Signal(syscall.SIGTERM)
			}
		}
		testkit.Eventually(t, "calls to fail", func() bool { err := call(); return err != nil && strings.Contains(err.Error(), "NOT_SERVING") })
	})
}

// h2load does not retry, and counts a request that a GOAWAY refused as failed. So the
// check is that it got an answer to every request that the server began.
func TestH2load(t *testing.T) {
	h2load := testkit.Need(t, "h2load", "nghttp2-client")
	for range 5 {
		s := newService(t, fixture).start()
		load := launch(t, exec.Command(h2load, "-n", "200000", "-c", "4", "-m", "8", "http://"+s.public+"/work?ms=3"))
		testkit.Eventually(t, "the load", func() bool { return statusOf(s.public+"/used?times=200") == http.StatusOK })
		s.stop(0)
		load.wantExit(0)
		answered := regexp.MustCompile(`status codes: (\d+) 2xx, 0 3xx, 0 4xx, 0 5xx`).FindStringSubmatch(load.Output())
		if answered == nil {
			t.Fatal("h2load got answers other than 2xx")
		}
		s.WantText("POOL_CLOSED after " + answered[1] + " uses")
	}
}
