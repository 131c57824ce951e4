package httpserver

import (
	"context"
	"crypto/tls"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/h2frames"
)

// A drainTerms is all that a goodbye asks of its part.
type drainTerms struct {
	core.Scope
	deadline  time.Time
	unhurried bool
}

func (d drainTerms) Deadline() time.Time { return d.deadline }
func (d drainTerms) Unhurried() bool     { return d.unhurried }
func (drainTerms) Cut() context.Context  { return context.Background() }

// mute returns a connection that has had its first GOAWAY, and does not answer.
func mute() *http2Conn {
	h := &http2Conn{c: &conn{r: &running{stopping: context.Background()}}}
	h.announced.Store(true)
	return h
}

func goAwayAfter(last byte) h2frames.Frame {
	return h2frames.Frame{Type: h2frames.TypeGoAway, Start: [8]byte{3: last}}
}

func TestWhenThoseThatAreLeftGetTheFinalGoAway(t *testing.T) {
	const s, ms = time.Second, time.Millisecond
	joins := func(g *goodbye) { g.join(mute()) }
	for name, test := range map[string]struct {
		unhurried bool
		at        time.Duration // The client comes this long after the drain has begun. The deadline is at 20 s.
		comes     func(*goodbye)
		want      []time.Duration
	}{
		"mute":                     {false, 0, joins, []time.Duration{5 * s}},
		"mute after an upgrade":    {true, 0, joins, []time.Duration{18500 * ms}},
		"just before the deadline": {false, 19 * s, joins, []time.Duration{19500 * ms}},
		"not followed":             {false, s, (*goodbye).expectUnfollowed, []time.Duration{1500 * ms}},
		"has had it": {false, 0, func(g *goodbye) {
			h := mute()
			g.join(h)
			h.sent(goAwayAfter(1))
		}, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, began := new(goodbye), time.Now()
			var got []time.Duration
			g.prepare(drainTerms{deadline: began.Add(20 * s), unhurried: test.unhurried}, func() { got = append(got, time.Since(began)) })
			g.say()
			time.Sleep(test.at)
			test.comes(g)
			time.Sleep(time.Minute)
			synctest.Wait()
			if !slices.Equal(got, test.want) {
				t.Errorf("%s: it was sent at %v, want %v", name, got, test.want)
			}
		})
	}
}

// net/http reads frames on one goroutine, and may have decided on its GOAWAY on another.
func TestStreamThatIsReadAheadOfTheFinalGoAwayCanBeRefused(t *testing.T) {
	h := mute()
	for _, stream := range []uint32{3, 5, 7} {
		h.opened(stream)
	}
	h.sent(goAwayAfter(3))
	if n := h.refused.Load(); n != 2 {
		t.Errorf("%d streams count as refused, want 2", n)
	}
}

// That is so if the route has failed its trial.
func TestConnectionThatIsNotFollowedIsServedAsItIs(t *testing.T) {
	if wrapper := new(running).followedWrapper(tls.Server(new(conn), nil)); wrapper != nil {
		t.Errorf("got a %T", wrapper)
	}
}
