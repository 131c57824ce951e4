package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/lastcall/lastcall/internal/redact"
)

// A Report tells how the start and the shutdown went. It is shared, so treat it as read-only.
type Report struct {
	// Reason is what began the shutdown: "signal", "context", "call", "failure", "upgrade",
	// or "done" for the end of [App.Once].
	Reason string
	// Cause names the signal, or is the context's cause, the error given to
	// [App.Stop] or the failure. It is [ErrStopping] if none was given.
	Cause error
	// Forced says that work was cut, other than on a part that stops last.
	Forced bool
	// Failures holds failures and warnings in the order in which they came. Of
	// the warnings from before the shutdown it keeps the first 100.
	Failures []Failure
	// CutWork names the work that was cut: up to 32 for each part, the abandoned and
	// the oldest. Unlisted counts the rest.
	CutWork  []Work
	Unlisted int
	// Steps holds the steps of the start and of the shutdown, in the order in which
	// they ended.
	Steps []Step
	// Lost counts the requests that the stop could not save and that were not cut: those
	// that met an idle connection as it was closed, those only half received at the deadline,
	// and those whose answer was never acknowledged. They leave the exit code alone.
	Lost int
	// LastRequest is when the last request came that was not a probe. It is zero if none came
	// after the shutdown began. Across a fleet, it shows how long the pre-stop delay must be.
	LastRequest time.Time

	neverStarted bool // The stop came before the required parts were up.
}

// A Failure is an error, with where it happened.
type Failure struct {
	Part  string // It is empty if the failure concerns the whole app.
	Phase Phase
	Err   error
	Fatal bool   // A fatal failure makes the exit code 1, and any other is a warning.
	Stack string // It is that of a panic, or shows where an abandoned step is stuck.
}

// located returns f.Err with the phase and the part in front.
func (f Failure) located() error { return fmt.Errorf("%s: %w", stepName(f.Phase, f.Part), f.Err) }

// Work is a request, call or task that was cut or is waited for. It never holds a query string.
type Work struct {
	Part string
	// Method is an HTTP method, or "gRPC", "worker", "job", "once", "follow-up", "task" or "reload".
	Method string
	// Path is the URL's path, the full gRPC method or a follow-up's name. It is
	// cut to 256 bytes, and what is not printable is escaped.
	Path string
	// Age is how long it had been running or, for a worker, how long ago it was told to stop.
	Age time.Duration
	// Abandoned says that it was still running at the force limit, and Stack
	// says where.
	Abandoned bool
	Stack     string
	// Route is the pattern that a cut request matched, and TraceID its trace, where known.
	Route, TraceID string
}

// Err joins the fatal failures, first cause first. It is nil after a clean shutdown.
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
// closer failed, or the function of [App.Once] did not return nil. Otherwise it returns 0.
//
// An error that has the method ExitCode() int sets the code instead, if that is from 1 to 255. It
// may be one of those failures, or the cause that was given to [App.Stop].
func (r *Report) ExitCode() int {
	err := r.Err()
	if own, ok := errors.AsType[exitCoder](errors.Join(err, r.Cause)); ok && own.ExitCode() > 0 && own.ExitCode() <= 255 {
		return own.ExitCode()
	}
	if err != nil {
		return 1
	}
	return 0
}

type exitCoder interface {
	error
	ExitCode() int
}

// String sums the shutdown up, the most important line first, and then draws it as a
// timeline with a bar for each step. It leaves out stacks, and the user and query of any URL.
// The layout is for people and may change.
func (r *Report) String() string { return r.summary() + "\n" + r.timeline() }

func (r *Report) summary() string {
	var b strings.Builder
	outcome, took := "stopped cleanly in", r.took()
	switch startup := r.phase(PhaseStartup); {
	case startup.Err != nil:
		outcome, took = "failed to start after", startup.End.Sub(startup.Start)
	case r.neverStarted && r.Err() == nil:
		outcome, took = "never started, and was stopped after", startup.End.Sub(startup.Start)
	case r.Forced:
		outcome = "stopped by force in"
	case r.Err() != nil:
		outcome = "failed, and stopped in"
	case r.Lost > 0:
		outcome = fmt.Sprintf("lost %d of its requests, and stopped in", r.Lost)
	}
	fmt.Fprintf(&b, "%s %v (%s)\n", outcome, rounded(took), oneLine(r.Cause))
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
		fmt.Fprintf(&b, "last request: %v into the shutdown\n", rounded(r.lag()))
	}
	return b.String()
}

// oneLine joins the lines of an error and escapes what is not printable, so that its text
// cannot pass for further lines of the summary.
func oneLine(err error) string {
	var lines []string
	for line := range strings.Lines(strings.TrimSpace(redact.Text(fmt.Sprint(err)))) {
		lines = append(lines, strings.TrimSpace(line))
	}
	quoted := strconv.Quote(strings.ReplaceAll(strings.Join(lines, "; "), ":; ", ": "))
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func rounded(d time.Duration) time.Duration {
	if d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}

// phase returns the step of a whole phase, or the zero Step if there was none.
func (r *Report) phase(phase Phase) Step {
	for _, s := range slices.Backward(r.Steps) {
		if s.Phase == phase && s.Part == "" {
			return s
		}
	}
	return Step{}
}

func (r *Report) lag() time.Duration { return max(r.LastRequest.Sub(r.phase(PhaseShutdown).Start), 0) }

func (r *Report) took() time.Duration {
	root := r.phase(PhaseShutdown)
	return root.End.Sub(root.Start)
}

const timelineWidth = 40

func (r *Report) timeline() string {
	order := []Phase{PhaseShutdown, PhasePreStop, PhaseWithdraw, PhaseDrain, PhaseForce, PhaseClose}
	steps := slices.DeleteFunc(slices.Clone(r.Steps), func(s Step) bool { return !slices.Contains(order, s.Phase) })
	slices.SortStableFunc(steps, func(x, y Step) int {
		return cmp.Or(
			cmp.Compare(slices.Index(order, x.Phase), slices.Index(order, y.Phase)),
			cmp.Compare(min(len(x.Part), 1), min(len(y.Part), 1)),
			x.Start.Compare(y.Start),
		)
	})
	root := r.phase(PhaseShutdown)
	column := func(t time.Time) int {
		share := float64(t.Sub(root.Start)) / float64(max(root.End.Sub(root.Start), 1))
		return min(max(int(share*timelineWidth), 0), timelineWidth)
	}

	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, s := range steps {
		indent := "  "
		if s.Phase == PhaseShutdown {
			indent = ""
		} else if s.Part != "" {
			indent = "    "
		}
		from := min(column(s.Start), timelineWidth-1)
		to := max(column(s.End), from+1)
		bar := strings.Repeat("·", from) + strings.Repeat("█", to-from) + strings.Repeat("·", timelineWidth-to)
		_, _ = fmt.Fprintf(w, "%s%s\t%s\t%v%s\n", indent, s.Name, bar, rounded(s.End.Sub(s.Start)), s.remarks())
	}
	_ = w.Flush() // A strings.Builder cannot fail.
	return b.String()
}

func (s Step) remarks() string {
	var text string
	if s.Drained > 0 {
		text += fmt.Sprintf(", %d drained", s.Drained)
	}
	if s.Lost > 0 {
		text += fmt.Sprintf(", %d lost", s.Lost)
	}
	if s.Cut > 0 {
		text += fmt.Sprintf(", %d cut", s.Cut)
	} else if s.Err != nil {
		text += ", failed"
	}
	return text
}
