package grpcserver_test

import (
	"net"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/keepalive"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// spyCredentials pass on the connection that they are given.
type spyCredentials struct {
	credentials.TransportCredentials
	given chan<- net.Conn
}

func (c spyCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c.given <- conn
	return c.TransportCredentials.ServerHandshake(conn)
}

func TestGRPCGetsTheRealSocket(t *testing.T) {
	svc, given := newService(), make(chan net.Conn, 1)
	_, h := start(t, grpcserver.Build(svc.build(
		grpc.Creds(spyCredentials{insecure.NewCredentials(), given}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Timeout: 7 * time.Second}),
	)))
	svc.begin(t, dial(t, h.Addr("grpc")))
	defer close(svc.finish)

	raw, err := (<-given).(*net.TCPConn).SyscallConn()
	testkit.Must(t, err)
	testkit.Must(t, raw.Control(func(fd uintptr) {
		if ms, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT); ms != 7000 {
			t.Errorf("TCP_USER_TIMEOUT is %d ms (%v), want 7000", ms, err)
		}
	}))
}

func TestSilentClientOnAUnixSocket(t *testing.T) {
	path, app := filepath.Join(t.TempDir(), "s"), newApp()
	lifecycle.Add(app, "grpc", grpcserver.Build(newService().build(), grpcserver.Address("unix:"+path)))
	testkit.Must(t, app.Start(t.Context()))
	c, err := net.Dial("unix", path)
	testkit.Must(t, err)
	defer c.Close()
	wantClean(t, app.Shutdown())
}

// A Unix socket has no byte counts, so only grpc-go's keeping the connection shows that a reply is held.
func TestReplyHeldByFlowControlOnAUnixSocketIsACut(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	path, app := filepath.Join(t.TempDir(), "s"), newApp(lifecycle.GracePeriod(8*time.Second))
	large := grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		return stream.SendMsg(&testpb.Payload{Body: make([]byte, 1<<20)})
	})
	lifecycle.Add(app, "grpc", grpcserver.Build(newService().build(large), grpcserver.Address("unix:"+path)))
	testkit.Must(t, app.Start(t.Context()))
	stream, err := dial(t, "unix:"+path, grpc.WithStaticStreamWindowSize(64<<10)).NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, "/any/Large")
	testkit.Must(t, err)
	_, err = stream.Header() // The message itself is never read.
	testkit.Must(t, err)
	if report := app.Shutdown(); report.ExitCode() != 1 || len(report.CutWork) != 1 {
		t.Errorf("%v", report)
	}
}
