package client

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// A grpcSession is grpc-go's client, which repeats only a call that the server marked as not processed.
type grpcSession struct {
	Endpoint
	cc      *grpc.ClientConn
	attempt attempt
}

func (s *grpcSession) prepare() (err error) {
	if s.cc != nil {
		return nil
	}
	s.cc, err = grpc.NewClient("passthrough:///"+s.Addr, grpc.WithAuthority(s.Host),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // The dialer does the TLS.
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.connect(ctx, "h2") }),
		grpc.WithStaticConnWindowSize(receiveWindow), grpc.WithStaticStreamWindowSize(receiveWindow), grpc.WithMaxHeaderListSize(maxHeader),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)), grpc.WithStatsHandler(&s.attempt))
	if err != nil {
		return refused(err)
	}
	return nil
}

// Connect leaves a failure for the next call to report, since only a call is told the reason.
func (s *grpcSession) Connect(ctx context.Context) error {
	if err := s.prepare(); err != nil {
		return err
	}
	s.cc.Connect()
	s.cc.WaitForStateChange(ctx, connectivity.Connecting)
	return nil
}

func (s *grpcSession) Do(ctx context.Context, req Request) (Response, error) {
	if err := s.prepare(); err != nil {
		return Response{}, err
	}
	size, err := s.call(ctx, req)
	result := status.Convert(err)
	switch text := result.Message(); {
	case err == nil || s.attempt.finished.Load():
		return Response{Status: Status(result.Code()), Detail: text, Size: size}, nil
	case s.attempt.answered.Load():
		return Response{}, cut(err)
	// grpc-go repeats an unprocessed call once, and only its text tells of a second time.
	case !s.attempt.sent.Load() || strings.Contains(text, "connection is draining") || strings.Contains(text, "REFUSED_STREAM"):
		s.Close() // Otherwise the next call would fail without trying, while grpc-go backs off.
		return Response{}, refused(err)
	case strings.Contains(text, "RST_STREAM"):
		return Response{}, cut(err)
	}
	return Response{}, err
}

// call makes every call as a stream, which on the wire a unary call is too. It returns the size of the replies.
func (s *grpcSession) call(ctx context.Context, req Request) (size int64, err error) {
	md := metadata.MD{}
	for name, values := range req.Header {
		md.Append(name, values...)
	}
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(ctx, md))
	defer cancel()
	s.attempt.reset()
	stream, err := s.cc.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: req.KeepOpen}, req.Path)
	if err != nil {
		return 0, err
	}
	message := new(emptypb.Empty) // It carries the fields that it does not know.
	message.ProtoReflect().SetUnknown(req.Body)
	if err := stream.SendMsg(message); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	for first := true; ; first = false {
		reply := new(emptypb.Empty)
		if err := stream.RecvMsg(reply); errors.Is(err, io.EOF) {
			return size, nil
		} else if err != nil {
			return size, err
		}
		if first {
			req.begin(Response{})
		}
		data := reply.ProtoReflect().GetUnknown()
		size += int64(len(data))
		_, _ = req.sink().Write(data)
	}
}

func (s *grpcSession) Close() {
	if s.cc != nil {
		_ = s.cc.Close()
		s.cc = nil
	}
}

// An attempt is a stats handler that knows how far a call's latest attempt got. The
// status cannot tell: a refusal and a loss are both UNAVAILABLE.
type attempt struct{ sent, answered, finished atomic.Bool }

func (a *attempt) reset() {
	a.sent.Store(false)
	a.answered.Store(false)
	a.finished.Store(false)
}

func (a *attempt) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event.(type) {
	case *stats.Begin:
		a.reset()
	case *stats.OutHeader:
		a.sent.Store(true)
	case *stats.InHeader:
		a.answered.Store(true)
	case *stats.InTrailer:
		a.finished.Store(true)
	}
}

func (*attempt) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*attempt) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*attempt) HandleConn(context.Context, stats.ConnStats)                       {}
