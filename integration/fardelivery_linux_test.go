package integration

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

// The response fits in the server's socket but not in the client's, so the handler
// returns while the client stalls. What is unsent at the exit never arrives.
func TestFarResponseIsAcknowledgedBeforeTheExit(t *testing.T) {
	t.Parallel()
	const size = 300 << 10
	cases := sideBySide{t: t}
	defer cases.wait()
	cases.each(allDoors, "stalled reader", func(t *testing.T, d door) {
		s := openSite(t, lab.Path{RoundTrip: 200 * time.Millisecond})
		var stall rig.Stall
		e := s.endpoint(d, 0)
		e.Dial = stall.Wrap(e.Dial)
		e.Target, e.Request.Payload = fmt.Sprint("/large?bytes=", size), &testpb.Payload{Body: make([]byte, size)}
		session := e.Open()
		answered := make(chan error, 1)
		go func() {
			defer session.Close()
			answered <- session.Send()
		}()
		testkit.Eventually(t, "the response to begin", func() bool { return stall.Received() > 8<<10 || len(answered) > 0 })
		stall.For(3 * time.Second)
		s.stop(0)
		s.Sever()
		var tally testkit.Tally
		tally.Record(<-answered)
		s.wantNoLoss(&tally)
		if stall.Received() < size {
			t.Errorf("%d bytes arrived, want at least %d", stall.Received(), size)
		}
	})
}

// Connections that have long been idle are used again at every moment of the drain,
// so some requests must cross the server's close on the way.
func TestFarUnavoidableLossIsCounted(t *testing.T) {
	t.Parallel()
	const (
		clients = 100
		idle    = 3 * time.Second // Longer than any pause that the drain waits for.
		gap     = 40 * time.Millisecond
	)
	cases := sideBySide{t: t}
	defer cases.wait()
	cases.each(http1Doors, "idle", func(t *testing.T, d door) {
		s := openSite(t, lab.Path{RoundTrip: 300 * time.Millisecond})
		var before, during testkit.Tally
		var sending sync.WaitGroup
		sessions := make([]rig.Session, clients)
		for i := range sessions {
			sessions[i] = s.endpoint(d, 0).Open()
			defer sessions[i].Close()
			sending.Go(func() { before.Record(sessions[i].Send()) })
		}
		sending.Wait()
		if before.Served.Load() != clients {
			t.Fatalf("before the stop: %v: %v", &before, before.Err())
		}
		time.Sleep(idle)
		for i, session := range sessions {
			sending.Go(func() {
				time.Sleep(time.Duration(i) * gap)
				during.Record(session.Send())
			})
		}
		defer sending.Wait()
		s.stop(0)
		sending.Wait()
		t.Log(&during)
		if lost, logged := during.Lost.Load(), s.lossesLogged(); lost == 0 || !slices.Equal(logged, []int64{lost}) {
			t.Errorf("the log reports %v lost, want one warning with the clients' count, which is above zero", logged)
		}
	})
}
