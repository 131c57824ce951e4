package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestOwnProbesFollowTheApp(t *testing.T) {
	app := lifecycle.New()
	testkit.Must(t, wire(t.Context(), app, config{database: filepath.Join(t.TempDir(), "db"), httpAddr: ":8080", grpcAddr: ":9090"}, zap.NewNop()))
	h := lifecycletest.Start(t, app)
	conn, err := grpc.NewClient(h.Addr("grpc"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	testkit.Must(t, err)
	defer conn.Close()
	probe := func() (answers string) {
		for _, path := range []string{"/healthz/ready", "/healthz/live"} {
			resp, err := http.Get("http://" + h.Addr("http") + path)
			testkit.Must(t, err)
			testkit.Must(t, resp.Body.Close())
			answers += fmt.Sprint(resp.StatusCode, " ")
		}
		resp, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: "intake"})
		testkit.Must(t, err)
		return answers + resp.GetStatus().String()
	}
	if got := probe(); got != "200 200 SERVING" {
		t.Errorf("while it runs: %s", got)
	}
	h.HoldAt(lifecycle.PhasePreStop)
	if got := probe(); got != "503 200 NOT_SERVING" {
		t.Errorf("as it stops: %s", got)
	}
	testkit.Must(t, h.Stop().Err())
}

func TestEveryAcknowledgedOrderIsStored(t *testing.T) {
	testkit.Slow(t)
	dir := t.TempDir()
	testkit.Start(t, exec.Command("go", "build", "-o", dir, ".", "github.com/lastcall/lastcall/cmd/lastcall")).WantExit()
	inDir := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(dir, program), args...)
		cmd.Dir = dir
		return cmd
	}
	var shutdowns atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		spans, _ := io.ReadAll(r.Body)
		shutdowns.Add(int64(bytes.Count(spans, []byte("lastcall.exit_code"))))
	}))
	defer collector.Close()

	web, rpc := testaddr.Free(t), testaddr.Free(t)
	check := inDir("lastcall", "check", "--json", "--stops", "2", "--lag", "1s", "--ready", "http://"+web+"/healthz/ready", "--grpc", rpc,
		"--http", "http://"+web+"/orders?id={{$uuid}}", "--method", "POST", "--verify", "./intake audit",
		"--", "./intake", "serve", "--http", web, "--grpc", rpc, "--traces", collector.URL+"/v1/traces")
	check.Env = append(os.Environ(), "LASTCALL_PRE_STOP_DELAY=3s", "LASTCALL_GRACE_PERIOD=15s", "LASTCALL_FLUSH_TIMEOUT=10s")
	out, err := check.Output()
	var report struct{ Stops []struct{ Verified int } }
	if err != nil || json.Unmarshal(out, &report) != nil || len(report.Stops) != 2 {
		t.Fatalf("%v: %s", err, out)
	}
	if report.Stops[0].Verified == 0 || report.Stops[1].Verified == 0 || shutdowns.Load() != 2 {
		t.Errorf("%d shutdowns were traced: %s", shutdowns.Load(), out)
	}

	audit := inDir("intake", "audit")
	audit.Stdin = strings.NewReader("never sent\n")
	if out, err := audit.CombinedOutput(); err == nil || !bytes.Contains(out, []byte("1 of 1 orders are missing")) {
		t.Errorf("the audit passes an order that was not stored: %s", out)
	}
}
