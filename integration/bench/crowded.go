package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

// manyConnections stops servers whose connections have carried one request and are idle.
func manyConnections(s settings) {
	crowdedStops(s, "connections", func(c *child, protocol rig.Protocol, n int) {
		for range n {
			check(c.client(protocol, 0)())
		}
	})
}

// manyStreams stops servers whose streams end at the drain.
func manyStreams(s settings) {
	crowdedStops(s, "streams", func(c *child, protocol rig.Protocol, n int) {
		if protocol == gRPC {
			c.openGRPCStreams(n)
			return
		}
		for range n {
			c.openHTTPStream()
		}
	})
}

// crowdedStops gives the time from the signal until the exit, and how far resident
// memory rose in that time.
func crowdedStops(s settings, what string, fill func(c *child, protocol rig.Protocol, n int)) {
	for _, protocol := range s.among(http1, gRPC) {
		for _, n := range s.sizes {
			for _, mode := range []string{bare, lastcall} {
				var times []time.Duration
				var busy []time.Duration
				var extra []float64
				for range s.rounds {
					c := spawn(mode)
					fill(c, protocol, n)
					time.Sleep(500 * time.Millisecond)
					before := c.usage("collect").CPU
					rise := watchMemory(c.cmd.Process.Pid)
					sent := c.signal()
					times = append(times, c.wait().Sub(sent))
					busy = append(busy, c.cmd.ProcessState.UserTime()+c.cmd.ProcessState.SystemTime()-before)
					extra = append(extra, float64(<-rise)/1024)
					c.hangUp()
					time.Sleep(1500 * time.Millisecond) // Until the clients have closed their sockets.
				}
				fmt.Printf("%-8s  %-8s  %5d %s: %v, of which the server computes for %v, %.1f MiB more at the peak\n",
					protocol, mode, n, what, median(times).Round(100*time.Microsecond), median(busy).Round(time.Millisecond), median(extra))
			}
		}
	}
}

// holdCost measures the processor time of a server that holds idle connections after an upgrade.
func holdCost(settings) {
	const conns = 15_000
	c := spawn(lastcall)
	for range conns {
		check(c.client(http1, 0)())
	}
	c.usage("collect")
	c.usage("hand over")
	time.Sleep(time.Second) // The drain looks at each connection once.
	before, began := c.usage(""), time.Now()
	time.Sleep(5 * time.Second)
	busy := c.usage("").CPU - before.CPU
	fmt.Printf("holding %d idle connections takes %.2f%% of a core\n", conns, 100*busy.Seconds()/time.Since(began).Seconds())
	c.end()
}

// openHTTPStream leaves its connection open after the stream, as a client with a pool does.
func (c *child) openHTTPStream() {
	conn, err := testkit.Dial(c.alive, c.HTTP)
	check(err)
	c.closers = append(c.closers, conn)
	_, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: test\r\n\r\n", streamPath)
	check(err)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(err)
	go func() { _, _ = io.Copy(io.Discard, resp.Body) }()
}

func (c *child) openGRPCStreams(n int) {
	const perConnection = 100
	var client testpb.TestServiceClient
	for i := range n {
		if i%perConnection == 0 {
			client = testpb.NewTestServiceClient(c.connect())
		}
		stream, err := client.StreamingOutputCall(c.alive, &testpb.StreamingOutputCallRequest{})
		check(err)
		_, err = stream.Recv()
		check(err)
		go func() { _, _ = stream.Recv() }()
	}
}

// watchMemory sends, at the exit of a process, how many KiB its resident memory rose
// above the present. The exit's rusage would not do, as its peak includes the parent's.
func watchMemory(pid int) <-chan int64 {
	check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)) // It resets the peak.
	before := peakMemory(pid)
	rise := make(chan int64, 1)
	go func() {
		peak := before
		for now := before; now > 0; now = peakMemory(pid) {
			peak = max(peak, now)
			time.Sleep(2 * time.Millisecond)
		}
		rise <- peak - before
	}()
	return rise
}

// peakMemory returns zero once the process has exited.
func peakMemory(pid int) (kib int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kib)
	return kib
}
