package check

import (
	"fmt"
	"slices"
	"strings"
)

// A Cause is a reason why a shutdown is faulty. Its value is part of the JSON report.
type Cause string

// The causes.
const (
	DiedAtSignal     Cause = "died-at-signal"
	SignalNotPassed  Cause = "signal-not-delivered"
	WorkCut          Cause = "work-cut"
	AnswerChanged    Cause = "answer-changed"
	WorkLost         Cause = "acknowledged-work-lost"
	StreamCut        Cause = "stream-cut"
	StreamHeld       Cause = "stream-held-exit"
	KeptClosed       Cause = "kept-connection-closed"
	AcceptedReset    Cause = "accepted-connection-reset"
	OneGoAway        Cause = "one-goaway"
	StoppedListening Cause = "stopped-listening-within-lag"
	NeverUnready     Cause = "readiness-never-flipped"
	Outlasted        Cause = "outlasted-limit"
	ExitedNonZero    Cause = "exited-non-zero"
	ChildLeft        Cause = "child-left-running"
)

// ParseCauses reads a list of causes, with commas between them.
func ParseCauses(list string) (causes []Cause, err error) {
	var names []string
	for _, f := range Catalogue() {
		names = append(names, string(f.Cause))
	}
	for _, word := range splitList(strings.ReplaceAll(strings.ToLower(list), "_", "-")) {
		if !slices.Contains(names, word) {
			return nil, fmt.Errorf("want one of %s", strings.Join(names, ", "))
		}
		causes = append(causes, Cause(word))
	}
	return causes, nil
}

// Catalogue returns every finding, in the order in which to cure them.
func Catalogue() []Finding {
	return []Finding{
		{Cause: SignalNotPassed, Summary: "The signal never reached the server",
			Cure: "A shell or a launcher took it, and the server behind went on serving. Start the server directly, with exec, or under an init that forwards signals."},
		{Cause: DiedAtSignal, Summary: "It died at the signal",
			Cure: "Handle the signal: stop accepting, finish the requests in flight, then exit. If the program drains on another signal, have the platform send that one."},
		{Cause: StreamHeld, Summary: "Streams held the exit",
			Cure: "A stream never ends by itself, so a server that waits for it is killed. End each one when the shutdown begins."},
		{Cause: Outlasted, Summary: "It outlasted the limit, and was killed",
			Cure: "Make sure that the signal starts a shutdown. Give that shutdown a deadline below the platform's limit, and do not wait for idle connections to close by themselves."},
		{Cause: StoppedListening, Summary: "It stopped listening within the lag",
			Cure: "A balancer was still sending connections. After the signal, fail readiness and go on serving for longer than the lag before closing the port."},
		{Cause: NeverUnready, Summary: "Readiness never flipped, though there was a lag",
			Cure: "A balancer that probes will not learn of the shutdown. Fail readiness, and gRPC health, as soon as the signal comes."},
		{Cause: WorkLost, Summary: "Acknowledged work was lost",
			Cure: "The command of --verify failed. Store the work before acknowledging it, or empty the queue after the server has stopped and before the exit."},
		{Cause: WorkCut, Summary: "Work in flight was cut",
			Cure: "Requests that the server had taken got an error, half a response or none. Wait for the handlers before exiting, and only then cancel them or close what they use."},
		{Cause: AnswerChanged, Summary: "Answers changed after the signal",
			Cure: "The server turned down requests that had reached it, and few clients or proxies send those again. Serve them as usual, and fail only readiness."},
		{Cause: StreamCut, Summary: "Streams were cut",
			Cure: "When the shutdown begins, end each stream in good order: finish the response, send a WebSocket's close frame, or return gRPC's OK or UNAVAILABLE."},
		{Cause: KeptClosed, Summary: "Kept connections were closed under a request",
			Cure: "A connection that looks idle may have a request on its way. Keep it open for a moment, and retire it with \"Connection: close\" on its next response, or with GOAWAY."},
		{Cause: AcceptedReset, Summary: "Accepted connections were reset",
			Cure: "A client had connected, and its first request was never served. Empty the accept queue before closing the port, and wait for the first request on each new connection."},
		{Cause: OneGoAway, Summary: "One GOAWAY turned down HTTP/2 requests that were on their way",
			Cure: "Send a first GOAWAY with the highest stream id, wait for the answer to a PING, and only then send the final one (RFC 9113, section 6.8)."},
		{Cause: ExitedNonZero, Summary: "It exited non-zero",
			Cure: "The platform will record a failure. Exit with 0 after a clean shutdown, and do not treat \"server closed\" as an error."},
		{Cause: ChildLeft, Summary: "It left a child running",
			Cure: "A container's processes are killed when its first one exits. Pass the signal on to each child, and wait for it."},
	}
}
