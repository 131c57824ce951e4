//go:build linux

package trial

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
)

// An Ask sends one request whose handler takes so many milliseconds.
type Ask func(ctx context.Context, millis int) error

// Client returns an HTTP/1.1 client that keeps its connections or makes one for each request.
func Client(keepAlive bool, secure *tls.Config) *http.Client {
	return &http.Client{Timeout: testkit.Patience, Transport: &http.Transport{
		DisableKeepAlives: !keepAlive, TLSClientConfig: secure,
		DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return testkit.Dial(ctx, addr) },
	}}
}

// Post returns the body of a 200. The client cannot repeat the request, so no loss is hidden.
func Post(ctx context.Context, client *http.Client, url, body string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.GetBody = nil
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, answer)
	}
	return string(answer), err
}

// Work returns clients for the route /work, half of which keep their connections.
func Work(addr string) (clients []Ask) {
	for i := range 6 {
		client := Client(i%2 == 0, nil)
		clients = append(clients, func(ctx context.Context, millis int) error {
			_, err := Post(ctx, client, fmt.Sprintf("http://%s/work?ms=%d", addr, millis), "{}")
			return err
		})
	}
	return clients
}

// Begin starts a load. The test fails at its end if a request was neither answered nor refused.
func Begin(t testing.TB, pause time.Duration, clients ...Ask) *testkit.Load {
	load := testkit.NewLoad()
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() {
		cancel()
		load.WantNoLoss(t)
	})
	for _, ask := range clients {
		load.Add(testkit.Visitor{Send: func() error { return ask(ctx, 2) }, Pause: testkit.Every(pause)})
	}
	return load
}

// StopUnderLoad sends the example a signal while the clients load it and a slow request is in its
// handler. It fails the test unless nothing is lost, nothing is warned of and the exit code is 0.
// It returns how many requests were answered.
func StopUnderLoad(p *testkit.Process, sig syscall.Signal, slow time.Duration, clients ...Ask) int64 {
	t := p.T
	t.Helper()
	p.AwaitText("INFO ready", 1)
	load, slowResult := Begin(t, 0, clients[1:]...), make(chan error, 1)
	testkit.Eventually(t, "the load", func() bool { return load.Served.Load() > 100 || load.Err() != nil })
	go func() { slowResult <- clients[0](t.Context(), int(slow.Milliseconds())) }()
	p.AwaitText("slow work has begun", 1)

	p.Signal(sig)
	if err := <-slowResult; err != nil {
		t.Errorf("the request in flight: %v", err)
	}
	p.WantExit()
	load.Wait()
	if strings.Contains(p.Output(), "WARN") {
		t.Error("the example logged a warning")
	}
	return load.Served.Load() + 1
}
