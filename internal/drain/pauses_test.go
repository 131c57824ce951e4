package drain

import (
	"testing"
	"time"
)

func TestHoldFollowsRecentPauses(t *testing.T) {
	const s = time.Second
	var p pauses
	for _, step := range []struct{ at, pause, want time.Duration }{
		{0, time.Millisecond, shortestHold},
		{s, time.Minute, shortestHold}, // Such a client cannot be waited for.
		{2 * s, 400 * time.Millisecond, 800 * time.Millisecond},
		{3 * s, 2 * s, 2250 * time.Millisecond},
		{40 * s, 300 * time.Millisecond, 2250 * time.Millisecond},
		{70 * s, 0, 600 * time.Millisecond},
		{time.Hour, 0, shortestHold},
	} {
		p.note(step.at, step.pause)
		if p.hold(step.at) != step.want {
			t.Errorf("%+v: the hold is %v", step, p.hold(step.at))
		}
	}
}
