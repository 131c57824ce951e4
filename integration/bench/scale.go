package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// manyParts starts and stops graphs of pools and workers in this process.
func manyParts(s settings) {
	for _, shape := range []struct {
		name  string
		chain func(n int) int // how long each chain is
		opens time.Duration
	}{
		{"unrelated", func(int) int { return 1 }, 0},
		{"one chain", func(n int) int { return n }, 0},
		{"chains of 5 that take 100ms each", func(int) int { return 5 }, 100 * time.Millisecond},
	} {
		for _, n := range s.sizes {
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
