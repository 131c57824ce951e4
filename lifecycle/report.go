package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Report tells how the run went. It is shared, so treat it as read-only.
type Report struct {
	// Reason is what began the run: "signal", "context", "call", "failure" or "upgrade".
	Reason string
	// Cause names the signal, or is the context's cause, the error given to
	// [App.Stop] or the failure. It is [ErrStopping] if none was given.
	Cause error
	// Forced says that work was cut, other than on a part that stops last.
	Forced bool
	// Failures holds failures and warnings in the order in which they came. Of
	// the warnings from before the run it keeps the first 100.
	Failures []Failure
	// CutWork names the work that was cut: up to 32 for each part, the abandoned and
	// the oldest. Unlisted counts the rest.
	CutWork  []Work
	Unlisted int
	// Steps holds the steps of the start and of the run, in the order in which
	// they ended.
	Steps []Step
	// Lost counts the requests that the stop could not save and that were not cut: those
	// that met an idle connection as it was closed, those only half received at the deadline,
	// and those whose answer was never acknowledged. They leave the exit code alone.
	Lost int
	// LastRequest is when the last request came that was not a probe. It is zero if none came
	// after the run began. Across a fleet, it shows how long the pre-stop delay must be.
	LastRequest time.Time
}

// A Failure is an error, with where it happened.
type Failure struct {
	Part  string // empty if it concerns the whole app
	Phase Phase
	Err   error
	Fatal bool   // it makes the exit code 1; otherwise it is a warning
	Stack string // of a panic, or of where an abandoned step is stuck
}

// located returns f.Err with the phase and the part in front.
func (f Failure) located() error { return fmt.Errorf("%s: %w", stepName(f.Phase, f.Part), f.Err) }

// Work is a request, call or task that was cut or is waited for. It never holds a query string.
type Work struct {
	Part string
	// Method is an HTTP method, or "gRPC", "worker", "job", "follow-up", "task" or "reload".
	Method string
	// Path is the URL's path, the full gRPC method or a follow-up's name. It is
	// cut to 256 bytes, and what is not printable is escaped.
	Path string
	Age  time.Duration // when it was cut
	// Abandoned says that it was still running at the force limit, and Stack
	// says where.
	Abandoned bool
	Stack     string
	// Route is the pattern that a cut request matched, and TraceID its trace, where known.
	Route, TraceID string
}

// Err joins the fatal failures, first cause first. It is nil after a clean run.
func (r *Report) Err() error { return joinFatal(r.Failures) }

func joinFatal(failures []Failure) error {
	var errs []error
	for _, f := range failures {
		if f.Fatal {
			errs = append(errs, f.located())
		}
	}
	return errors.Join(errs...)
}

// ExitCode returns 1 if work was cut, or a required part, a server's stop or a
// closer failed. Otherwise it returns 0.
func (r *Report) ExitCode() int {
	if r.Err() != nil {
		return 1
	}
	return 0
}

// String sums the run up, the most important line first, and then draws it as a
// timeline with a bar for each step. It leaves out stacks. The layout is for people
// and may change.
func (r *Report) String() string { return r.summary() + "\n" + r.timeline() }

func (r *Report) summary() string {
	var b strings.Builder
	outcome := "stopped cleanly"
	if r.Forced {
		outcome = "stopped by force"
	} else if r.Err() != nil {
		outcome = "failed"
	}
	fmt.Fprintf(&b, "%s in %v (%s)\n", outcome, rounded(r.took()), oneLine(r.Cause))
	list := func(fatal bool, label string) {
		for _, f := range r.Failures {
			if f.Fatal == fatal {
				fmt.Fprintf(&b, "%s: %s\n", label, oneLine(f.located()))
			}
		}
	}
	list(true, "error")
	for _, w := range r.CutWork {
		label := "cut"
		if w.Abandoned {
			label = "abandoned"
		}
		fmt.Fprintf(&b, "%s: %s: %s after %v\n", label, w.Part, strings.TrimSpace(w.Method+" "+w.Path), rounded(w.Age))
	}
	if r.Unlisted > 0 {
		fmt.Fprintf(&b, "cut: %d more\n", r.Unlisted)
	}
	list(false, "warning")
	if !r.LastRequest.IsZero() {
		fmt.Fprintf(&b, "last request: %v into the run\n", rounded(r.lag()))
	}
	return b.String()
}

// oneLine keeps an error's text from passing for further lines of the summary.
func oneLine(err error) string {
	quoted := strconv.Quote(fmt.Sprint(err))
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func rounded(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

func (r *Report) root() Step {
	for _, s := range slices.Backward(r.Steps) {
		if s.Phase == PhaseShutdown {
			return s
		}
	}
	return Step{}
}

func (r *Report) lag() time.Duration { return max(r.LastRequest.Sub(r.root().Start), 0) }

func (r *Report) took() time.Duration {
	root := r.root()
	return root.End.Sub(root.Start)
}
