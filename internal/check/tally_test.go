package check

import (
	"io"
	"testing"
	"time"
)

// A client that the machine held up has paused for longer than any server could be asked to wait.
func TestACrossedCloseIsALossOnlyAfterABriefPause(t *testing.T) {
	for quiet, wantLost := range map[time.Duration]int{briefPause: 1, time.Second: 0} {
		closed := time.Now()
		answered := closed.Add(-quiet)
		l := &link{opened: answered}
		l.heard.Store(&answered)
		l.ended.Store(&closed)
		v := &visitor{load: new(load), tally: newTally(new(Target), sample{}), answeredOn: l}
		v.link.Store(l)
		v.signalledAt.Store(&answered)
		v.record(exchange{sent: closed, err: io.EOF})

		v.tally.hadEveryKind = true
		r := &Report{Stops: []Stop{{Clients: Census{Handlers: 1}}}, Targets: []TargetReport{{}}}
		r.noteGaps([]*observation{{tallies: []*tally{v.tally}}})
		if v.tally.harms[KeptClosed].requests != wantLost || len(r.Notes) != 1-wantLost {
			t.Errorf("after %v: %v, with the notes %q", quiet, v.tally.harms, r.Notes)
		}
	}
}

func TestARequestThatWasDroppedAtTheSignalIsCutOnlyIfNoHandlerFinishesLater(t *testing.T) {
	closed := time.Now()
	for lastResponse, want := range map[time.Duration]Cause{0: WorkCut, time.Second: KeptClosed} {
		tally := newTally(new(Target), sample{})
		tally.quickest, tally.lastResponse = time.Second, closed.Add(lastResponse)
		tally.doubts = []doubt{{closed, KeptClosed, io.EOF}}
		tally.settleDoubts()
		if len(tally.harms) != 1 || tally.harms[want].requests != 1 {
			t.Errorf("got %v, want %s", tally.harms, want)
		}
	}
}
