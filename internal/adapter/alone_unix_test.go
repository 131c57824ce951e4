//go:build unix

package adapter_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

const childVariable = "ADAPTER_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	if err := serveUntilSignal(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// serveUntilSignal is a program that stops listening for signals after the first. It says how far it is on
// its standard output, and answers its request when its standard input ends.
func serveUntilSignal() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(l.Addr())
	return httpserver.Serve(ctx, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("handling")
		<-lifecycle.UntilDrain(r.Context()).Done()
		stop()
		fmt.Println("draining")
		_, _ = io.Copy(io.Discard, os.Stdin)
		_, _ = io.WriteString(w, "answered")
	})}, httpserver.Listener(l))
}

func TestServeDrainsThroughAClosedLogAndStraySignals(t *testing.T) {
	logReader, logWriter, err := os.Pipe()
	testkit.Must(t, err)
	testkit.Must(t, logReader.Close())
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"=1"), logWriter
	input, err := cmd.StdinPipe()
	testkit.Must(t, err)
	output, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, errors.Join(cmd.Start(), logWriter.Close()))
	lines := bufio.NewScanner(output)
	next := func() string {
		if !lines.Scan() {
			t.Fatalf("the program ended: %v", cmd.Wait())
		}
		return lines.Text()
	}
	c, err := net.Dial("tcp", next())
	testkit.Must(t, err)
	defer c.Close()
	_, err = io.WriteString(c, "GET / HTTP/1.1\r\nHost: test\r\n\r\n")
	testkit.Must(t, err)
	next()
	testkit.Must(t, errors.Join(cmd.Process.Signal(syscall.SIGHUP), cmd.Process.Signal(syscall.SIGTERM)))
	next()
	testkit.Must(t, errors.Join(cmd.Process.Signal(syscall.SIGTERM), input.Close()))
	answer, _ := io.ReadAll(c)
	if err := cmd.Wait(); err != nil || !strings.HasSuffix(string(answer), "answered") {
		t.Errorf("the client got %q, and the program ended with %v", answer, err)
	}
}

func TestServeClosesAListenerThatItDidNotServe(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, serve := range map[string]func(net.Listener) error{
		"ended context": func(l net.Listener) error { return httpserver.Serve(ended, new(http.Server), httpserver.Listener(l)) },
		"no server":     func(l net.Listener) error { return httpserver.Serve(t.Context(), nil, httpserver.Listener(l)) },
		"refused": func(l net.Listener) error {
			return grpcserver.Serve(t.Context(), grpc.NewServer(), grpcserver.Listener(l))
		},
	} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		testkit.Must(t, err)
		if err := serve(l); l.Close() == nil {
			t.Errorf("%s: Serve returned %v, and left the listener open", name, err)
		}
	}
}
