package grpcserver_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func (s *service) UnaryCall(context.Context, *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{}, nil
}

// A slowConn writes a kibibyte every 20 ms, and says when it is well under way.
type slowConn struct {
	net.Conn
	written  int
	underWay chan<- struct{}
}

func (c *slowConn) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var wrote int
		wrote, err = c.Conn.Write(p[n:min(n+1024, len(p))])
		n += wrote
		c.written += wrote
		if c.written-wrote < 4096 && c.written >= 4096 {
			c.underWay <- struct{}{}
		}
		time.Sleep(20 * time.Millisecond)
	}
	return n, err
}

// No handler runs until a unary message is whole, so these connections look unused,
// and the first to finish looks like a call that began after the GOAWAY.
func TestFirstCallsThatAreStillUploading(t *testing.T) {
	for network, sizes := range map[string][]int{"tcp": {30 << 10, 60 << 10}, "unix": {50 << 10}} {
		t.Run(network, func(t *testing.T) {
			t.Parallel()
			address := map[string]string{"tcp": "127.0.0.1:0", "unix": "unix:" + filepath.Join(t.TempDir(), "s")}[network]
			app, server := newApp(), grpcserver.Build(newService().build(), grpcserver.Address(address))
			lifecycle.Add(app, "grpc", server)
			testkit.Must(t, app.Start(t.Context()))
			underWay, results := make(chan struct{}), make(chan error, len(sizes))
			for _, size := range sizes {
				cc := dial(t, "passthrough:///", grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
					c, err := net.Dial(network, server.Addr().String())
					return &slowConn{Conn: c, underWay: underWay}, err
				}))
				go func() {
					_, err := testpb.NewTestServiceClient(cc).UnaryCall(t.Context(), &testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, size)}})
					results <- err
				}()
				<-underWay
			}
			wantClean(t, app.Shutdown())
			for range sizes {
				testkit.Must(t, <-results)
			}
		})
	}
}

// A veiledListener hides its sockets, as a limiting or PROXY protocol listener does.
type veiledListener struct{ net.Listener }

func (l veiledListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return struct{ net.Conn }{c}, err
}

// mute is a client that sends its hello and never hears the answer.
type mute struct{ net.Conn }

func (mute) Read([]byte) (int, error) { return 0, io.EOF }

func TestStalledHandshakeDoesNotKeepTheGoAwayFromABusyClient(t *testing.T) {
	testkit.Slow(t)
	for name, l := range map[string]net.Listener{"socket": listen(t), "veiled": veiledListener{listen(t)}} {
		t.Run(name, func(t *testing.T) {
			serverTLS, clientTLS := testcert.Pair(t)
			_, h := start(t, grpcserver.Build(newService().build(grpc.Creds(credentials.NewTLS(serverTLS))), grpcserver.Listener(l)))
			stalled, err := net.Dial("tcp", h.Addr("grpc"))
			testkit.Must(t, err)
			defer stalled.Close()
			_ = tls.Client(mute{stalled}, clientTLS).Handshake()

			cc, err := grpc.NewClient(h.Addr("grpc"), grpc.WithTransportCredentials(credentials.NewTLS(clientTLS)))
			testkit.Must(t, err)
			defer cc.Close()
			call := func() error {
				_, err := healthpb.NewHealthClient(cc).Check(t.Context(), &healthpb.HealthCheckRequest{})
				return err
			}
			testkit.Must(t, call())
			go func() {
				for call() == nil {
					time.Sleep(time.Millisecond)
				}
			}()
			wantClean(t, h.Stop())
		})
	}
}

func TestCallCutInsideTheFirstInterceptorIsAFailure(t *testing.T) {
	svc, app := newService(), newApp(lifecycle.GracePeriod(50*time.Millisecond))
	lifecycle.Add(app, "grpc", grpcserver.Build(svc.build(grpc.UnaryInterceptor(
		func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
			return svc.EmptyCall(ctx, nil)
		}))))
	h := lifecycletest.Start(t, app)
	result := svc.begin(t, dial(t, h.Addr("grpc")))
	if report := h.Stop(); report.ExitCode() != 1 || len(report.CutWork) != 1 || <-result == nil {
		t.Errorf("%v", report)
	}
}

func TestOnlyNewConnectionsMakeTheDelayTooShort(t *testing.T) {
	testkit.Slow(t)
	for name, reconnects := range map[string]bool{"one connection": false, "new connections": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			svc, app := newService(), newApp(lifecycle.PreStopDelay(2*time.Second))
			close(svc.finish)
			lifecycle.Add(app, "grpc", grpcserver.Build(svc.build()))
			h := lifecycletest.Start(t, app)
			addr := h.Addr("grpc")
			cc := dial(t, addr)
			app.Stop(nil)
			for ; app.Draining().Err() == nil; time.Sleep(50 * time.Millisecond) {
				if reconnects {
					cc = dial(t, addr)
				}
				if _, err := testpb.NewTestServiceClient(cc).EmptyCall(t.Context(), &testpb.Empty{}); err == nil {
					<-svc.entered
				}
			}
			if report := h.Stop(); strings.Contains(report.String(), "too short") != reconnects {
				t.Errorf("%v", report)
			}
		})
	}
}
