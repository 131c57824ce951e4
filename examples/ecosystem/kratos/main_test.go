//go:build linux

package main

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/trial"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

func TestMain(m *testing.M) { trial.Main(m, main) }

func TestStopLosesNothingAndHealthFlips(t *testing.T) {
	web, rpc := testaddr.Free(t), testaddr.Free(t)
	p := trial.Example(t, "HTTP_ADDR="+web, "GRPC_ADDR="+rpc)
	p.AwaitText("INFO ready", 1)
	conn, err := grpc.NewClient(rpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testkit.Must(t, err)
	defer conn.Close()
	health, readiness := healthpb.NewHealthClient(conn), &healthpb.HealthCheckRequest{Service: "readiness"}
	watch, err := health.Watch(t.Context(), readiness)
	testkit.Must(t, err)
	first, err := watch.Recv()
	testkit.Must(t, err)

	check := func(ctx context.Context, _ int) error {
		_, err := health.Check(ctx, readiness)
		if status.Code(err) == codes.Unavailable && strings.Contains(err.Error(), "Error while dialing") {
			return testkit.ErrRefused
		}
		return err
	}
	trial.StopUnderLoad(p, syscall.SIGTERM, time.Second, append(trial.Work(web), check, check)...)
	if second, err := watch.Recv(); first.GetStatus() != healthpb.HealthCheckResponse_SERVING || second.GetStatus() != healthpb.HealthCheckResponse_NOT_SERVING {
		t.Errorf("the watch heard %v, then %v, %v", first, second, err)
	}
}
