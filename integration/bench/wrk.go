package main

import (
	"fmt"
	"os/exec"
	"strings"
)

// wrkThroughput is emptyThroughput for HTTP/1.1 with a client that takes little of the machine, so that the
// server's cost shows in full.
func wrkThroughput(s settings) {
	var ratios, bareRates []float64
	for len(ratios) < s.wrkPairs {
		children := [2]*child{spawn(bare), spawn(lastcall)}
		for pair := range pairsPerProcess {
			var rate [2]float64
			for _, i := range []int{pair % 2, 1 - pair%2} {
				rate[i] = wrk(children[i].HTTP)
			}
			ratios, bareRates = append(ratios, rate[1]/rate[0]), append(bareRates, rate[0])
		}
		children[0].end()
		children[1].end()
	}
	fmt.Printf("lastcall/bare %s in %d pairs; requests/s: bare %.0f\n", withInterval("%.3f", ratios), len(ratios), median(bareRates))
}

// wrk returns the requests that a server answers in a second.
func wrk(addr string) (rate float64) {
	out, err := exec.Command("wrk", "--threads=1", "--connections=32", "--duration=1s", "http://"+addr+"/").Output()
	check(err)
	_, result, _ := strings.Cut(string(out), "Requests/sec:")
	_, err = fmt.Sscan(result, &rate)
	check(err)
	return rate
}
