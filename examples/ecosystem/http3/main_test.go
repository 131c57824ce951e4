//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/trial"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testcert"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestMain(m *testing.M) { trial.Main(m, main) }

func newClient(t *testing.T, secure *tls.Config) *http.Client {
	transport := &http3.Transport{TLSClientConfig: secure, QUICConfig: &quic.Config{HandshakeIdleTimeout: 3 * time.Second}}
	t.Cleanup(func() { _ = transport.Close() })
	return &http.Client{Transport: transport}
}

func TestAdapterKeepsThePromises(t *testing.T) {
	t.Parallel()
	secure, trusting := testcert.Pair(t)
	client := newClient(t, trusting)
	lifecycletest.CheckServer(t, lifecycletest.Subject{
		New: func(handle func(context.Context)) lifecycle.Server {
			return newServer("127.0.0.1:0", secure, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { handle(r.Context()) }))
		},
		Call: func(ctx context.Context, addr net.Addr) error {
			_, err := trial.Post(ctx, client, "https://"+addr.String(), "{}")
			return err
		},
	})
}

func TestDelayFollowsTrafficAndEveryRequestThatRanIsAnswered(t *testing.T) {
	t.Parallel()
	env, secure := trial.Certificate(t)
	addr := testaddr.Free(t)
	p := trial.Example(t, append(env, "HTTP_ADDR="+addr, "LASTCALL_PRE_STOP_QUIET=1s", "LASTCALL_PRE_STOP_MAX=2s")...)
	var clients []trial.Ask
	for range 4 {
		client := newClient(t, secure)
		clients = append(clients, func(ctx context.Context, millis int) error {
			if _, err := trial.Post(ctx, client, fmt.Sprintf("https://%s/?ms=%d", addr, millis), "{}"); err != nil {
				// UDP has no refusal to tell from a loss, so the counts below decide.
				return fmt.Errorf("%w: %w", testkit.ErrRefused, err)
			}
			return nil
		})
	}
	answered := trial.StopUnderLoad(p, syscall.SIGTERM, 3*time.Second, clients...)
	if handled := strings.Count(p.Output(), "handled\n"); int64(handled) != answered {
		t.Errorf("%d requests were handled, and %d answered", handled, answered)
	}
	match := regexp.MustCompile(`last_request=(\S+)`).FindStringSubmatch(p.Output())
	if match == nil {
		t.Fatal("the delay saw no traffic")
	}
	if last, err := time.ParseDuration(match[1]); err != nil || last <= time.Second {
		t.Errorf("the last request came after %v, so the delay ended with the quiet time", match[1])
	}
}
