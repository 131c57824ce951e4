package load

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
)

// HTTP is the [Protocol] of HTTP/1.1.
func HTTP(conn net.Conn) (Ask, func() error) {
	reader := bufio.NewReader(conn)
	return func(word string) (string, bool, error) {
		// A failed write shows as a failed read.
		_, _ = fmt.Fprintf(conn, "GET /?word=%s HTTP/1.1\r\nHost: test\r\n\r\n", word)
		resp, err := http.ReadResponse(reader, nil)
		if err != nil {
			return "", false, err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		return string(answer), resp.Close, err
	}, conn.Close
}

// GRPC is the [Protocol] of gRPC. A call that the server marked as not processed counts as refused.
func GRPC(conn net.Conn) (Ask, func() error) {
	var used atomic.Bool
	cc, err := grpc.NewClient("passthrough:///test", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errRefused
			}
			return conn, nil
		}))
	if err != nil {
		panic(err) // Only a mistake in the options can cause it.
	}
	return func(word string) (string, bool, error) {
		req := &testpb.SimpleRequest{Payload: &testpb.Payload{Body: []byte(word)}}
		resp, err := testpb.NewTestServiceClient(cc).UnaryCall(context.Background(), req)
		if err != nil && strings.Contains(err.Error(), errRefused.Error()) {
			err = errRefused
		}
		return string(resp.GetPayload().GetBody()), false, err
	}, cc.Close
}
