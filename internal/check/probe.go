package check

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/lastcall/lastcall/internal/check/client"
)

const healthMethod = healthpb.Health_Check_FullMethodName

// errNotReady marks an answer that says no, as opposed to no answer.
var errNotReady = errors.New("not ready")

// Probe asks once for health, on any machine. It returns nil for an HTTP status of 2xx, or for
// SERVING from the named service of a gRPC endpoint. The error is safe to print.
func (t *Target) Probe(ctx context.Context, service string) error {
	dial := func(ctx context.Context, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	if err := t.probe(ctx, dial, service); err != nil {
		return errors.New(redactor(t.secrets).describe(err))
	}
	return nil
}

func (t *Target) probe(ctx context.Context, dial client.Dialer, service string) error {
	e := t.Endpoint
	e.Dial = dial
	if e.Protocol != client.GRPC {
		resp, err := e.Once(ctx, e.Request())
		if resp.Status != 0 && !resp.Status.IsSuccess() {
			return fmt.Errorf("%w: %v", errNotReady, resp.Status)
		}
		return err
	}
	reply := new(healthpb.HealthCheckResponse)
	if err := call(ctx, e, healthMethod, &healthpb.HealthCheckRequest{Service: service}, reply); err != nil {
		return err
	}
	if reply.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		return fmt.Errorf("%w: %v", errNotReady, reply.GetStatus())
	}
	return nil
}

// call makes a gRPC call that has one request and one reply. Any status but OK is a wrongAnswer.
func call(ctx context.Context, e client.Endpoint, method string, request, reply proto.Message) error {
	body, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	var answer bytes.Buffer
	resp, err := e.Once(ctx, client.Request{Path: method, Header: e.Header, Body: body, Sink: &answer})
	if err != nil {
		return err
	}
	if !resp.Status.IsSuccess() {
		return wrongAnswer{Response: resp}
	}
	return proto.Unmarshal(answer.Bytes(), reply)
}
