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

	"github.com/lastcall/lastcall/integration/internal/rig"
)

const (
	http1 = "HTTP/1.1"
	http2 = "HTTP/2"
	gRPC  = "gRPC"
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

func spawn(mode string) *child {
	self, err := os.Executable()
	check(err)
	c := &child{cmd: exec.Command(self, "-serve", mode)}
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
func (c *child) client(protocol string, ms int32) rig.Client {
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
	cc := rig.Connect(c.alive, "passthrough:///"+c.GRPC)
	c.closers = append(c.closers, cc)
	return rig.GRPC(cc, ms)
}

// clients returns 32 clients. Where the protocol allows, eight share a connection.
// Their requests take from zero to slowest milliseconds.
func (c *child) clients(protocol string, slowest int32) []rig.Client {
	all := make([]rig.Client, 32)
	for i := range int32(len(all)) {
		if protocol == http1 || i < 4 {
			all[i] = c.client(protocol, i%(slowest+1))
		} else {
			all[i] = all[i%4]
		}
	}
	return all
}

func begin(clients []rig.Client) *rig.Load {
	return rig.Begin(len(clients), func(i int) rig.Client { return clients[i] })
}
