// Package load helps the examples' tests to stop an app under load.
package load

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

const (
	stops    = 5
	patience = 30 * time.Second // bounds the load of one stop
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
	warmUp    int // answers that it must have had before the stop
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
	for range stops {
		stopOnce(t, lifecycletest.Start(t, newApp()), server, protocols)
	}
}

func stopOnce(t *testing.T, h *lifecycletest.Harness, server string, protocols []Protocol) {
	t.Helper()
	addr := h.Addr(server)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	var clients, cold sync.WaitGroup
	for _, protocol := range protocols {
		for _, habit := range habits {
			cold.Add(1)
			clients.Go(func() {
				warm := sync.OnceFunc(cold.Done)
				defer warm()
				if err := habit.run(ctx, addr, protocol, warm); err != nil {
					t.Errorf("a client like %+v: %v", habit, err)
				}
			})
		}
	}
	cold.Wait()
	report := h.Stop()
	cancel() // A client whose SYN was dropped would take a second to be refused.
	clients.Wait()
	if report.ExitCode() != 0 || report.Lost > 0 || len(report.Failures) > 0 {
		t.Errorf("the stop was not clean:\n%v", report)
	}
}

// run sends until it is refused or a request is lost.
func (h habit) run(ctx context.Context, addr string, protocol Protocol, warm func()) error {
	answers := 0
	answered := func() {
		if answers++; answers == h.warmUp {
			warm()
		}
	}
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil && answers < h.warmUp {
			return fmt.Errorf("refused before the stop: %w", err)
		}
		if err != nil {
			return nil
		}
		if err := h.converse(conn, protocol, answered); err != nil && !errors.Is(err, errRefused) {
			return fmt.Errorf("lost a request after %d answers: %w", answers, err)
		}
	}
}

func (h habit) converse(conn net.Conn, protocol Protocol, answered func()) error {
	_ = conn.SetDeadline(time.Now().Add(patience))
	ask, hangUp := protocol(conn)
	defer func() { _ = hangUp() }()
	for {
		answer, last, err := ask(h.word)
		if err != nil {
			return err
		}
		if answer != strings.ToUpper(h.word) {
			return fmt.Errorf("the answer is %q", answer)
		}
		if answered(); last || !h.keepAlive {
			return nil
		}
	}
}
