package integration

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/internal/testkit"
)

// shortBacklog is so few handshakes that a small crowd makes the kernel answer with SYN cookies.
const shortBacklog = 16

func openSiteWithShortBacklog(t *testing.T, roundTrip time.Duration, env ...string) *site {
	network, err := lab.New(lab.Path{RoundTrip: roundTrip})
	if err != nil {
		testkit.Unavailable(t, err.Error())
	}
	testkit.Must(t, network.Server.Do(func() error { return os.WriteFile("/proc/sys/net/core/somaxconn", fmt.Append(nil, shortBacklog), 0) }))
	return openSiteOn(t, network, exec.Command(binary(fixture)), env...)
}

// wantCookiesServed wants no loss if the grace period was long enough, and otherwise a warning.
func (s *site) wantCookiesServed(tally *testkit.Tally, enough bool) {
	s.t.Helper()
	if warned := strings.Contains(s.Output(), "SYN cookies"); warned == enough {
		s.t.Errorf("%v; a warning: %v", tally, warned)
	}
	if enough {
		s.wantNoLoss(tally)
	}
}

func TestClientsWithSYNCookiesAreServed(t *testing.T) {
	t.Parallel()
	for grace, enough := range map[string]bool{"2m": true, "200ms": false} {
		t.Run(fmt.Sprint("grace ", grace), func(t *testing.T) {
			s := openSiteWithShortBacklog(t, 40*time.Millisecond, "ACCEPT_TAKES=10ms", "GRACE="+grace)
			tally := s.stopWhenConnected(doorHTTP1, 100, func() {
				s.Signal(syscall.SIGTERM)
				s.AwaitText("exit_code=", 1)
			})
			s.wantCookiesServed(tally, enough)
		})
	}
}

// The first clients fill the listener with handshakes, so that those who follow get cookies. The stop
// comes when the first have been accepted and the others are still on their way back. The listener
// has then dropped nothing, and has no handshake and no queue.
func TestSYNCookiesOutlastTheCrowdThatCausedThem(t *testing.T) {
	t.Parallel()
	const roundTrip, first, late = 400 * time.Millisecond, shortBacklog + 1, 8
	s := openSiteWithShortBacklog(t, roundTrip)
	var connected atomic.Int32
	e := s.endpoint(doorHTTP1, 5)
	e.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		defer connected.Add(1)
		return s.clients.Dial(ctx, addr)
	}
	tally := new(testkit.Tally)
	var clients sync.WaitGroup
	for i := range first + late {
		if i == first {
			time.Sleep(roundTrip * 2 / 3)
		}
		session := e.Open()
		defer session.Close()
		clients.Go(func() { tally.Record(session.Send()) })
	}
	testkit.Eventually(t, "the clients to connect", func() bool { return connected.Load() == first+late })
	s.stop(0)
	clients.Wait()
	s.wantCookiesServed(tally, true)
	if served := tally.Served.Load(); served != first+late {
		t.Errorf("%d served, want all %d", served, first+late)
	}
}
