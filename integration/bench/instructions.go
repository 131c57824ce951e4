package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lastcall/lastcall/integration/internal/rig"
)

// instructions counts what a server executes for one request, which varies far less than its times do.
// A short run is taken from a long one, so that the start does not count. The kernel's work is left out.
// Whether a read finds its bytes or must wait still depends on timing, so there are several rounds.
func instructions(s settings) {
	const short, long = 1000, 9000
	each := func(mode string, protocol rig.Protocol) float64 {
		return (executed(mode, protocol, long) - executed(mode, protocol, short)) / (long - short)
	}
	for _, protocol := range s.among(http1, http2, gRPC) {
		var theirs, ours, ratios []float64
		for round := range s.rounds {
			theirs = append(theirs, each(bare, protocol))
			ours = append(ours, each(lastcall, protocol))
			ratios = append(ratios, ours[round]/theirs[round])
		}
		fmt.Printf("%-8s  instructions/request: bare %.0f, lastcall %.0f, lastcall/bare %.3f (%.3f to %.3f in %d rounds)\n",
			protocol, median(theirs), median(ours), median(ratios), slices.Min(ratios), slices.Max(ratios), s.rounds)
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
