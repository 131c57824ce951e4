package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/lastcall/lastcall/integration/internal/rig"
)

// instructions counts what a server executes for one request, which is steady on a machine whose times
// are not. A short run is taken from a long one, so that the start does not count. The kernel's work is
// left out.
func instructions(s settings) {
	const short, long = 1000, 9000
	for _, protocol := range s.among(http1, http2, gRPC) {
		var each [2]float64
		for i, mode := range []string{bare, lastcall} {
			each[i] = (executed(mode, protocol, long) - executed(mode, protocol, short)) / (long - short)
		}
		fmt.Printf("%-8s  instructions/request: bare %.0f, lastcall %.0f, lastcall/bare %.3f\n", protocol, each[0], each[1], each[1]/each[0])
	}
}

// executed returns the instructions of a server that answers so many requests under valgrind.
func executed(mode string, protocol rig.Protocol, requests int) (total float64) {
	self, err := os.Executable()
	check(err)
	counts := filepath.Join(os.TempDir(), fmt.Sprint("bench-counts-", os.Getpid()))
	defer func() { _ = os.Remove(counts) }()
	cmd := exec.Command("valgrind", "--quiet", "--log-file="+os.DevNull, "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file="+counts, self, "-serve", mode)
	// An idle processor spins, and preemption sends signals. Both vary from run to run.
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1")
	c := start(cmd)
	call := c.client(protocol, 0)
	for range requests {
		check(call())
	}
	_, err = fmt.Fprintln(c.in, "exit")
	check(err)
	c.wait()
	c.hangUp()

	text, err := os.ReadFile(counts)
	check(err)
	_, summary, _ := strings.Cut(string(text), "\nsummary:")
	_, err = fmt.Sscan(summary, &total)
	check(err)
	return total
}
