package check

import (
	"net/http"
	"slices"

	"github.com/lastcall/lastcall/internal/check/client"
)

// A Verdict is the outcome of a check.
type Verdict string

// The verdicts.
const (
	Passed       Verdict = "pass"
	Failed       Verdict = "fail"
	NotStarted   Verdict = "not-started"
	Inconclusive Verdict = "inconclusive"
)

// ExitCode returns the command's exit code for the verdict.
func (v Verdict) ExitCode() int {
	return slices.Index([]Verdict{Passed, Failed, NotStarted, Inconclusive}, v)
}

// A Report is the result of a check. Its JSON is documented in docs/check.md, and may only gain fields.
type Report struct {
	Version  int     `json:"version"`
	Verdict  Verdict `json:"verdict"`
	ExitCode int     `json:"exit_code"`
	// Problem says why a check ended early. Output is the end of the program's, unless the check passed.
	Problem  string         `json:"problem,omitempty"`
	Output   string         `json:"output,omitempty"`
	Targets  []TargetReport `json:"targets"`
	Stops    []Stop         `json:"stops"`
	Findings []Finding      `json:"findings"`
	Notes    []string       `json:"notes"`
}

// Counts says what became of the requests that ended after the signal.
type Counts struct {
	Answered int `json:"answered"`
	Refused  int `json:"refused"`
	Lost     int `json:"lost"`
}

func (c *Counts) add(more Counts) {
	c.Answered += more.Answered
	c.Refused += more.Refused
	c.Lost += more.Lost
}

// A TargetReport sums up one target over every stop.
type TargetReport struct {
	Name     string          `json:"name"`
	Protocol client.Protocol `json:"protocol"`
	// Method is HTTP's, or the full name of gRPC's. Title is the request's name in its file.
	Method string `json:"method"`
	Title  string `json:"title,omitempty"`
	// Before counts the answers before the signal.
	Before int `json:"answered_before"`
	// Handler is the least time, in milliseconds, that the server took over one of those.
	Handler float64 `json:"handler_ms"`
	Counts
	// Streams is nil unless the target streams.
	Streams *Streams `json:"streams,omitempty"`
}

// Request returns the name, with whatever else tells the request from others to the same place.
func (t TargetReport) Request() string {
	text := t.Name
	switch {
	case t.Method == http.MethodGet || "/"+t.Method == healthMethod:
	case t.Protocol == client.GRPC:
		text += "/" + t.Method
	default:
		text = t.Method + " " + text
	}
	if t.Title != "" {
		text += " (" + t.Title + ")"
	}
	return text
}

// Label names the target in a sentence.
func (t TargetReport) Label() string {
	if t.Protocol == client.HTTP1 {
		return t.Request()
	}
	return t.Request() + " over " + string(t.Protocol)
}

// Streams says how the streams that were open after the signal ended.
type Streams struct {
	Ended int `json:"ended"`
	Cut   int `json:"cut"`
	Held  int `json:"held_exit"`
}

// A Finding is one cause, with what it cost.
type Finding struct {
	Cause Cause `json:"cause"`
	// Stops counts the stops that showed it, and Requests those that it lost or, within the lag, refused.
	Stops    int    `json:"stops"`
	Requests int    `json:"requests"`
	Summary  string `json:"summary"`
	Cure     string `json:"cure"`
	// Targets is empty for a fault of the whole process. Sample is one status or error that showed the fault.
	Targets []string `json:"targets"`
	Sample  string   `json:"sample"`
	Waived  bool     `json:"waived"`
}

// A Stop is the timeline of one shutdown, in milliseconds since the signal. A time is nil if that never happened.
type Stop struct {
	Counts
	// Clients is what the clients were doing at the signal.
	Clients Census `json:"clients"`
	// Verified counts the unique values that were given to the command of --verify.
	Verified     int      `json:"verified,omitempty"`
	NotReady     *float64 `json:"not_ready_ms"`
	PortClosed   *float64 `json:"port_closed_ms"`
	LastResponse *float64 `json:"last_response_ms"`
	Exit         float64  `json:"exit_ms"`
	// ExitCode is -1 if a signal ended the process.
	ExitCode   int     `json:"exit_code"`
	ExitStatus string  `json:"exit_status"`
	Causes     []Cause `json:"causes"`
}
