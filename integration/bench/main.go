// Bench measures the library beside bare net/http and grpc-go, with the same
// handlers, in child processes on loopback. docs/performance.md has the method.
//
//	go run ./integration/bench [-run REGEXP] [-pairs N] [-stops N]
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"regexp"
	"slices"
)

type settings struct{ pairs, stops int }

func main() {
	var s settings
	only := flag.String("run", "", "run only the measures whose names match this regular expression")
	flag.IntVar(&s.pairs, "pairs", 200, "pairs of runs for throughput")
	flag.IntVar(&s.stops, "stops", 200, "stops under load for each protocol")
	mode := flag.String("serve", "", `be the server under test: "bare" or "lastcall"`)
	flag.Parse()
	if *mode != "" {
		serve(*mode)
		return
	}
	match, err := regexp.Compile(*only)
	if err != nil || s.pairs < 1 || s.stops < 1 {
		log.Fatal("want a regular expression for -run, and numbers above zero for -pairs and -stops")
	}
	for _, m := range []struct {
		name string
		run  func(settings)
	}{{"throughput", throughput}, {"memory", memory}, {"flip", flip}, {"exit", exitLag}, {"loss", loss}, {"connections", manyConnections}, {"parts", manyParts}} {
		if match.MatchString(m.name) {
			fmt.Printf("== %s\n", m.name)
			m.run(s)
		}
	}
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
func withInterval(values []float64) string {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	reach := int(math.Ceil(0.98 * math.Sqrt(float64(n))))
	return fmt.Sprintf("%.3f (%.3f to %.3f)", median(sorted), sorted[max(n/2-reach, 0)], sorted[min(n/2+reach, n-1)])
}
