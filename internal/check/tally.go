package check

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/lastcall/lastcall/internal/check/client"
)

// A server that closes a connection in good order had read its request. That was work in flight if the server
// held it for heldLong, beside any queueing, and for half of its handler's time. With less it is in doubt, if
// the handler never takes less than briefHandler. Otherwise it was dropped as it arrived.
const (
	heldLong     = 250 * time.Millisecond
	briefHandler = 15 * time.Millisecond
)

// A target that never answers faster than slowHandler has a slow handler. A busy machine alone can explain less.
const slowHandler = 100 * time.Millisecond

// A tally is what became of one target's requests in one stop. The load's mutex guards it.
type tally struct {
	target      *Target
	isReadiness bool // The target is a readiness URL, by its name or because --ready is the same.
	visitors    []*visitor

	// These are from before the signal.
	before           int
	shapes           map[shape]bool
	quickest         time.Duration // This is the least time that the server took over a request.
	slowest          time.Duration
	keepsConnections bool
	failure          error

	atSignal, atAbandon Census
	hadEveryKind        bool

	Counts
	streams      Streams
	harms        map[Cause]harm
	doubts       []doubt
	saidNotReady bool      // The readiness URL answered 503.
	tardy        int       // These requests were lost after the check itself had been held up.
	lastResponse time.Time // The latest response left the server then.
	lastServed   time.Time // The latest request that was answered came no earlier than this.
	acknowledged []string
}

// A harm counts the requests that one cause lost or, within the lag, refused.
type harm struct {
	requests int
	sample   error
}

// A doubt is a lost request that a slow handler may or may not have begun. The rest of the stop decides.
type doubt struct {
	ended   time.Time
	dropped Cause // This is the cause if no handler had begun.
	err     error
}

// settleDoubts is called once every request has ended. A server that went on to finish other
// handlers long after it closed a connection was not cutting its handlers then.
func (t *tally) settleDoubts() {
	for _, d := range t.doubts {
		if t.lastResponse.Sub(d.ended) > t.quickest/2 {
			t.blame(d.dropped, d.err)
		} else {
			t.blame(WorkCut, d.err)
		}
	}
}

func newTally(target *Target, first sample) *tally {
	t := &tally{target: target, quickest: first.took, shapes: make(map[shape]bool), harms: make(map[Cause]harm)}
	if first.acknowledged != "" {
		t.acknowledged = []string{first.acknowledged}
	}
	return t
}

func (t *tally) isSlow() bool { return t.quickest > slowHandler }

// queueing is how long a busy server may leave a request unread, judging by how much its answers varied.
func (t *tally) queueing() time.Duration { return 2 * max(t.slowest-t.quickest, 0) }

func (t *tally) blame(cause Cause, err error) {
	h := t.harms[cause]
	t.harms[cause] = harm{h.requests + 1, cmp.Or(h.sample, err)}
}

var readinessName = regexp.MustCompile(`(?i)^[_-]*(ready|readyz|readiness|health|healthz|health[_-]?check)$`)

func (t *Target) isReadinessURL(ready *Target) bool {
	pathOf := func(t *Target) string {
		name, _, _ := strings.Cut(t.Path, "?")
		return name
	}
	if t.Protocol == client.GRPC {
		return false
	}
	return readinessName.MatchString(path.Base(pathOf(t))) || ready != nil && ready.Addr == t.Addr && pathOf(ready) == pathOf(t)
}

// record counts a request, and reports whether the client goes on.
func (v *visitor) record(x exchange) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	t, signalled := v.tally, v.signalledAt.Load()
	if signalled != nil && v.activity == receiving && !errors.Is(x.err, client.ErrRefused) {
		v.recordStream(x, *signalled)
		return false
	}
	if x.err == nil {
		v.noteResponse(x)
		x.err = t.target.judge(x.response, x.text)
	}
	if signalled == nil {
		return v.recordBefore(x)
	}
	if x.err == nil && !t.target.streams {
		x.err = t.target.compare(x.response, t.shapes)
	}
	switch {
	case x.err == nil:
		t.Answered++
	case t.isReadiness && hasStatus(x.err, http.StatusServiceUnavailable):
		t.Answered++
		t.saidNotReady = true
	case !errors.Is(x.err, client.ErrRefused):
		v.recordLoss(x, *signalled)
	case v.lag > 0 && !v.isPastLag(x.sent):
		t.Refused++
		t.blame(StoppedListening, x.err)
	default:
		if v.lag == 0 { // Otherwise a balancer would have sent it elsewhere.
			t.Refused++
		}
		return false
	}
	return true
}

// noteResponse notes any whole response, right or wrong.
func (v *visitor) noteResponse(x exchange) {
	t := v.tally
	v.answeredOn = v.link.Load()
	t.lastResponse = time.Now().Add(-v.relay.roundTrip / 2)
	if arrived := x.sent.Add(v.relay.roundTrip / 2); arrived.After(t.lastServed) {
		t.lastServed = arrived
	}
	if x.unique != "" && x.response.Status.IsSuccess() && x.text.wasFound() {
		t.acknowledged = append(t.acknowledged, x.unique)
	}
}

func (v *visitor) recordBefore(x exchange) bool {
	t := v.tally
	if x.err != nil {
		t.failure = cmp.Or(t.failure, x.err)
		return false
	}
	took := v.answeredOn.turnaround()
	t.quickest, t.slowest = min(t.quickest, took), max(t.slowest, took)
	t.before++
	t.shapes[shapeOf(x.response)] = true
	t.keepsConnections = t.keepsConnections || v.answeredOn.isOpen()
	return true
}

// recordStream counts a stream that ended after the signal. For gRPC, UNAVAILABLE from the server is a clean
// end, since it tells the client to come back.
func (v *visitor) recordStream(x exchange, signalled time.Time) {
	t, ended := v.tally, v.endedAt()
	if status := x.response.Status; x.err == nil && status.IsGRPC() && !status.IsSuccess() && status != client.Status(codes.Unavailable) {
		x.err = wrongAnswer{Response: x.response}
	}
	switch {
	case v.wasAbandonedBy(ended) && v.abandonedFor == Outlasted:
		t.Lost++
		t.streams.Held++
		t.blame(StreamHeld, errors.New("the stream was still open at the limit"))
	case x.err == nil:
		t.Answered++
		t.streams.Ended++
		t.lastResponse = time.Now().Add(-v.relay.roundTrip / 2)
	default:
		t.Lost++
		t.streams.Cut++
		cause := StreamCut
		if v.wasAbandonedBy(ended) {
			cause = v.abandonedFor
		}
		t.blame(cause, fmt.Errorf("%w, %v after the signal", x.err, max(ended.Sub(signalled), 0).Round(time.Millisecond)))
	}
}

// endedAt returns when the server's side of the connection ended, or now if it has not.
func (v *visitor) endedAt() time.Time {
	if at := v.link.Load().ended.Load(); at != nil {
		return *at
	}
	return time.Now()
}

func (v *visitor) wasAbandonedBy(t time.Time) bool {
	return !v.abandonedAt.IsZero() && t.After(v.abandonedAt)
}

func (v *visitor) recordLoss(x exchange, signalled time.Time) {
	t, l, cause, ended := v.tally, v.link.Load(), v.causeOf(x), v.endedAt()
	if cause == KeptClosed || cause == AcceptedReset {
		// No server can save a request that crosses the close of a connection which has really been idle.
		if l.arrivalOf(x).IsZero() && ended.Sub(l.lastActive()) > 2*briefPause+v.relay.roundTrip {
			t.tardy++
			return
		}
		mayHaveBegun := l.arrivalOf(x).Before(signalled) || ended.Sub(l.arrivalOf(x)) > heldLong
		if l.wasRead(x) && mayHaveBegun && t.quickest > briefHandler {
			t.Lost++
			t.doubts = append(t.doubts, doubt{ended, cause, x.err})
			return
		}
	}
	t.Lost++
	t.blame(cause, x.err)
}

// arrivalOf returns when the server was handed the request, or the zero time if it never was.
func (l *link) arrivalOf(x exchange) time.Time {
	if at := l.delivered.Load(); at != nil && at.After(x.sent) {
		return *at
	}
	return time.Time{}
}

func (l *link) wasRead(x exchange) bool { return !l.arrivalOf(x).IsZero() && !l.reset.Load() }

// causeOf says why a request was lost.
func (v *visitor) causeOf(x exchange) Cause {
	l, ended := v.link.Load(), v.endedAt()
	if wrong, ok := errors.AsType[wrongAnswer](x.err); ok {
		// A handler that was at work and then failed, or gave up, was cut. Any other wrong answer was meant.
		failed := wrong.Status.IsServerError() && !wrong.asksForRetry() || wrong.flaw != ""
		if failed && v.tally.isSlow() && l.turnaround() > slowHandler {
			return WorkCut
		}
		return AnswerChanged
	}
	switch {
	case v.wasAbandonedBy(ended):
		return v.abandonedFor
	case errors.Is(x.err, client.ErrUnprocessed):
		return OneGoAway
	case errors.Is(x.err, client.ErrCut):
		return WorkCut
	case l.wasRead(x) && ended.Sub(l.arrivalOf(x)) > max(heldLong+v.tally.queueing(), v.tally.quickest/2):
		return WorkCut
	case l == v.answeredOn:
		return KeptClosed
	}
	return AcceptedReset
}
