package grpcserver_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// StreamingOutputCall sends for ever, and never looks at its context.
func (s *service) StreamingOutputCall(_ *testpb.StreamingOutputCallRequest, stream testpb.TestService_StreamingOutputCallServer) error {
	s.entered <- struct{}{}
	for stream.Send(&testpb.StreamingOutputCallResponse{}) == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

func (s *service) StreamingInputCall(stream testpb.TestService_StreamingInputCallServer) error {
	s.entered <- struct{}{}
	for {
		if _, err := stream.Recv(); errors.Is(err, io.EOF) {
			return stream.SendAndClose(&testpb.StreamingInputCallResponse{})
		} else if err != nil {
			return err
		}
	}
}

// FullDuplexCall answers each message, but only once finish is closed.
func (s *service) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
		s.entered <- struct{}{}
		<-s.finish
		if err := stream.Send(&testpb.StreamingOutputCallResponse{}); err != nil {
			return err
		}
	}
}

func TestEndAtDrain(t *testing.T) {
	svc := newService()
	app, h := start(t, grpcserver.Build(svc.build(grpc.ChainStreamInterceptor(grpcserver.EndAtDrain()))))
	client := testpb.NewTestServiceClient(dial(t, h.Addr("grpc")))
	sending, err := client.StreamingOutputCall(t.Context(), &testpb.StreamingOutputCallRequest{})
	testkit.Must(t, err)
	blockedInRecv, err := client.StreamingInputCall(t.Context())
	testkit.Must(t, err)
	inHand, err := client.FullDuplexCall(t.Context())
	testkit.Must(t, err)
	testkit.Must(t, inHand.Send(&testpb.StreamingOutputCallRequest{}))
	for range 3 {
		<-svc.entered
	}
	h.HoldAt(lifecycle.PhasePreStop)
	time.Sleep(50 * time.Millisecond)
	if n := app.Snapshot().Parts[0].InFlight; n != 3 {
		t.Errorf("%d streams are left during the delay", n)
	}
	go func() { <-app.Draining().Done(); time.Sleep(50 * time.Millisecond); close(svc.finish) }()
	wantClean(t, h.Stop())

	if _, err := inHand.Recv(); err != nil {
		t.Errorf("the message in hand got no answer: %v", err)
	}
	for name, stream := range map[string]grpc.ClientStream{"sending": sending, "blocked in Recv": blockedInRecv, "in hand": inHand} {
		var err error
		for err == nil {
			err = stream.RecvMsg(new(testpb.Empty))
		}
		if status.Code(err) != codes.Unavailable {
			t.Errorf("%s: ended with %v", name, err)
		}
	}
}

func TestEndAtDrainLeavesOtherMethodsToFinish(t *testing.T) {
	svc := newService()
	app, h := start(t, grpcserver.Build(svc.build(grpc.ChainStreamInterceptor(grpcserver.EndAtDrain(" "+serviceName+"/StreamingOutputCall")))))
	client := testpb.NewTestServiceClient(dial(t, h.Addr("grpc")))
	_, err := client.StreamingOutputCall(t.Context(), &testpb.StreamingOutputCallRequest{})
	testkit.Must(t, err)
	upload, err := client.StreamingInputCall(t.Context())
	testkit.Must(t, err)
	<-svc.entered
	<-svc.entered
	app.Stop(nil)
	<-app.Draining().Done()
	time.Sleep(400 * time.Millisecond)
	_, err = upload.CloseAndRecv()
	testkit.Must(t, err)
	wantClean(t, h.Stop())
}

func TestIdleReflectionStreamEndsAtTheDrain(t *testing.T) {
	_, h := start(t, grpcserver.Build(func(_ context.Context, t *grpcserver.Tracker) (*grpc.Server, error) {
		srv := t.NewServer()
		reflection.Register(srv)
		return srv, nil
	}))
	stream, err := reflectionpb.NewServerReflectionClient(dial(t, h.Addr("grpc"))).ServerReflectionInfo(t.Context())
	testkit.Must(t, err)
	testkit.Must(t, stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}))
	_, err = stream.Recv()
	testkit.Must(t, err)
	wantClean(t, h.Stop())
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("it ended with %v", err)
	}
}

type panickingStream struct{ grpc.ServerStream }

func (panickingStream) RecvMsg(any) error { panic("bad message") }

func TestPanicInRecvReachesTheRecoveryInterceptor(t *testing.T) {
	recovery := func(srv any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
		defer func() { err = status.Errorf(codes.Internal, "%v", recover()) }()
		return next(srv, panickingStream{ss})
	}
	_, h := start(t, grpcserver.Build(newService().build(grpc.ChainStreamInterceptor(recovery, grpcserver.EndAtDrain()))))
	upload, err := testpb.NewTestServiceClient(dial(t, h.Addr("grpc"))).StreamingInputCall(t.Context())
	testkit.Must(t, err)
	if _, err := upload.CloseAndRecv(); status.Convert(err).Message() != "bad message" {
		t.Errorf("got %v", err)
	}
}
