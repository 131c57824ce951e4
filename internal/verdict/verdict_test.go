package verdict

import (
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/kernel"
)

const (
	ms        = time.Millisecond
	began     = time.Hour // of the drain, which has 10 s
	roundTrip = 100 * ms
)

// A scene is a connection that has been idle since long before the drain, and has carried a request.
type scene struct {
	Conn
	k kernel.View
	m Moment
}

type change func(*scene)

func newScene(changes []change) *scene {
	s := &scene{
		Conn{Account: Account{Described: true, Served: true, Baseline: 50}, Received: 50, Reading: true},
		kernel.View{TCP: true, Known: true, RoundTrip: roundTrip, Received: 50, Acknowledged: 70},
		Moment{Draining: true, Began: began, Deadline: began + 10*time.Second, Hold: ShortestHold},
	}
	for _, change := range changes {
		change(s)
	}
	return s
}

func is(changes ...change) []change { return changes }

func silent(s *scene) {
	s.Served, s.Baseline, s.Received, s.k.Received, s.k.Acknowledged = false, 0, 0, 0, 0
}
func undescribed(s *scene) { s.Described = false }
func notReading(s *scene)  { s.Reading = false }
func handling(s *scene)    { s.State, s.Handling = Active, true }
func kept(s *scene)        { s.Kept = true }
func detached(s *scene)    { s.Detached, s.Reading, s.Received = true, false, 0 }
func framed(s *scene)      { s.Framed = true }
func wrapped(s *scene)     { s.Wrapped = true }
func responding(s *scene)  { s.Responding = true }
func unhurried(s *scene)   { s.m.Unhurried = true }
func dead(s *scene)        { s.k.Dead = true }
func hungUp(s *scene)      { s.k.PeerClosed = true }
func unread(s *scene)      { s.k.Unread = 1 }
func blind(s *scene)       { s.k = kernel.View{TCP: true} }
func closed(s *scene)      { s.Stage, s.Since = Closed, began }
func retired(s *scene)     { s.Stage, s.Since, s.WasRetired = Retired, began, true }

func state(v State) change         { return func(s *scene) { s.State = v } }
func since(d time.Duration) change { return func(s *scene) { s.Since = began + d } }
func fixed(d time.Duration) change { return func(s *scene) { s.m.Hold, s.m.Fixed = d, true } }
func unacknowledged(n int) change  { return func(s *scene) { s.k.Unacknowledged = n } }
func unsent(n int) change          { return func(s *scene) { s.k.Unacknowledged, s.k.Unsent = n, n } }
func arrived(n uint64) change      { return func(s *scene) { s.k.Received += n } }
func read(n uint64) change         { return func(s *scene) { s.Received += n; s.k.Received += n } }

// outcome sweeps each millisecond, and returns the first action that is more than waiting.
func (s *scene) outcome(t *testing.T, meanwhile change) (Action, time.Duration) {
	var restUntil time.Duration
	for s.m.Now = max(began, s.Since); s.m.Now < s.m.Deadline; s.m.Now += ms {
		if meanwhile != nil {
			meanwhile(s)
		}
		var k kernel.View
		if NeedsKernel(s.Conn) {
			k, s.Progress = s.k, Advance(s.Conn, s.k, s.m)
		}
		switch v := Judge(s.Conn, k, s.m); {
		case v.Action == Rest:
			restUntil = v.Until
		case v.Action == Watch || v.Action == WatchNew:
		case s.m.Now < restUntil:
			t.Errorf("it was to rest until %v", restUntil-began)
			fallthrough
		default:
			return v.Action, s.m.Now - began
		}
	}
	return Watch, 0
}

// The rows follow the table in docs/guarantees.md. Watch means that the drain waits until its deadline.
func TestWhenAConnectionIsClosed(t *testing.T) {
	trickle := func(s *scene) { s.k.Received++ }
	for _, row := range []struct {
		connection string
		is         []change
		meanwhile  change
		want       Action
		after      time.Duration
	}{
		{"has sent nothing", is(silent), nil, Retire, 350*ms + 2*roundTrip},
		{"has sent nothing, where TLS is expected", is(silent, state(Handshake)), nil, Drop, 351*ms + 2*roundTrip},
		{"has sent nothing, as far as a blind kernel knows", is(silent, state(Handshake), detached, blind), nil, Drop, 2001 * ms},
		{"has sent nothing, with the largest hold", is(silent, state(Handshake), fixed(Never)), nil, Drop, 7501 * ms},
		{"stalled in a handshake", is(state(Handshake)), nil, Drop, 2001*ms + 4*roundTrip},
		{"trickling a handshake", is(state(Handshake)), trickle, Drop, 7501 * ms},
		{"in a handshake that the server is slow to read", is(state(Handshake), unread), nil, Drop, 7501 * ms},
		{"in a handshake that the server is slow to answer", is(state(Handshake), notReading), nil, Drop, 7501 * ms},
		{"stalled in a handshake, after the server took 3 s", is(state(Handshake)), func(s *scene) {
			s.Reading = s.m.Now > began+3*time.Second
		}, Drop, 5001*ms + 4*roundTrip},

		{"gRPC or HTTP/2", is(kept), nil, Watch, 0},
		{"gRPC, with only its goodbye unacknowledged", is(kept, detached, unacknowledged(60)), nil, Watch, 0},
		{"gRPC, with a reply unacknowledged", is(kept, detached, responding, unacknowledged(60)), nil, Hold, 0},
		{"sent away, and not hanging up", is(kept, closed), nil, Close, 5 * time.Second},
		{"sent away, and hanging up", is(kept, closed, hungUp), nil, Close, 0},
		{"hijacked and closed", is(kept, closed, state(Active)), nil, Close, 0},

		{"in use", is(handling), nil, Watch, 0},
		{"with a request in the kernel", is(unread), nil, Watch, 0},
		{"with half a request read", is(read(1)), nil, Watch, 0},
		{"with half a pipelined request", is(state(Arriving)), nil, Watch, 0},
		{"detached, with half a request read", is(detached, arrived(1)), nil, Watch, 0},
		{"detached, with half a request inside TLS", is(detached, framed, arrived(41)), nil, Watch, 0},
		{"detached, and nothing is known", is(detached, blind, undescribed), nil, Watch, 0},
		{"whose response is still being written", is(notReading), nil, Watch, 0},

		{"idle", nil, nil, Retire, 250*ms + 2*roundTrip},
		{"idle since a response in the drain", is(since(time.Second)), nil, Retire, 1250*ms + 2*roundTrip},
		{"idle, detached, after a TLS key update", is(detached, framed, arrived(27)), nil, Retire, 250*ms + 2*roundTrip},
		{"idle, with a fixed hold", is(fixed(30 * ms)), nil, Retire, 30 * ms},
		{"idle, with the largest hold", is(fixed(Never)), nil, Retire, 9 * time.Second},
		{"idle, while a successor serves", is(unhurried), nil, Retire, 9 * time.Second},
		{"idle, and still receiving for a second", is(unacknowledged(500)), func(s *scene) {
			if s.m.Now > began+time.Second {
				s.k.Unacknowledged = 0
			}
		}, Retire, 1250*ms + 2*roundTrip},
		{"idle, with a response that its dead peer will never get", is(unacknowledged(500), dead), nil, Retire, 250*ms + 2*roundTrip},

		{"with a stalled body that nobody reads", is(state(Active)), nil, Interrupt, 2001*ms + 4*roundTrip},
		{"with a body that stalls late", is(state(Active), since(8*time.Second)), nil, Interrupt, 8251 * ms},
		{"with a trickling body that nobody reads", is(state(Active)), trickle, Watch, 0},
		{"with a response that waits for the client's window", is(state(Active), unsent(500)), nil, Watch, 0},

		{"closed, with bytes unacknowledged", is(closed, unacknowledged(500)), nil, Watch, 0},
		{"closed, with only its FIN unacknowledged", is(closed, unacknowledged(1)), nil, Close, 0},
		{"closed, with a dead peer", is(closed, unacknowledged(500), dead), nil, Close, 0},
		{"closed, with only TLS's goodbye unacknowledged", is(closed, framed, unacknowledged(25)), nil, Close, 1001*ms + 4*roundTrip},
		{"retired, and acknowledged", is(retired), nil, Close, 0},
		{"retired, with a client that has vanished", is(retired, unacknowledged(1)), nil, Close, 1001*ms + 4*roundTrip},
		{"closed, on a Unix socket", is(closed, func(s *scene) { s.k = kernel.View{} }), nil, Close, 0},
		{"closed, on a blind kernel", is(closed, blind), nil, Watch, 0},
		{"closed, on a blind kernel, and hanging up", is(closed, blind, hungUp), nil, Close, 0},
		{"retired, on a blind kernel", is(retired, blind), nil, Close, 1001 * ms},
		{"idle, before the drain", is(func(s *scene) { s.m.Draining = false }), nil, Watch, 0},
	} {
		t.Run(row.connection, func(t *testing.T) {
			if got, after := newScene(row.is).outcome(t, row.meanwhile); got != row.want || after != row.after {
				t.Errorf("got action %d after %v, want %d after %v", got, after, row.want, row.after)
			}
		})
	}
}

func TestWhatHoldsGracefulStopBack(t *testing.T) {
	for _, row := range []struct {
		connection string
		is         []change
		want       bool
	}{
		{"in a handshake", is(state(Handshake)), true},
		{"new, and not yet picked up", is(silent, undescribed, notReading, since(0)), true},
		{"never picked up", is(silent, undescribed, notReading, since(-time.Second)), false},
		{"new, and being read", is(silent, undescribed, since(0)), false},
		{"established", is(kept), false},
	} {
		s := newScene(row.is)
		s.m.Now = began
		if (Judge(s.Conn, s.k, s.m).Action == WatchNew) != row.want {
			t.Errorf("%s: want %v", row.connection, row.want)
		}
	}
}

func TestWaitingConnectionsRest(t *testing.T) {
	for _, changes := range [][]change{nil, is(unhurried), is(handling)} {
		s := newScene(changes)
		s.m.Now = began
		if Judge(s.Conn, s.k, s.m).Action != Rest {
			t.Errorf("%+v is watched", s)
		}
	}
}

func TestWhatTheCutCosts(t *testing.T) {
	for _, row := range []struct {
		connection string
		is         []change
		want       Loss
	}{
		{"idle", nil, Loss{}},
		{"in use, so that its task is named already", is(handling, unsent(500)), Loss{}},
		{"silent", is(silent), Loss{Dropped: true}},
		{"kept", is(kept, read(9)), Loss{Dropped: true}},
		{"in use by a server that says nothing", is(undescribed, read(1)), Loss{CutConnection: true}},
		{"with half a request", is(read(1)), Loss{Lost: true, Dropped: true}},
		{"with half a pipelined request", is(state(Arriving)), Loss{Lost: true, Dropped: true}},
		{"with a response in the server", is(state(Active)), Loss{CutResponse: true}},
		{"with a reply behind flow control", is(kept, func(s *scene) { s.Queued = 500 }), Loss{CutResponse: true}},
		{"with a response unsent", is(closed, unsent(500)), Loss{CutResponse: true}},
		{"with a response unacknowledged", is(closed, unacknowledged(500)), Loss{Lost: true}},
		{"closed, on a blind kernel", is(closed, blind), Loss{Lost: true}},
		{"retired, on a blind kernel", is(retired, blind), Loss{}},
	} {
		if s := newScene(row.is); AtCut(s.Conn, s.k) != row.want {
			t.Errorf("%s: got %+v, want %+v", row.connection, AtCut(s.Conn, s.k), row.want)
		}
	}
}

func TestWhatCountsAsCrossingTheClose(t *testing.T) {
	record := func(kind byte, size int) string {
		return string([]byte{kind, 3, 3, byte(size >> 8), byte(size)}) + strings.Repeat("x", size)
	}
	for _, row := range []struct {
		name, read string
		is         []change
		want       bool
	}{
		{"a FIN", "", is(arrived(1)), false},
		{"one byte", "G", nil, true},
		{"a spare line end and a FIN", "\r\n", is(arrived(1)), false},
		{"a line end and a request", "\r\nGET", nil, true},
		{"a key update, a line end and an alert inside TLS", record(23, 22) + record(23, 19) + record(23, 19), is(framed), false},
		{"a long alert", record(21, 64), is(framed), false},
		{"a key update and a request inside TLS", record(23, 22) + record(23, 400), is(framed), true},
		{"bytes that only the kernel saw", "", is(arrived(5)), true},
		{"an alert that only the kernel saw", "", is(detached, framed, arrived(25)), false},
		{"a request that only the kernel saw", "", is(detached, framed, arrived(60)), true},
		{"a PROXY header", "", is(wrapped, func(s *scene) { s.Served = false }, arrived(60)), false},
	} {
		s, late := newScene(row.is), Late{From: 50}
		late.Add([]byte(row.read))
		s.k.Received += uint64(len(row.read))
		if Crossed(s.Conn, s.k, late) != row.want {
			t.Errorf("%s: want %v", row.name, row.want)
		}
	}
}

func TestHowLongCookiesMayBeOut(t *testing.T) {
	const s = time.Second
	var o Overflow
	for _, step := range []struct {
		at    time.Duration
		full  bool
		until time.Duration
	}{
		{10 * s, false, 0},
		{11 * s, true, 13 * s},
		{12 * s, false, 13 * s},
		{14 * s, true, 19 * s}, // The spell goes on, and its first clients wait longer each time.
		{60 * s, false, 0},
		{60 * s, true, 61 * s},
		{time.Hour, true, time.Hour + cookieLife + s},
	} {
		o.Note(step.at, step.full)
		if o.MayBeOut(max(step.at, step.until)) || step.until > 0 && !o.MayBeOut(step.until-1) {
			t.Errorf("%+v: got %+v", step, o)
		}
	}
}
