package rig

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/stats"
)

type grpcSession struct {
	cc      *grpc.ClientConn
	request *testpb.SimpleRequest
	attempt attempt
}

func newGRPCSession(e Endpoint) *grpcSession {
	const window = 4 << 20 // As in net/http's client, so that TCP is what holds a large answer back.
	s := &grpcSession{request: e.Request}
	var err error
	s.cc, err = grpc.NewClient("passthrough:///"+e.Addr,
		grpc.WithTransportCredentials(insecure.NewCredentials()), // The dialer does the TLS.
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return e.connect(ctx, "h2") }),
		grpc.WithStaticConnWindowSize(window), grpc.WithStaticStreamWindowSize(window),
		grpc.WithStatsHandler(&s.attempt))
	if err != nil {
		panic(err) // Only a mistake in the options can cause it.
	}
	return s
}

func (s *grpcSession) Send() error {
	ctx, cancel := context.WithTimeout(context.Background(), longestCall)
	defer cancel()
	_, err := testpb.NewTestServiceClient(s.cc).UnaryCall(ctx, s.request)
	if err != nil && !s.attempt.sent.Load() {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

func (s *grpcSession) Close() { _ = s.cc.Close() }

// An attempt is a stats handler that knows whether a call's latest attempt reached a
// connection. The status cannot tell: a refusal and a loss are both UNAVAILABLE.
type attempt struct{ sent atomic.Bool }

func (a *attempt) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event.(type) {
	case *stats.Begin:
		a.sent.Store(false)
	case *stats.OutHeader:
		a.sent.Store(true)
	}
}

func (*attempt) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*attempt) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*attempt) HandleConn(context.Context, stats.ConnStats)                       {}
