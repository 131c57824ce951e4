package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lastcall/lastcall/internal/call"
	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/latch"
	"github.com/lastcall/lastcall/internal/redact"
	"github.com/lastcall/lastcall/internal/settings"
	"github.com/lastcall/lastcall/internal/warning"
)

const (
	// terminationLogLimit is how much of a termination message Kubernetes keeps.
	terminationLogLimit = 4096
	// messageCut is that of the line for a piece of work that was cut. A failure that has it
	// only counts such work, and so needs no line of its own.
	messageCut = "cut"
)

// A logLine is an event that only the log hears of. It holds no error, so it needs no redaction.
type logLine struct {
	level   slog.Level
	message string
	attrs   []slog.Attr
}

func (logLine) event() {}

// cutLines returns one line for each piece of work that was cut and is listed, and one for the rest.
func cutLines(part string, listed []Work, unlisted int, fatal bool) (lines []logLine) {
	level := slog.LevelWarn
	if fatal {
		level = slog.LevelError
	}
	for _, w := range listed {
		message := messageCut
		if w.Abandoned {
			message = "cut and abandoned"
		}
		lines = append(lines, logLine{level, message, w.attrs()})
	}
	if unlisted > 0 {
		lines = append(lines, logLine{level, messageCut, []slog.Attr{slog.String("part", part), slog.Int("more", unlisted)}})
	}
	return lines
}

// A logger turns events into lines of log.
type logger struct {
	out      *slog.Logger
	reporter func(Failure)
	journal  *journal
	stopping context.Context
	platform string

	// These are fixed once the app has started.
	plan      settings.Plan
	extra     []slog.Handler
	correlate func(door.Root) string
	successor bool

	trace atomic.Pointer[[]slog.Attr] // It names the start or shutdown that is under way.
}

// newLogger also adds the observers that the options ask for.
func newLogger(c *config, j *journal, stopping context.Context) *logger {
	l := &logger{out: c.logger, reporter: c.reporter, journal: j, stopping: stopping, platform: cmp.Or(c.resolved.Where.Name, "none")}
	j.addObserver(func(_ context.Context, e Event) error {
		l.event(e)
		return nil
	}, true)
	if c.reporter != nil {
		j.addObserver(func(_ context.Context, e Event) error {
			if f, ok := e.(Failure); ok {
				c.reporter(f)
			}
			return nil
		}, true)
	}
	if path := strings.TrimSpace(c.terminationLog); path != "" {
		j.addObserver(func(_ context.Context, e Event) error {
			r, ok := e.(*Report)
			if !ok {
				return nil
			}
			text := r.summary()
			return os.WriteFile(path, []byte(strings.ToValidUTF8(text[:min(len(text), terminationLogLimit)], "")), 0o644)
		}, false)
	}
	return l
}

// traceParent returns nothing if the step is not traced, or if the function given to Correlate fails.
func (l *logger) traceParent(e StepBegan) (traceParent string) {
	if l.correlate != nil {
		root := door.Root{Name: e.Name, Phase: string(e.Phase), Start: e.Start, Link: e.Link}
		traceParent, _ = ask(guard{journal: l.journal, phase: e.Phase, label: "Correlate"}, func() string { return l.correlate(root) })
	}
	return traceParent
}

func (l *logger) follow(e StepBegan) {
	if fields := strings.Split(l.traceParent(e), "-"); len(fields) == 4 {
		l.trace.Store(&[]slog.Attr{slog.String("trace_id", fields[1]), slog.String("span_id", fields[2])})
	}
}

// destination looks the default logger up late, so that main may set it after New.
func (l *logger) destination() *slog.Logger { return cmp.Or(l.out, slog.Default()) }

// showsErrors reports whether a line at the level ERROR is sure to be seen. The handler that slog
// begins with writes through package log, where a redirection has no levels and may drop it.
func (l *logger) showsErrors() bool {
	handler := l.destination().Handler()
	if fmt.Sprintf("%T", handler) == "*slog.defaultHandler" && log.Writer() != os.Stderr && log.Writer() != os.Stdout {
		return false
	}
	return handler.Enabled(context.Background(), slog.LevelError)
}

// explainFailure writes why the process is about to exit with an error, unless the log has said so.
func (l *logger) explainFailure(r *Report) {
	writing := call.Start(context.Background(), nil, func(context.Context) error {
		if r.Err() == nil || l.showsErrors() {
			return nil
		}
		_, err := os.Stderr.WriteString(r.summary())
		return err
	})
	latch.ClosedWithin(writing.Done(), longestLinger) // A full pipe must not hold the exit.
}

// line leaves out the attributes that are empty strings.
func (l *logger) line(level slog.Level, message string, attrs ...slog.Attr) {
	log := l.destination()
	if len(l.extra) > 0 {
		log = slog.New(slog.NewMultiHandler(append([]slog.Handler{log.Handler()}, l.extra...)...))
	}
	if l.successor { // Its lines are mixed with the old process's.
		attrs = append(attrs, slog.Int("pid", os.Getpid()))
	}
	if trace := l.trace.Load(); trace != nil {
		attrs = append(attrs, *trace...)
	}
	attrs = slices.DeleteFunc(attrs, func(a slog.Attr) bool { return a.Value.Kind() == slog.KindString && a.Value.String() == "" })
	log.LogAttrs(context.WithValue(context.Background(), door.OwnLine{}, true), level, message, attrs...)
}

func (l *logger) failure(f Failure) {
	level, message := slog.LevelWarn, warningMessage(f)
	if message == messageCut {
		return
	}
	if f.Fatal {
		level, message = slog.LevelError, "failed"
	}
	l.line(level, message, slog.String("phase", string(f.Phase)), slog.String("part", f.Part),
		slog.Any("error", f.Err), slog.String("stack", f.Stack))
}

// warningMessage returns the constant message for the kind of warning that f is.
func warningMessage(f Failure) string {
	switch message := warning.Message(f.Err); {
	case message != "":
		return message
	case f.Phase == PhaseReload, f.Phase == PhaseUpgrade, f.Phase == PhaseWithdraw, f.Phase == PhaseFlush:
		return string(f.Phase) + " failed"
	case errors.Is(f.Err, ErrAbandoned):
		return "abandoned"
	case errors.Is(f.Err, ErrCut):
		return "drain unfinished"
	case call.Crashed(f.Err):
		return "panic"
	}
	return "warning" // The program or an adapter gave it to Warn.
}

// reportLate sends f to the reporter or the log when their observers may have ended.
func (l *logger) reportLate(f Failure) *call.Call {
	return call.Start(context.Background(), nil, func(context.Context) error {
		f.Err = redact.Error(f.Err)
		if report := l.reporter; report != nil {
			report(f)
		} else {
			l.failure(f)
		}
		return nil
	})
}

func (l *logger) event(e Event) {
	part := func(name string) slog.Attr { return slog.String("part", name) }
	switch e := e.(type) {
	case StepBegan:
		l.stepBegan(e)
	case Step:
		l.stepEnded(e)
	case HealthChanged:
		l.health(e)
	case Failure:
		if l.reporter == nil {
			l.failure(e)
		}
	case logLine:
		l.line(e.level, e.message, slices.Clone(e.attrs)...)
	case Waiting:
		l.line(slog.LevelInfo, "waiting", append([]slog.Attr{slog.String("phase", string(e.Phase))}, e.For.attrs()...)...)
	case Retrying:
		if !e.quiet {
			l.line(slog.LevelWarn, "retrying", part(e.Part), slog.Int("attempt", e.Attempt), millis("in", e.Pause), slog.Any("error", e.Err))
		}
	case Restarting:
		if !e.quiet {
			l.line(slog.LevelWarn, "restarting", part(e.Part), millis("in", e.Pause), slog.Any("error", e.Err),
				slog.Int("attempt", e.Attempt), slog.String("stack", e.Stack))
		}
	case Standby:
		l.line(slog.LevelInfo, "standby", part(e.Part))
	case LeaseChanged:
		l.lease(e)
	case remark:
		l.line(e.level, "stopped with an error", part(e.part), slog.Any("error", e.err))
	case Finished:
		l.line(slog.LevelInfo, "finished", part(e.Part))
	case Replaced:
		l.line(slog.LevelInfo, "replaced", slog.Int("successor", e.PID))
	case *Report:
		attrs := []slog.Attr{duration("took", e.took().Round(time.Microsecond)), slog.Int("exit_code", e.ExitCode())}
		if !e.LastRequest.IsZero() {
			attrs = append(attrs, millis("last_request", e.lag()))
		}
		l.line(slog.LevelInfo, "stopped", attrs...)
	}
}

// duration gives d as text with its unit, since the JSON handler would write bare nanoseconds.
func duration(key string, d time.Duration) slog.Attr { return slog.String(key, d.String()) }

func millis(key string, d time.Duration) slog.Attr { return duration(key, d.Round(time.Millisecond)) }

// limits says which platform was assumed, and what the shutdown may take there.
func (l *logger) limits() []slog.Attr {
	attrs := []slog.Attr{slog.String("platform", l.platform)}
	if limit, ok := l.plan.PlatformLimit(); ok {
		attrs = append(attrs, duration("platform_limit", limit))
	}
	attrs = append(attrs, duration("delay", l.plan.Delay))
	if l.plan.LongestDelay > l.plan.Delay {
		attrs = append(attrs, duration("max_delay", l.plan.LongestDelay))
	}
	return append(attrs, duration("grace", l.plan.Grace), duration("max_shutdown", l.plan.Total()))
}

func (w Work) attrs() []slog.Attr {
	return []slog.Attr{
		slog.String("part", w.Part), slog.String("method", w.Method), slog.String("path", w.Path), millis("age", w.Age),
		slog.String("route", w.Route), slog.String("request_trace_id", w.TraceID), slog.String("stack", w.Stack),
	}
}

func (l *logger) stepBegan(e StepBegan) {
	switch {
	case e.Part != "":
	case e.Phase == PhaseStartup:
		l.follow(e)
		l.line(slog.LevelInfo, "starting", l.limits()...)
	case e.Phase == PhaseShutdown:
		l.follow(e)
		l.line(slog.LevelInfo, "stopping", slog.Any("cause", redact.Error(context.Cause(l.stopping))))
	case e.Phase == PhaseUpgrade:
		l.line(slog.LevelInfo, "upgrading")
	}
}

func (l *logger) stepEnded(e Step) {
	if len(l.extra) > 0 || l.destination().Enabled(context.Background(), slog.LevelDebug) {
		l.line(slog.LevelDebug, "step ended", slog.String("step", e.Name), duration("took", e.End.Sub(e.Start)))
	}
	switch {
	case e.Phase == PhaseStartup && e.Part == "":
		l.trace.Store(nil)
	case e.Phase == PhaseStartup && e.addr != nil && e.Err == nil:
		l.line(slog.LevelInfo, "listening", slog.String("part", e.Part), slog.String("addr", e.addr.String()))
	case e.Phase == PhaseClose && e.Part != "" && e.Err == nil:
		l.line(slog.LevelInfo, "closed", slog.String("part", e.Part), millis("took", e.End.Sub(e.Start)))
	case e.Phase == PhaseReload && e.Err == nil:
		l.line(slog.LevelInfo, "reloaded")
	}
}

func (l *logger) health(e HealthChanged) {
	culprit, _ := errors.AsType[*partError](e.Err)
	switch {
	case e.Part == "" && e.Healthy:
		l.line(slog.LevelInfo, "ready")
	case culprit != nil:
		l.line(slog.LevelInfo, "not ready", slog.String("part", culprit.part), slog.Any("cause", redact.Error(culprit.err)))
	case e.Part == "":
		l.line(slog.LevelInfo, "not ready", slog.Any("cause", e.Err))
	case e.Healthy:
		l.line(slog.LevelInfo, "healthy", slog.String("part", e.Part))
	default:
		l.line(slog.LevelWarn, "unhealthy", slog.String("part", e.Part), slog.Any("error", e.Err))
	}
}

func (l *logger) lease(e LeaseChanged) {
	switch part := slog.String("part", e.Part); {
	case e.Leading:
		l.line(slog.LevelInfo, "leading", part)
	case e.Err != nil:
		l.line(slog.LevelWarn, "lost the lease", part, slog.Any("error", e.Err))
	default:
		l.line(slog.LevelInfo, "no longer leading", part)
	}
}
