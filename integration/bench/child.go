package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

const (
	http1 = rig.ProtocolHTTP1
	http2 = rig.ProtocolHTTP2
	gRPC  = rig.ProtocolGRPC
)

// A child is a server under test.
type child struct {
	addresses
	cmd     *exec.Cmd
	in      io.Writer
	out     *json.Decoder
	alive   context.Context
	exited  context.CancelFunc
	closers []io.Closer
}

func spawn(mode string, flags ...string) *child {
	self, err := os.Executable()
	check(err)
	return start(exec.Command(self, append([]string{"-serve", mode}, flags...)...))
}

func start(cmd *exec.Cmd) *child {
	var err error
	c := &child{cmd: cmd}
	c.alive, c.exited = context.WithCancel(context.Background())
	c.cmd.Stderr = os.Stderr
	c.in, err = c.cmd.StdinPipe()
	check(err)
	out, err := c.cmd.StdoutPipe()
	check(err)
	c.out = json.NewDecoder(out)
	check(c.cmd.Start())
	check(c.out.Decode(&c.addresses))
	return c
}

func (c *child) usage(command string) (u usage) {
	_, err := fmt.Fprintln(c.in, command)
	check(err)
	check(c.out.Decode(&u))
	return u
}

func (c *child) signal() time.Time {
	sent := time.Now()
	check(c.cmd.Process.Signal(syscall.SIGTERM))
	return sent
}

// wait returns the time of the exit.
func (c *child) wait() time.Time {
	check(c.cmd.Wait())
	defer c.exited()
	return time.Now()
}

func (c *child) hangUp() {
	for _, closer := range c.closers {
		_ = closer.Close()
	}
}

func (c *child) end() {
	c.signal()
	c.hangUp()
	c.wait()
}

// client returns a client with a connection of its own, whose requests take ms.
func (c *child) client(protocol rig.Protocol, ms int32) testkit.Client {
	target := "/"
	if ms > 0 {
		target = fmt.Sprintf("/%dms", ms)
	}
	switch protocol {
	case http1:
		return rig.HTTP1(c.alive, c.HTTP, rig.Target(target))
	case http2:
		return rig.HTTP2(c.alive, c.HTTP, target)
	}
	return rig.GRPC(c.connect(), ms)
}

// jsonClient is like client, for the handlers that decode and encode an order.
func (c *child) jsonClient(protocol rig.Protocol) testkit.Client {
	body := sampleOrder()
	if protocol == http1 {
		text := string(body)
		return rig.HTTP1(c.alive, c.HTTP, func() (string, string) { return orderPath, text })
	}
	client, request := testpb.NewTestServiceClient(c.connect()), &testpb.SimpleRequest{Payload: &testpb.Payload{Body: body}}
	return func() error {
		_, err := client.UnaryCall(c.alive, request)
		return err
	}
}

func (c *child) connect() *grpc.ClientConn {
	cc := rig.Connect(c.alive, "passthrough:///"+c.GRPC)
	c.closers = append(c.closers, cc)
	return cc
}

// clients returns 32 clients. Where the protocol allows, eight share a connection.
func clients(protocol rig.Protocol, connect func(i int32) testkit.Client) []testkit.Client {
	all := make([]testkit.Client, 32)
	for i := range int32(len(all)) {
		if protocol == http1 || i < 4 {
			all[i] = connect(i)
		} else {
			all[i] = all[i%4]
		}
	}
	return all
}

// endpoint asks for requests that take a millisecond.
func (at addresses) endpoint(protocol rig.Protocol, dial rig.Dialer) rig.Endpoint {
	e := rig.Endpoint{Protocol: protocol, Addr: at.HTTP, Dial: dial, Target: "/1ms", Request: &testpb.SimpleRequest{ResponseSize: 1}}
	if protocol == gRPC {
		e.Addr = at.GRPC
	}
	return e
}

// A habit is a kind of client.
type habit struct {
	protocol rig.Protocol
	// fresh makes a new connection for every request.
	fresh bool
}

var habits = []habit{{http1, false}, {http1, true}, {http2, false}, {gRPC, false}}

func (h habit) String() string {
	if h.fresh {
		return string(h.protocol) + ", new connections"
	}
	return string(h.protocol)
}

func begin(clients []testkit.Client) *testkit.Load {
	return testkit.Begin(len(clients), func(i int) testkit.Client { return clients[i] })
}
