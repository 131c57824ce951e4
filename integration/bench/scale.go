package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// manyConnections times from the signal until the exit, with idle connections open.
func manyConnections(settings) {
	for _, protocol := range []string{http1, gRPC} {
		for _, n := range []int{1000, 10_000} {
			for _, mode := range []string{bare, lastcall} {
				var times []time.Duration
				for range 3 {
					c := spawn(mode)
					for range n {
						check(c.client(protocol, 0)())
					}
					time.Sleep(500 * time.Millisecond)
					sent := c.signal()
					times = append(times, c.wait().Sub(sent))
					c.hangUp()
					time.Sleep(1500 * time.Millisecond) // Until the clients have closed their sockets.
				}
				fmt.Printf("%-8s  %-8s  %5d connections: %v\n", protocol, mode, n, median(times))
			}
		}
	}
}

// manyParts starts and stops graphs of pools and workers in this process.
func manyParts(settings) {
	for _, shape := range []struct {
		name  string
		chain func(n int) int // how long each chain is
		opens time.Duration
	}{
		{"unrelated", func(int) int { return 1 }, 0},
		{"one chain", func(n int) int { return n }, 0},
		{"chains of 5 that take 100ms each", func(int) int { return 5 }, 100 * time.Millisecond},
	} {
		for _, n := range []int{1000, 10_000} {
			var starts, stops []time.Duration
			for range 5 {
				app := graph(n, shape.chain(n), shape.opens)
				began := time.Now()
				check(app.Start(context.Background()))
				started := time.Now()
				check(app.Shutdown().Err())
				starts, stops = append(starts, started.Sub(began)), append(stops, time.Since(started))
			}
			fmt.Printf("%5d parts, %s: start %v, stop %v\n", n, shape.name, median(starts), median(stops))
		}
	}
}

// graph returns n parts in chains. If opening takes no time, every other is a worker.
func graph(n, chain int, opens time.Duration) *lifecycle.App {
	app := lifecycle.New(lifecycle.Logger(slog.New(slog.DiscardHandler)))
	var previous lifecycle.Part
	for i := range n {
		var after lifecycle.PartOption
		if i%chain > 0 {
			after = lifecycle.After(previous)
		}
		if opens == 0 && i%2 == 1 {
			previous = app.Worker(fmt.Sprint(i), func(ctx context.Context) error { <-ctx.Done(); return nil }, after)
			continue
		}
		previous = lifecycle.Open(app, fmt.Sprint(i), func(context.Context) (int, error) { time.Sleep(opens); return i, nil },
			func(context.Context, int) error { return nil }, after)
	}
	return app
}
