package main

import (
	"fmt"
	"time"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

const (
	slice = 200 * time.Millisecond
	// pairsPerProcess is small because one process can be lucky in its memory layout.
	pairsPerProcess = 4
)

func emptyThroughput(s settings) {
	throughput(s, s.among(http1, http2, gRPC), emptyClient)
}

func emptyClient(c *child, protocol rig.Protocol) testkit.Client { return c.client(protocol, 0) }

func jsonThroughput(s settings) { throughput(s, s.among(http1, gRPC), (*child).jsonClient) }

// otelThroughput gives both servers a stats handler, as a traced service has.
func otelThroughput(s settings) { throughput(s, s.among(gRPC), emptyClient, "-otel") }

// throughput runs the two servers in turn, in the order ABBA.
func throughput(s settings, protocols []rig.Protocol, connect func(*child, rig.Protocol) testkit.Client, flags ...string) {
	for _, protocol := range protocols {
		var ratios, extra, bareCost []float64
		var rates [2][]float64
		var mallocs, served [2]float64
		for len(ratios) < s.pairs {
			children := [2]*child{spawn(bare, flags...), spawn(lastcall, flags...)}
			var callers [2][]testkit.Client
			for i, c := range children {
				callers[i] = clients(protocol, func(int32) testkit.Client { return connect(c, protocol) })
				runFor(callers[i], slice/2)
			}
			for pair := range pairsPerProcess {
				var rate, cost [2]float64
				for _, i := range []int{pair % 2, 1 - pair%2} {
					before := children[i].usage("")
					n, took := runFor(callers[i], slice)
					after := children[i].usage("")
					mallocs[i] += float64(after.Mallocs - before.Mallocs)
					cost[i] = float64(after.CPU-before.CPU) / n
					served[i] += n
					rate[i] = n / took.Seconds()
					rates[i] = append(rates[i], rate[i])
				}
				ratios = append(ratios, rate[1]/rate[0])
				extra, bareCost = append(extra, cost[1]-cost[0]), append(bareCost, cost[0])
			}
			children[0].end()
			children[1].end()
		}
		fmt.Printf("%-8s  lastcall/bare %s in %d pairs; requests/s: bare %.0f, lastcall %.0f; allocations/request: bare %.2f, lastcall %.2f\n",
			protocol, withInterval("%.3f", ratios), len(ratios), median(rates[0]), median(rates[1]), mallocs[0]/served[0], mallocs[1]/served[1])
		fmt.Printf("%-8s  server's ns/request: bare %.0f, lastcall adds %s\n", protocol, median(bareCost), withInterval("%.0f", extra))
	}
}

func runFor(clients []testkit.Client, d time.Duration) (served float64, took time.Duration) {
	began := time.Now()
	load := begin(clients)
	time.Sleep(d)
	check(load.End())
	return float64(load.Served.Load()), time.Since(began)
}

// memory measures connections that have carried one request and are idle.
func memory(settings) {
	const conns, rounds = 4000, 5
	for _, protocol := range []rig.Protocol{http1, gRPC} {
		for _, mode := range []string{bare, lastcall} {
			var bytes, goroutines []float64
			for range rounds {
				c := spawn(mode)
				check(c.client(protocol, 0)())
				before := c.usage("collect")
				for range conns {
					check(c.client(protocol, 0)())
				}
				after := c.usage("collect")
				bytes = append(bytes, float64(after.Bytes-before.Bytes)/conns)
				goroutines = append(goroutines, float64(after.Goroutines-before.Goroutines)/conns)
				c.end()
				time.Sleep(1100 * time.Millisecond) // Until the clients have closed their sockets.
			}
			fmt.Printf("%-8s  %-8s  %.0f bytes and %.2f goroutines for each idle connection\n", protocol, mode, median(bytes), median(goroutines))
		}
	}
}
