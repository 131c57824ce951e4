package conformance

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

// A protocol is a way for a request to reach a handler.
type protocol struct {
	wire     string // "HTTP/1.1", "HTTP/2" or "gRPC"
	security string // "plain", "TLS" or "mTLS"
	method   string // of grpc.testing.TestService
	onePort  bool   // gRPC through an HTTP server
}

func (p protocol) String() string {
	name := strings.ReplaceAll(p.wire, "/", "") + "-" + p.security
	if p.onePort {
		name += "-oneport"
	}
	return strings.TrimSuffix(name+"-"+p.method, "-")
}

func protocols() []protocol {
	var all []protocol
	for _, security := range []string{"plain", "TLS", "mTLS"} {
		all = append(all, protocol{wire: "HTTP/1.1", security: security}, protocol{wire: "HTTP/2", security: security})
		for _, method := range []string{"UnaryCall", "StreamingOutputCall", "StreamingInputCall", "FullDuplexCall"} {
			all = append(all, protocol{"gRPC", security, method, false})
		}
	}
	return append(all, protocol{"gRPC", "plain", "UnaryCall", true}, protocol{"gRPC", "TLS", "FullDuplexCall", true})
}

// path is how a report names the protocol's request.
func (p protocol) path() string {
	if p.wire == "gRPC" {
		return "/grpc.testing.TestService/" + p.method
	}
	return "/work"
}

// A request carries an id, sends up bytes and asks for down bytes.
type request struct {
	id       string
	up, down int
}

type (
	handler func(ctx context.Context, id string) error
	caller  func(context.Context, request) error
	dialer  func(ctx context.Context) (net.Conn, error)
)

func (p protocol) server(config *tls.Config, h handler) lifecycle.Server {
	if p.wire == "gRPC" && !p.onePort {
		return grpcserver.Build(func(_ context.Context, t *grpcserver.Tracker) (*grpc.Server, error) {
			srv := t.NewServer(grpc.Creds(transportCredentials(config)))
			testpb.RegisterTestServiceServer(srv, service{handle: h})
			return srv, nil
		})
	}
	return httpserver.Build(func(ctx context.Context) (_ *http.Server, err error) {
		srv := &http.Server{Handler: h, TLSConfig: config, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
		srv.Protocols.SetHTTP1(true)
		srv.Protocols.SetHTTP2(true)
		srv.Protocols.SetUnencryptedHTTP2(true)
		if p.onePort {
			rpc := grpcserver.NewServer()
			testpb.RegisterTestServiceServer(rpc, service{handle: h})
			srv.Handler, err = grpcserver.Handler(ctx, rpc, h)
		}
		return srv, err
	})
}

func transportCredentials(config *tls.Config) credentials.TransportCredentials {
	if config == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(config)
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, err := io.Copy(io.Discard, r.Body)
	if err != nil || h(r.Context(), r.FormValue("id")) != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	down, _ := strconv.Atoi(r.FormValue("down"))
	_, _ = w.Write(make([]byte, down))
}

type service struct {
	testpb.UnimplementedTestServiceServer
	handle handler
}

func (s service) run(ctx context.Context) (*testpb.Payload, error) {
	down, _ := strconv.Atoi(metadata.ValueFromIncomingContext(ctx, "down")[0])
	return &testpb.Payload{Body: make([]byte, down)}, s.handle(ctx, metadata.ValueFromIncomingContext(ctx, "id")[0])
}

func (s service) UnaryCall(ctx context.Context, _ *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	payload, err := s.run(ctx)
	return &testpb.SimpleResponse{Payload: payload}, err
}

func (s service) StreamingOutputCall(_ *testpb.StreamingOutputCallRequest, stream testpb.TestService_StreamingOutputCallServer) error {
	payload, err := s.run(stream.Context())
	if err != nil {
		return err
	}
	return stream.Send(&testpb.StreamingOutputCallResponse{Payload: payload})
}

func (s service) StreamingInputCall(stream testpb.TestService_StreamingInputCallServer) error {
	if _, err := stream.Recv(); err != nil {
		return err
	}
	if _, err := s.run(stream.Context()); err != nil {
		return err
	}
	return stream.SendAndClose(&testpb.StreamingInputCallResponse{})
}

func (s service) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	return s.StreamingOutputCall(first, stream)
}

// client returns a caller and the function that hangs it up.
func (p protocol) client(config *tls.Config, dial dialer) (caller, func()) {
	if p.wire == "gRPC" {
		return p.grpcClient(config, dial)
	}
	transport := &http.Transport{
		TLSClientConfig: config.Clone(), Protocols: new(http.Protocols),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}
	transport.Protocols.SetHTTP1(p.wire == "HTTP/1.1")
	transport.Protocols.SetHTTP2(p.wire == "HTTP/2")
	transport.Protocols.SetUnencryptedHTTP2(p.wire == "HTTP/2")
	scheme := "https"
	if config == nil {
		scheme = "http"
	}
	return func(ctx context.Context, r request) error {
		url := fmt.Sprintf("%s://127.0.0.1/work?id=%s&down=%d", scheme, r.id, r.down)
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(make([]byte, r.up)))
		if err != nil {
			return err
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		n, err := io.Copy(io.Discard, resp.Body)
		if err != nil || resp.StatusCode != http.StatusOK || int(n) != r.down || !strings.HasPrefix(resp.Proto, p.wire) {
			return errors.Join(err, fmt.Errorf("%s %s with %d bytes", resp.Proto, resp.Status, n))
		}
		return nil
	}, transport.CloseIdleConnections
}

func (p protocol) grpcClient(config *tls.Config, dial dialer) (caller, func()) {
	cc, err := grpc.NewClient("passthrough:///127.0.0.1", grpc.WithTransportCredentials(transportCredentials(config)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }))
	if err != nil {
		panic(err)
	}
	return func(ctx context.Context, r request) error {
		ctx = metadata.AppendToOutgoingContext(ctx, "id", r.id, "down", strconv.Itoa(r.down))
		stream, err := cc.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, p.path())
		if err != nil {
			return err
		}
		// Each method takes one message and gives one. Field 3 is a payload, or
		// unknown, in all of them.
		if err := stream.SendMsg(&testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, r.up)}}); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := stream.RecvMsg(new(testpb.Empty)); err != nil {
			return err
		}
		if err := stream.RecvMsg(new(testpb.Empty)); !errors.Is(err, io.EOF) {
			return fmt.Errorf("after the reply: %w", err)
		}
		return nil
	}, func() { _ = cc.Close() }
}
