package grpcserver_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func callReady(t *testing.T, cc *grpc.ClientConn) codes.Code {
	return status.Code(cc.Invoke(t.Context(), "/lastcall.Health/Ready", &testpb.Empty{}, &testpb.Empty{}))
}

func TestReadyMethodFollowsReadiness(t *testing.T) {
	app := newApp()
	part := lifecycle.Add(app, "grpc", grpcserver.Build(newService().build(), grpcserver.ReadyMethod()))
	h := lifecycletest.Start(t, app)
	cc := dial(t, h.Addr("grpc"))
	want := func(when string, want codes.Code) {
		if got := callReady(t, cc); got != want {
			t.Errorf("%s: got %v, want %v", when, got, want)
		}
	}
	part.SetHealth(errors.New("down"))
	want("unhealthy", codes.Unavailable)
	part.SetHealth(nil)
	want("ready", codes.OK)
	h.HoldAt(lifecycle.PhasePreStop)
	want("stopping", codes.Unavailable)

	_, h = start(t, grpcserver.Build(newService().build()))
	cc = dial(t, h.Addr("grpc"))
	want("not asked for", codes.Unimplemented)
}

func TestExceptHealth(t *testing.T) {
	refusal := status.Error(codes.Unauthenticated, "no token")
	unary := func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) { return nil, refusal }
	stream := func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error { return refusal }
	for health, opts := range map[codes.Code][]grpc.ServerOption{
		codes.OK:              grpcserver.ExceptHealth(unary, stream),
		codes.Unauthenticated: {grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(stream)},
	} {
		_, h := start(t, grpcserver.Build(newService().build(opts...), grpcserver.ReadyMethod()))
		cc := dial(t, h.Addr("grpc"))
		_, checkErr := healthpb.NewHealthClient(cc).Check(t.Context(), &healthpb.HealthCheckRequest{})
		if ready := callReady(t, cc); status.Code(checkErr) != health || ready != health {
			t.Errorf("Check gave %v and Ready %v, want %v", checkErr, ready, health)
		}
		_, unaryErr := testpb.NewTestServiceClient(cc).EmptyCall(t.Context(), &testpb.Empty{})
		upload, err := testpb.NewTestServiceClient(cc).StreamingInputCall(t.Context())
		testkit.Must(t, err)
		if _, err := upload.CloseAndRecv(); !errors.Is(err, refusal) || !errors.Is(unaryErr, refusal) {
			t.Errorf("calls with no token gave %v and %v", unaryErr, err)
		}
	}
}

func TestExceptHealthLetsNothingThroughToTheUnknownServiceHandler(t *testing.T) {
	refuse := func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error {
		return status.Error(codes.Unauthenticated, "no token")
	}
	proxy := grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return stream.SendMsg(&testpb.Empty{}) })
	_, h := start(t, grpcserver.New(grpcserver.NewServer(append(grpcserver.ExceptHealth(nil, refuse), proxy)...)))
	cc := dial(t, h.Addr("grpc"))
	for _, method := range []string{"/lastcall.Health/Delete", "/lastcall.Health/Ready", "/grpc.health.v1.Health/Delete", "/grpc.health.v1.Health/x/Check"} {
		if err := cc.Invoke(t.Context(), method, &testpb.Empty{}, &testpb.Empty{}); status.Code(err) != codes.Unauthenticated {
			t.Errorf("%s: %v", method, err)
		}
	}
}

func TestLivenessFollowsItsCheckUntilTheRun(t *testing.T) {
	app := newApp()
	lifecycle.Add(app, "grpc", grpcserver.Build(newService().build()))
	wedged := make(chan struct{})
	app.Check("loop", func(context.Context) error {
		select {
		case <-wedged:
			return errors.New("wedged")
		default:
			return nil
		}
	}, lifecycle.Liveness(), lifecycle.Timing(time.Millisecond, time.Minute))
	h := lifecycletest.Start(t, app)
	watch, err := healthpb.NewHealthClient(dial(t, h.Addr("grpc"))).Watch(t.Context(), &healthpb.HealthCheckRequest{Service: "liveness"})
	testkit.Must(t, err)
	want := func(want healthpb.HealthCheckResponse_ServingStatus) {
		t.Helper()
		if got, err := watch.Recv(); got.GetStatus() != want {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
	want(healthpb.HealthCheckResponse_SERVING)
	close(wedged)
	want(healthpb.HealthCheckResponse_NOT_SERVING)
	h.HoldAt(lifecycle.PhasePreStop)
	want(healthpb.HealthCheckResponse_SERVING)
}

func TestWatchHearsNothingOfAHandOver(t *testing.T) {
	app, h := start(t, grpcserver.Build(newService().build()))
	silent, err := net.Dial("tcp", h.Addr("grpc")) // It delays the GOAWAY.
	testkit.Must(t, err)
	defer silent.Close()
	cc := dial(t, h.Addr("grpc"))
	watch, err := healthpb.NewHealthClient(cc).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	testkit.Must(t, err)
	_, err = watch.Recv()
	testkit.Must(t, err)
	testkit.Must(t, door.To(app).HandOver(func(string) (int, error) { return 1, nil }))
	if got, err := watch.Recv(); status.Code(err) != codes.Unavailable || cc.GetState() == connectivity.Ready {
		t.Errorf("got %v, %v in state %v; want only the end of the stream, after the GOAWAY", got, err, cc.GetState())
	}
	wantClean(t, h.Stop())
}
