// Package rig has the clients that the tests and the benchmark share.
package rig

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/internal/testkit"
)

// longestCall bounds one request.
const longestCall = 20 * time.Second

// HTTP1 returns a client that reuses its connection and never retries, so that no
// loss is hidden. The request function gives each POST's target and form. Ending ctx
// closes the connection.
func HTTP1(ctx context.Context, addr string, request func() (target, form string)) testkit.Client {
	var conn net.Conn
	var reader *bufio.Reader
	var forget func() bool
	return func() (err error) {
		if conn == nil {
			c, err := testkit.Dial(ctx, addr)
			if err != nil {
				return err
			}
			// Not Close, which would turn an answer that is waiting into a loss.
			conn, reader, forget = c, bufio.NewReader(c), context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, func() { _ = c.Close() }) })
		}
		target, form := request()
		_ = conn.SetDeadline(time.Now().Add(longestCall))
		_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n%s",
			target, len(form), form) // A failed write shows as a failed read.
		resp, err := http.ReadResponse(reader, nil)
		if err == nil {
			err = finish(resp)
		}
		if err != nil || resp.Close {
			forget()
			_ = conn.Close()
			conn = nil
		}
		return err
	}
}

// Target is a request function for [HTTP1] that always asks for the same thing.
func Target(target string) func() (string, string) {
	return func() (string, string) { return target, "" }
}

func finish(resp *http.Response) error {
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return err
	}
	if resp.StatusCode/100 != 2 {
		return errors.New(resp.Status)
	}
	return nil
}

// HTTP2 returns a client of unencrypted HTTP/2, which several goroutines may share.
// It repeats only a POST that a GOAWAY marked as not processed.
func HTTP2(ctx context.Context, addr, target string) testkit.Client {
	transport := &http.Transport{
		Protocols:   new(http.Protocols),
		DialContext: func(context.Context, string, string) (net.Conn, error) { return testkit.Dial(ctx, addr) },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	context.AfterFunc(ctx, transport.CloseIdleConnections)
	web := &http.Client{Transport: transport, Timeout: longestCall}
	return func() error {
		resp, err := web.Post("http://"+addr+target, "text/plain", strings.NewReader("x"))
		if err != nil {
			return err
		}
		return finish(resp)
	}
}

// Connect returns a gRPC connection without TLS, which dials only until ctx ends.
func Connect(ctx context.Context, target string, opts ...grpc.DialOption) *grpc.ClientConn {
	cc, err := grpc.NewClient(target, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(_ context.Context, addr string) (net.Conn, error) { return testkit.Dial(ctx, addr) }))...)
	if err != nil {
		panic(err) // Only a mistake in opts can cause it.
	}
	return cc
}

// GRPC returns a client whose calls take ms milliseconds, which several goroutines
// may share. grpc-go repeats only a call that the server marked as not processed.
func GRPC(cc *grpc.ClientConn, ms int32) testkit.Client {
	service := testpb.NewTestServiceClient(cc)
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), longestCall)
		defer cancel()
		_, err := service.UnaryCall(ctx, &testpb.SimpleRequest{ResponseSize: ms})
		if err != nil && strings.Contains(err.Error(), testkit.ErrRefused.Error()) {
			return fmt.Errorf("%w: %w", testkit.ErrRefused, err)
		}
		return err
	}
}
