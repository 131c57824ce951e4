package otlplog

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// A client is one of OTLP's transports.
type client interface {
	// send reports, beside an error, whether the protocol allows another try.
	send(context.Context, *collectorpb.ExportLogsServiceRequest) (retry bool, err error)
	close() error
}

// maxResponse is how much of an answer is read so that its connection can be used again.
const maxResponse = 64 << 10

type httpClient struct {
	settings
	http *http.Client
}

func newHTTPClient(s settings) httpClient {
	if s.endpoint.Scheme = "https"; s.tls == nil {
		s.endpoint.Scheme = "http"
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls, ForceAttemptHTTP2: true}
	return httpClient{s, &http.Client{Transport: transport, Timeout: s.timeout}}
}

func (c httpClient) send(ctx context.Context, logs *collectorpb.ExportLogsServiceRequest) (retry bool, err error) {
	req, err := c.request(ctx, logs)
	if err != nil {
		return false, err
	}
	resp, err := c.http.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return true, failure.Err // The whole would repeat the URL's query.
	} else if err != nil {
		return true, err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxResponse) // The status says all that is needed.
	if resp.StatusCode/100 == 2 {
		return false, nil
	}
	passing := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	return slices.Contains(passing, resp.StatusCode), fmt.Errorf("the collector answered %s", resp.Status)
}

func (c httpClient) request(ctx context.Context, logs *collectorpb.ExportLogsServiceRequest) (*http.Request, error) {
	body, err := proto.Marshal(logs)
	if err != nil {
		return nil, err
	}
	header := make(http.Header)
	for name, value := range c.headers {
		header.Set(name, value)
	}
	header.Set("Content-Type", "application/x-protobuf")
	if c.gzip {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body) // A buffer cannot fail.
		_ = w.Close()
		body = packed.Bytes()
		header.Set("Content-Encoding", "gzip")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint.String(), bytes.NewReader(body))
	if err == nil {
		req.Header = header
	}
	return req, err
}

func (c httpClient) close() error {
	c.http.CloseIdleConnections()
	return nil
}

type grpcClient struct {
	settings
	conn *grpc.ClientConn
}

func newGRPCClient(s settings) (grpcClient, error) {
	target, creds := s.endpoint.Host, insecure.NewCredentials()
	if s.endpoint.Scheme == "unix" {
		target = s.endpoint.String()
	}
	if s.tls != nil {
		creds = credentials.NewTLS(s.tls)
	}
	opts := []grpc.DialOption{grpc.WithTransportCredentials(creds)}
	if s.gzip {
		opts = append(opts, grpc.WithDefaultCallOptions(grpc.UseCompressor(grpcgzip.Name)))
	}
	conn, err := grpc.NewClient(target, opts...)
	return grpcClient{s, conn}, err
}

func (c grpcClient) send(ctx context.Context, logs *collectorpb.ExportLogsServiceRequest) (retry bool, err error) {
	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(ctx, metadata.New(c.headers)), c.timeout)
	defer cancel()
	_, err = collectorpb.NewLogsServiceClient(c.conn).Export(ctx, logs)
	passing := []codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss}
	return slices.Contains(passing, status.Code(err)), err
}

func (c grpcClient) close() error { return c.conn.Close() }
