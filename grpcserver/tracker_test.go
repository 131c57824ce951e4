package grpcserver_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/grpcserver"
)

type panicking struct {
	testpb.UnimplementedTestServiceServer
}

func (panicking) EmptyCall(context.Context, *testpb.Empty) (*testpb.Empty, error) { panic("secret") }

func (panicking) StreamingInputCall(testpb.TestService_StreamingInputCallServer) error {
	panic("secret")
}

func TestPanicFailsOnlyItsOwnCall(t *testing.T) {
	srv := grpcserver.NewServer()
	testpb.RegisterTestServiceServer(srv, panicking{})
	_, h := start(t, grpcserver.New(srv))
	cc := dial(t, h.Addr("grpc"))
	for _, method := range []string{"EmptyCall", "StreamingInputCall"} {
		err := cc.Invoke(t.Context(), "/"+serviceName+"/"+method, &testpb.Empty{}, &testpb.Empty{})
		if status.Code(err) != codes.Internal || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", method, err)
		}
	}
	wantHealth(t, healthpb.NewHealthClient(cc), map[string]servingStatus{"": serving})
	report := h.Stop()
	wantClean(t, report)
	if len(report.Failures) != 2 || !strings.Contains(report.Failures[0].Stack, "panicking.EmptyCall") {
		t.Errorf("want two warnings with stacks:\n%v", report)
	}
}

// A connCounter is a program's own stats handler.
type connCounter struct {
	stats.Handler
	conns atomic.Int32
}

func (c *connCounter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	c.conns.Add(1)
	return ctx
}

func TestFindingTheTrackerLeavesNoTrace(t *testing.T) {
	counter := new(connCounter)
	srv := grpcserver.NewServer(grpc.StatsHandler(counter))
	_, h := start(t, grpcserver.New(srv))
	wantClean(t, h.Stop())
	if n, services := counter.conns.Load(), srv.GetServiceInfo(); n != 0 || len(services) != 1 {
		t.Errorf("the program saw %d connections, and the services %v", n, services)
	}
}
