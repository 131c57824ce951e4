package grpcserver_test

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newApp(opts ...lifecycle.Option) *lifecycle.App {
	return lifecycle.New(append([]lifecycle.Option{lifecycle.Logger(slog.New(slog.DiscardHandler))}, opts...)...)
}

// A service says on entered when a call has begun.
type service struct {
	testpb.UnimplementedTestServiceServer
	entered, finish chan struct{}
}

func newService() *service {
	return &service{entered: make(chan struct{}, 8), finish: make(chan struct{})}
}

func (s *service) on(srv *grpc.Server) *grpc.Server {
	testpb.RegisterTestServiceServer(srv, s)
	return srv
}

func (s *service) build(opts ...grpc.ServerOption) func(context.Context, *grpcserver.Tracker) (*grpc.Server, error) {
	return func(_ context.Context, t *grpcserver.Tracker) (*grpc.Server, error) {
		return s.on(t.NewServer(opts...)), nil
	}
}

func (s *service) EmptyCall(ctx context.Context, _ *testpb.Empty) (*testpb.Empty, error) {
	s.entered <- struct{}{}
	select {
	case <-s.finish:
		return &testpb.Empty{}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// begin returns once an EmptyCall is in its handler.
func (s *service) begin(t *testing.T, cc *grpc.ClientConn) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := testpb.NewTestServiceClient(cc).EmptyCall(t.Context(), &testpb.Empty{})
		result <- err
	}()
	select {
	case <-s.entered:
	case err := <-result:
		t.Fatalf("the call did not reach its handler: %v", err)
	}
	return result
}

func start(t *testing.T, server lifecycle.Server) (*lifecycle.App, *lifecycletest.Harness) {
	app := newApp()
	lifecycle.Add(app, "grpc", server)
	return app, lifecycletest.Start(t, app)
}

func dial(t testing.TB, target string, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	cc, err := grpc.NewClient(target, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = cc.Close() })
	return cc
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// wantClean checks that a run finished inside the grace period.
func wantClean(t *testing.T, report *lifecycle.Report) {
	t.Helper()
	if report.ExitCode() != 0 || slices.ContainsFunc(report.Steps, func(s lifecycle.Step) bool { return s.Phase == lifecycle.PhaseForce }) {
		t.Errorf("%v", report)
	}
}
