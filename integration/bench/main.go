// Bench measures the library beside bare net/http and grpc-go, with the same
// handlers, in child processes. docs/performance.md has the method.
//
//	go run ./integration/bench [-run REGEXP] [flags]
//
// It runs on Linux. The measure named far makes a private network, which needs root.
// The others use loopback. The measure named instructions needs valgrind, and the one named wrk needs wrk.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lastcall/lastcall/integration/internal/rig"
)

type settings struct {
	pairs, wrkPairs, stops, farStops, rounds, upgrades int
	sizes                                              []int
	protocols                                          []rig.Protocol
	roundTrips                                         []time.Duration
}

var measures = []struct {
	name string
	run  func(settings)
}{
	{"instructions", instructions},
	{"wrk", wrkThroughput},
	{"throughput-empty", emptyThroughput},
	{"throughput-json", jsonThroughput},
	{"throughput-otel", otelThroughput},
	{"memory", memory},
	{"flip", flip},
	{"exit", exitLag},
	{"loss", loss},
	{"far", farLoss},
	{"connections", manyConnections},
	{"streams", manyStreams},
	{"hold", holdCost},
	{"parts", manyParts},
	{"upgrades", upgrades},
}

func main() {
	var s settings
	only := flag.String("run", "", "run only the measures whose names match this regular expression")
	flag.IntVar(&s.pairs, "pairs", 200, "pairs of runs for throughput")
	flag.IntVar(&s.wrkPairs, "wrk-pairs", 40, "pairs of runs for wrk")
	flag.IntVar(&s.stops, "stops", 200, "stops under load for each protocol, for loss")
	flag.IntVar(&s.farStops, "far-stops", 5, "stops for each round trip and kind of client, for far")
	listVar(&s.roundTrips, "round-trips", "0s,20ms,100ms,300ms,600ms", "round trips for far", time.ParseDuration)
	listVar(&s.sizes, "sizes", "1000,10000", "numbers of connections, streams and parts", parseSize)
	listVar(&s.protocols, "protocols", "HTTP/1.1,HTTP/2,gRPC", "protocols for instructions, throughput, connections and streams", parseProtocol)
	flag.IntVar(&s.rounds, "rounds", 3, "rounds for instructions, and stops at each size for connections and streams")
	flag.IntVar(&s.upgrades, "upgrades", 1000, "upgrades under load")

	var at addresses
	mode := flag.String("serve", "", `be the server under test: "bare", "lastcall" or, with -pid-file, "tableflip"`)
	flag.StringVar(&at.HTTP, "http", anyPort, "with -serve, the address for HTTP")
	flag.StringVar(&at.GRPC, "grpc", anyPort, "with -serve, the address for gRPC")
	pidFile := flag.String("pid-file", "", "with -serve, upgrade at SIGUSR2 and keep this pid file")
	otel := flag.Bool("otel", false, "with -serve, put otelgrpc's stats handler on the gRPC server")
	flag.Parse()
	switch {
	case *pidFile != "":
		serveUpgradable(*mode, at, *pidFile)
	case *mode != "":
		serve(*mode, at, rpcOptions(*otel))
	default:
		measure(*only, s)
	}
}

func measure(only string, s settings) {
	match, err := regexp.Compile(only)
	if err != nil || min(s.pairs, s.wrkPairs, s.stops, s.farStops, s.rounds, s.upgrades) < 1 || slices.Min(s.roundTrips) < 0 {
		log.Fatal("want a regular expression for -run, counts above zero, and no negative round trip")
	}
	for _, m := range measures {
		if match.MatchString(m.name) {
			fmt.Printf("== %s\n", m.name)
			m.run(s)
		}
	}
}

// listVar defines a flag whose values are separated by commas.
func listVar[T any](list *[]T, name, preset, usage string, parse func(string) (T, error)) {
	set := func(text string) error {
		*list = nil
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(item)
			if err != nil {
				return err
			}
			*list = append(*list, value)
		}
		return nil
	}
	check(set(preset))
	flag.Func(name, fmt.Sprintf("%s (default %s)", usage, preset), set)
}

func parseSize(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err == nil && n < 1 {
		err = errors.New("want a number above zero")
	}
	return n, err
}

func parseProtocol(text string) (rig.Protocol, error) {
	for _, p := range []rig.Protocol{http1, http2, gRPC} {
		if strings.EqualFold(strings.TrimSpace(text), string(p)) {
			return p, nil
		}
	}
	return "", errors.New("want HTTP/1.1, HTTP/2 or gRPC")
}

// among returns those of the given protocols that were asked for.
func (s settings) among(protocols ...rig.Protocol) []rig.Protocol {
	return slices.DeleteFunc(protocols, func(p rig.Protocol) bool { return !slices.Contains(s.protocols, p) })
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func median[T ~int64 | ~float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// withInterval gives the median and its 95% confidence interval, by ranks, which
// assumes nothing about the shape of the noise.
func withInterval(verb string, values []float64) string {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	reach := int(math.Ceil(0.98 * math.Sqrt(float64(n))))
	return fmt.Sprintf(verb+" ("+verb+" to "+verb+")", median(sorted), sorted[max(n/2-reach, 0)], sorted[min(n/2+reach, n-1)])
}
