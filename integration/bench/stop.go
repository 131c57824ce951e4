package main

import (
	"fmt"
	"log"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

// flip times from the signal until a Watch client hears NOT_SERVING.
func flip(settings) {
	for _, mode := range []string{bare, lastcall} {
		var times []time.Duration
		for range 101 {
			c := spawn(mode)
			cc := rig.Connect(c.alive, c.GRPC)
			watch, err := healthpb.NewHealthClient(cc).Watch(c.alive, &healthpb.HealthCheckRequest{})
			check(err)
			_, err = watch.Recv()
			check(err)
			time.Sleep(10 * time.Millisecond)
			sent := c.signal()
			if resp, err := watch.Recv(); resp.GetStatus() != healthpb.HealthCheckResponse_NOT_SERVING {
				log.Fatalf("%s: the watcher heard %v, %v", mode, resp, err)
			}
			times = append(times, time.Since(sent))
			check(cc.Close())
			c.wait()
		}
		fmt.Printf("%-8s  median %v in %d stops\n", mode, median(times), len(times))
	}
}

// exitLag times from the last response until the exit. The requests' lengths vary,
// since Shutdown notices the end only when it next polls.
func exitLag(settings) {
	for _, protocol := range []rig.Protocol{http1, http2, gRPC} {
		for _, mode := range []string{bare, lastcall} {
			var times []time.Duration
			for i := range int32(21) {
				c := spawn(mode)
				answered := make(chan time.Time, 1)
				send := c.client(protocol, 600+25*i)
				go func() { check(send()); answered <- time.Now() }()
				time.Sleep(50 * time.Millisecond)
				c.signal()
				times = append(times, max(c.wait().Sub(<-answered), 0))
				c.hangUp()
			}
			fmt.Printf("%-8s  %-8s  median %v in %d stops\n", protocol, mode, median(times), len(times))
		}
	}
}

// loss counts the requests that were neither answered nor safe to retry.
func loss(s settings) {
	for _, protocol := range []rig.Protocol{http1, http2, gRPC} {
		for _, mode := range []string{bare, lastcall} {
			var served, lost int64
			var example error
			for range s.stops {
				c := spawn(mode)
				load := begin(clients(protocol, func(i int32) testkit.Client { return c.client(protocol, i%4) }))
				load.Await(500)
				c.signal()
				c.wait()
				if err := load.End(); err != nil {
					example = err
				}
				c.hangUp()
				served, lost = served+load.Served.Load(), lost+load.Lost.Load()
			}
			fmt.Printf("%-8s  %-8s  %d lost in %d stops, %d served; last error: %v\n", protocol, mode, lost, s.stops, served, example)
		}
	}
}
