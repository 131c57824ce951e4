//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/trial"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

func TestMain(m *testing.M) { trial.Main(m, main) }

const outage = 15 * time.Second

// get returns the body of a 200, or nothing.
func get(url string) string {
	resp, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

// servers returns a function for each that starts it, always on the same ports.
func servers(t *testing.T) (start map[string]func() *testkit.Process, natsAddr, consulAddr string) {
	nats, consul := testkit.Need(t, "nats-server", "Debian's nats-server"), testkit.Need(t, "consul", "consul from conda-forge")
	natsAddr, consulAddr = testaddr.Free(t), testaddr.Free(t)
	host := func(addr string) string { host, _, _ := net.SplitHostPort(addr); return host }
	port := func(addr string) string { _, port, _ := net.SplitHostPort(addr); return port }
	store := t.TempDir()
	config := fmt.Sprintf("disable_update_check = true\nports { http = %s, server = %s, serf_lan = %s, serf_wan = -1, dns = -1, grpc = -1 }",
		port(consulAddr), port(testaddr.Free(t)), port(testaddr.Free(t)))
	return map[string]func() *testkit.Process{
		"nats": func() *testkit.Process {
			return testkit.Start(t, exec.Command(nats, "-js", "-sd", store, "-a", host(natsAddr), "-p", port(natsAddr)))
		},
		"consul": func() *testkit.Process {
			return testkit.Start(t, exec.Command(consul, "agent", "-dev", "-bind", host(consulAddr), "-client", host(consulAddr), "-hcl", config))
		},
	}, natsAddr, consulAddr
}

func TestAPIOutlastsAnOutageAndEveryOrderIsDelivered(t *testing.T) {
	for _, victim := range []string{"nats", "consul"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			start, natsAddr, consulAddr := servers(t)
			running := map[string]*testkit.Process{"nats": start["nats"](), "consul": start["consul"]()}
			addr := testaddr.Free(t)
			env := []string{"HTTP_ADDR=" + addr, "NATS_ADDR=" + natsAddr, "CONSUL_ADDR=" + consulAddr}
			shop := trial.Example(t, env...)
			listed := func() bool { return strings.Contains(get("http://"+consulAddr+"/v1/agent/services"), "shop-"+addr) }
			healthy := func() bool {
				report := get("http://" + addr + "/readyz?verbose")
				return report != "" && !strings.Contains(report, "[!]") && !strings.Contains(report, "[-]") && listed()
			}
			testkit.Eventually(t, "a healthy shop", healthy)

			var placed atomic.Int64
			var accepted sync.Map
			order := func(ctx context.Context, _ int) error {
				item := fmt.Sprint("item ", placed.Add(1))
				_, err := trial.Post(ctx, trial.Client(false, nil), "http://"+addr+"/orders", item)
				if err == nil {
					accepted.Store(item, true)
				}
				return err
			}
			load := trial.Begin(t, 20*time.Millisecond, order, order, order)
			shop.AwaitText("delivered", 20)

			running[victim].Kill()
			for end := time.Now().Add(outage); time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
				if get("http://"+addr+"/readyz") == "" {
					t.Fatal("the shop is not ready during the outage")
				}
			}
			if healthy() || placed.Load()-load.Served.Load() > 3 {
				t.Errorf("%d of %d orders were answered, or the shop hides the outage", load.Served.Load(), placed.Load())
			}
			start[victim]()
			testkit.Eventually(t, "the shop to recover", healthy)
			shop.AwaitText("delivered", int(load.Served.Load()))

			// The stop comes under load too, so the outbox has orders left. The next process consumes them.
			shop.Signal(syscall.SIGTERM)
			shop.WantExit()
			load.Wait()
			if listed() {
				t.Error("the entry was not withdrawn")
			}
			next := trial.Example(t, env...)
			testkit.Eventually(t, "every accepted order", func() bool {
				for line := range strings.Lines(shop.Output() + next.Output()) {
					accepted.Delete(strings.TrimSuffix(strings.TrimPrefix(line, `delivered "`), "\"\n"))
				}
				missing := false
				accepted.Range(func(_, _ any) bool { missing = true; return false })
				return !missing
			})
			t.Logf("%d orders, and %d lines of warning", load.Served.Load(), strings.Count(shop.Output(), "WARN"))
		})
	}
}
