package integration

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/lastcall/lastcall/integration/internal/lab"
	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

var farRoundTrips = []time.Duration{0, 20 * time.Millisecond, 300 * time.Millisecond, 600 * time.Millisecond}

// crowd returns clients that keep their connections and pause for up to the given time.
func (s *site) crowd(d door, pause time.Duration) rig.Crowd {
	return rig.Crowd{Endpoint: s.endpoint(d, 5), Clients: 24, Pause: pause, Spread: pause + s.path.RoundTrip}
}

// newcomers returns clients that connect for each request, so often that a stop finds
// some in each step of their handshakes.
func (s *site) newcomers(d door) rig.Crowd {
	c := s.crowd(d, 100*time.Millisecond)
	c.Fresh = true
	return c
}

// behindProxy moves the clients behind a proxy on the server's own host.
func (s *site) behindProxy(c rig.Crowd, roundTrip time.Duration) rig.Crowd {
	c.Dial = lab.Proxy{Host: s.Server, RoundTrip: roundTrip}.Dial
	c.Spread += roundTrip
	return c
}

func (s *site) gather(c rig.Crowd) *testkit.Load {
	s.t.Helper()
	load, err := c.Begin()
	testkit.Must(s.t, err)
	s.t.Cleanup(func() { _ = load.End() })
	return load
}

// stopUnder stops the service under a load, and wants a clean stop that loses nothing.
func (s *site) stopUnder(load *testkit.Load) {
	s.t.Helper()
	s.stop(0)
	_ = load.End() // The tally keeps the error.
	s.wantNoLoss(&load.Tally)
}

func TestFarClientsOnKeptConnections(t *testing.T) {
	cases := sideBySide{t: t}
	cases.atMost(8)
	defer cases.wait()
	for _, rtt := range farRoundTrips {
		cases.each(allDoors, fmt.Sprint("pausing/", rtt), func(t *testing.T, d door) {
			s := openSite(t, lab.Path{RoundTrip: rtt})
			s.stopUnder(s.gather(s.crowd(d, time.Second)))
		})
	}
	cases.each(allDoors, "behind a proxy", func(t *testing.T, d door) {
		s := openSite(t, lab.Path{})
		s.stopUnder(s.gather(s.behindProxy(s.crowd(d, time.Second), 600*time.Millisecond)))
	})
	// A close at a fixed age would hit every client whose period is just longer.
	for _, period := range []time.Duration{200 * time.Millisecond, 450 * time.Millisecond, time.Second} {
		cases.each(http1Doors, fmt.Sprint("polling/", period), func(t *testing.T, d door) {
			s := openSite(t, lab.Path{RoundTrip: 100 * time.Millisecond})
			pollers := s.crowd(d, period)
			pollers.Steady = true
			s.stopUnder(s.gather(pollers))
		})
	}
}

func TestFarClientsOnNewConnections(t *testing.T) {
	cases := sideBySide{t: t}
	cases.atMost(4)
	defer cases.wait()
	for _, rtt := range farRoundTrips {
		cases.each(allDoors, rtt.String(), func(t *testing.T, d door) {
			s := openSite(t, lab.Path{RoundTrip: rtt})
			s.stopUnder(s.gather(s.newcomers(d)))
		})
	}
	cases.each(allDoors, "behind a proxy", func(t *testing.T, d door) {
		s := openSite(t, lab.Path{})
		s.stopUnder(s.gather(s.behindProxy(s.newcomers(d), 600*time.Millisecond)))
	})
	cases.each(allDoors, "IPv6", func(t *testing.T, d door) {
		s := openSite(t, lab.Path{RoundTrip: 100 * time.Millisecond})
		c := s.newcomers(d)
		c.Addr = net.JoinHostPort(lab.ServerIPv6, d.port)
		s.stopUnder(s.gather(c))
	})
}

func TestFarClientsInTrouble(t *testing.T) {
	t.Parallel()
	cases := sideBySide{t: t}
	defer cases.wait()
	for _, length := range []time.Duration{600 * time.Millisecond, 2 * time.Second} {
		cases.each(multiplexedDoors, fmt.Sprint("stalling/", length), func(t *testing.T, d door) {
			s := openLocalSite(t)
			var stall rig.Stall
			c := s.crowd(d, 100*time.Millisecond)
			c.Dial = stall.Wrap(c.Dial)
			load := s.gather(c)
			stall.For(length)
			s.stopUnder(load)
		})
	}
	cases.each(multiplexedDoors, "losing packets", func(t *testing.T, d door) {
		s := openSite(t, lab.Path{RoundTrip: 60 * time.Millisecond, Loss: 0.05})
		s.stopUnder(s.gather(s.crowd(d, 300*time.Millisecond)))
	})
}

// With so many, a client's answer to the GOAWAY waits behind those of the others.
func TestFarThousandsOfGRPCConnections(t *testing.T) {
	s := openLocalSite(t)
	c := s.crowd(doorGRPC, 3*time.Second)
	c.Clients, c.InFlight = 3000, 200
	s.stopUnder(s.gather(c))
}

// The server has seen no pause of this client's, so only the round trip says how long to hold.
func TestFarRequestSentAtTheSignal(t *testing.T) {
	t.Parallel()
	s := openSite(t, lab.Path{RoundTrip: 600 * time.Millisecond})
	session := s.endpoint(doorHTTP1, 0).Open()
	defer session.Close()
	testkit.Must(t, session.Send())
	time.Sleep(time.Second)
	result := make(chan error, 1)
	time.AfterFunc(100*time.Millisecond, func() { result <- session.Send() })
	s.stop(0)
	testkit.Must(t, <-result)
}
