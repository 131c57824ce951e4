package main

import (
	"fmt"
	"os/exec"
	"sync"
	"time"

	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

const farClients = 32

// farLoss counts the requests lost by a server with no privileges, at each round trip.
func farLoss(s settings) {
	trial, err := lab.New(lab.Path{})
	if err != nil {
		fmt.Println("skipped:", err)
		return
	}
	trial.Close()
	program, remove := install()
	defer remove()
	modes := [...]string{bare, lastcall}
	for _, rtt := range s.roundTrips {
		// The stops mostly sleep, so those of one round trip run side by side.
		tallies := make([][len(modes)]testkit.Tally, len(habits))
		var running sync.WaitGroup
		for i, h := range habits {
			for j, mode := range modes {
				running.Go(func() {
					for range s.farStops {
						farStop(program, mode, h, rtt, &tallies[i][j])
					}
				})
			}
		}
		running.Wait()
		for i, h := range habits {
			for j, mode := range modes {
				fmt.Printf("%5v  %-25v  %-8s  %3d lost in %d stops with %d clients each, %d served\n",
					rtt, h, mode, tallies[i][j].Lost.Load(), s.farStops, farClients, tallies[i][j].Served.Load())
			}
		}
	}
}

func farStop(program, mode string, h habit, rtt time.Duration, total *testkit.Tally) {
	network, err := lab.New(lab.Path{RoundTrip: rtt})
	check(err)
	defer network.Close()
	var c *child
	check(network.Server.Do(func() error {
		addr := lab.ServerIPv4 + ":0"
		c = start(lab.Unprivileged(exec.Command(program, "-serve", mode, "-http", addr, "-grpc", addr)))
		return nil
	}))
	pause := time.Second
	if h.fresh {
		pause = 100 * time.Millisecond
	}
	load, err := rig.Crowd{
		Endpoint: c.endpoint(h.protocol, network.Client.Dial),
		Clients:  farClients, Fresh: h.fresh, Pause: pause, Spread: pause + rtt,
	}.Begin()
	check(err)
	c.signal()
	c.wait()
	_ = load.End() // Only the count is wanted.
	total.Served.Add(load.Served.Load())
	total.Lost.Add(load.Lost.Load())
}
