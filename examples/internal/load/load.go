// Package load helps the examples' tests to stop an app under load.
package load

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// A Protocol makes a client on conn. Its requests are never repeated, so that no loss is hidden.
type Protocol func(conn net.Conn) (_ Ask, hangUp func() error)

// An Ask sends one word. Last says that the server has told the client to leave.
type Ask func(word string) (answer string, last bool, err error)

// errRefused marks a request that the server said it would not take, which is safe to send elsewhere.
var errRefused = errors.New("turned away")

// A habit is how a client behaves.
type habit struct {
	word      string
	keepAlive bool
	warmUp    int64 // It must have had this many answers before the stop.
}

var habits = []habit{
	{"tea", true, 10}, {"tea", true, 10}, {"tea", true, 10},
	{"tea", false, 10}, {"tea", false, 10}, {"tea", false, 10},
	{"slow", true, 1}, // A handler is nearly always using the pool for this one.
}

// Stop starts an app several times, and stops it while clients of each protocol send to the
// named server, some on one connection and some on a new one each time. It fails the test unless
// each request is answered or refused, and each run has neither a failure nor a warning.
func Stop(t *testing.T, newApp func() *lifecycle.App, server string, protocols ...Protocol) {
	t.Helper()
	stops := 5
	if testing.Short() {
		stops = 1
	}
	for range stops {
		stopOnce(t, lifecycletest.Start(t, newApp()), server, protocols)
	}
}

func stopOnce(t *testing.T, h *lifecycletest.Harness, server string, protocols []Protocol) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	load := testkit.NewLoad()
	defer load.WantNoLoss(t)
	defer cancel() // A client whose SYN was dropped would take a second to be refused.
	var clients []*client
	for _, protocol := range protocols {
		for _, habit := range habits {
			c := &client{habit: habit, protocol: protocol, addr: h.Addr(server)}
			clients = append(clients, c)
			load.Add(testkit.Visitor{Send: func() error { return c.send(ctx) }, Leave: c.leave})
		}
	}
	testkit.Eventually(t, "the first answers", func() bool {
		if load.Refused.Load()+load.Lost.Load() > 0 {
			t.Fatalf("before the stop: %v", load)
		}
		return !slices.ContainsFunc(clients, func(c *client) bool { return c.answers.Load() < c.warmUp })
	})
	if report := h.Stop(); report.ExitCode() != 0 || report.Lost > 0 || len(report.Failures) > 0 {
		t.Errorf("the stop was not clean:\n%v", report)
	}
}

// A client has at most one connection, which it makes when it needs it.
type client struct {
	habit
	protocol Protocol
	addr     string
	answers  atomic.Int64

	ask    Ask // It is nil while there is no connection.
	hangUp func() error
}

func (c *client) send(ctx context.Context) error {
	if c.ask == nil {
		conn, err := testkit.Dial(ctx, c.addr)
		if err != nil {
			return err
		}
		_ = conn.SetDeadline(time.Now().Add(testkit.Patience))
		c.ask, c.hangUp = c.protocol(conn)
	}
	answer, last, err := c.ask(c.word)
	if err != nil || last || !c.keepAlive {
		c.leave()
	}
	switch {
	case errors.Is(err, errRefused):
		return c.send(ctx)
	case err != nil:
		return err
	case answer != strings.ToUpper(c.word):
		return fmt.Errorf("the answer is %q", answer)
	}
	c.answers.Add(1)
	return nil
}

func (c *client) leave() {
	if c.ask != nil {
		_ = c.hangUp()
		c.ask = nil
	}
}
