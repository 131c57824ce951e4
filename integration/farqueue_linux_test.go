package integration

import (
	"context"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

func TestFarQueueIsServed(t *testing.T) {
	t.Parallel()
	cases := sideBySide{t: t}
	defer cases.wait()
	cases.each([]door{doorHTTP1, doorHTTP2}, "slow Accept", func(t *testing.T, d door) {
		openSite(t, lab.Path{}, "ACCEPT_TAKES=20ms").stopWithQueue(d, 100)
	})
	cases.each(allDoors, "out of descriptors", func(t *testing.T, d door) {
		limited := exec.Command("/bin/sh", "-c", `ulimit -n 64 && exec "$0"`, binary(fixture))
		openSiteWith(t, limited, lab.Path{}).stopWithQueue(d, 300)
	})
}

// stopWhenConnected stops the service once n clients have connected. Each sends one
// request, and then leaves its connection for the server to close.
func (s *site) stopWhenConnected(d door, n int64, stop func()) *testkit.Tally {
	var connected atomic.Int64
	e := s.endpoint(d, 5)
	e.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		c, err := s.clients.Dial(ctx, addr)
		if err == nil {
			connected.Add(1)
		}
		return c, err
	}
	tally := new(testkit.Tally)
	var clients sync.WaitGroup
	for range n {
		session := e.Open()
		defer session.Close()
		clients.Go(func() { tally.Record(session.Send()) })
	}
	defer clients.Wait()
	testkit.Eventually(s.t, "the clients to connect", func() bool { return connected.Load() >= n })
	if tally.Served.Load() == n {
		s.t.Fatal("no client was left in the queue")
	}
	stop()
	return tally
}

func (s *site) stopWithQueue(d door, n int64) {
	tally := s.stopWhenConnected(d, n, func() { s.stop(0) })
	if d.protocol == rig.ProtocolGRPC {
		// grpc-go frees no descriptor while it still accepts, so its queue is reset and counted.
		// These clients have sent no call by then.
		if logged := s.lossesLogged(); tally.Lost.Load() > 0 || !slices.Equal(logged, []int64{tally.Refused.Load()}) || !strings.Contains(s.Output(), "open files") {
			s.t.Errorf("%v; the log counts %v", tally, logged)
		}
		return
	}
	s.wantNoLoss(tally)
	if tally.Served.Load() != n {
		s.t.Errorf("want all %d served", n)
	}
}
