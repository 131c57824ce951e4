package lifecycle

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// terminationLogLimit is how much of a termination message Kubernetes keeps.
const terminationLogLimit = 4096

// LogTo sends the app's own lines of log to h as well as to its logger. It is for
// telemetry that is attached to an app; programs use [Logger].
func (a *App) LogTo(h slog.Handler) {
	a.graph.change(func() { a.run.log.extra = append(a.run.log.extra, h) })
}

// Correlate gives the function that names the trace of a start, shutdown or upgrade, as a
// W3C traceparent, or returns nothing if there is none. It is for telemetry that is
// attached to an app, and may be called on any goroutine, before or after the observers
// have heard of that step. The app's lines of log then carry trace_id and span_id, and a
// successor's start links to its upgrade.
func (a *App) Correlate(traceParent func(StepBegan) string) {
	a.graph.change(func() { a.run.log.correlate = traceParent })
}

// observeBuiltIn adds the observers that options ask for.
func observeBuiltIn(a *App) {
	hear := func(f func(Event)) {
		a.journal.addObserver(func(_ context.Context, e Event) error { f(e); return nil }, true)
	}
	hear(a.run.log.event)
	if a.cfg.reporter != nil {
		hear(func(e Event) {
			if f, ok := e.(Failure); ok {
				a.cfg.reporter(f)
			}
		})
	}
	if path := strings.TrimSpace(a.cfg.terminationLog); path != "" {
		a.Observe(func(_ context.Context, e Event) error {
			r, ok := e.(*Report)
			if !ok {
				return nil
			}
			text := r.summary()
			text = strings.ToValidUTF8(text[:min(len(text), terminationLogLimit)], "")
			return os.WriteFile(path, []byte(text), 0o644)
		})
	}
}

// A logger turns events into lines of log.
type logger struct {
	app       *App
	extra     []slog.Handler
	correlate func(StepBegan) string
	trace     atomic.Pointer[[]slog.Attr] // of the start or shutdown that is under way
}

func (l *logger) traceParent(e StepBegan) (traceParent string) {
	if l.correlate != nil {
		traceParent, _ = ask(func() string { return l.correlate(e) }) // The step goes on untraced.
	}
	return traceParent
}

func (l *logger) follow(e StepBegan) {
	if fields := strings.Split(l.traceParent(e), "-"); len(fields) == 4 {
		l.trace.Store(&[]slog.Attr{slog.String("trace_id", fields[1]), slog.String("span_id", fields[2])})
	}
}

// line leaves out the attributes that are empty strings.
func (l *logger) line(level slog.Level, message string, attrs ...slog.Attr) {
	log := l.app.cfg.logger
	if log == nil {
		log = slog.Default() // Looked up late, so that main may set it after New.
	}
	if len(l.extra) > 0 {
		log = slog.New(slog.NewMultiHandler(append([]slog.Handler{log.Handler()}, l.extra...)...))
	}
	if l.app.run.predecessor != nil { // Its lines are mixed with the old process's.
		attrs = append(attrs, slog.Int("pid", os.Getpid()))
	}
	if trace := l.trace.Load(); trace != nil {
		attrs = append(attrs, *trace...)
	}
	attrs = slices.DeleteFunc(attrs, func(a slog.Attr) bool { return a.Value.Kind() == slog.KindString && a.Value.String() == "" })
	log.LogAttrs(context.Background(), level, message, attrs...)
}

func (l *logger) failure(f Failure) {
	level, message := slog.LevelWarn, "warning"
	if f.Fatal {
		level, message = slog.LevelError, "failed"
	}
	l.line(level, message, slog.String("phase", string(f.Phase)), slog.String("part", f.Part),
		slog.Any("error", f.Err), slog.String("stack", f.Stack))
}

// reportLate sends f to the reporter or the log when their observers may have ended.
func (l *logger) reportLate(f Failure) *call {
	return spawn(context.Background(), new(Task), func(context.Context) error {
		if report := l.app.cfg.reporter; report != nil {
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
		if l.app.cfg.reporter == nil {
			l.failure(e)
		}
	case Work:
		message := "cut"
		if e.Abandoned {
			message = "cut and abandoned"
		}
		l.line(slog.LevelWarn, message, e.attrs()...)
	case Waiting:
		l.line(slog.LevelInfo, "waiting", append([]slog.Attr{slog.String("phase", string(e.Phase))}, e.For.attrs()...)...)
	case Retrying:
		l.line(slog.LevelWarn, "retrying", part(e.Part), slog.Int("attempt", e.Attempt), millis("in", e.Pause), slog.Any("error", e.Err))
	case Restarting:
		l.line(slog.LevelWarn, "restarting", part(e.Part), millis("in", e.Pause), slog.Any("error", e.Err), slog.String("stack", e.Stack))
	case Finished:
		l.line(slog.LevelInfo, "finished", part(e.Part))
	case Replaced:
		l.line(slog.LevelInfo, "replaced", slog.Int("successor", e.PID))
	case *Report:
		attrs := []slog.Attr{slog.Duration("took", e.took().Round(time.Microsecond)), slog.Int("exit_code", e.ExitCode())}
		if !e.LastRequest.IsZero() {
			attrs = append(attrs, millis("last_request", e.lag()))
		}
		l.line(slog.LevelInfo, "stopped", attrs...)
	}
}

func millis(key string, d time.Duration) slog.Attr {
	return slog.Duration(key, d.Round(time.Millisecond))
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
		l.line(slog.LevelInfo, "starting", slog.Duration("max_shutdown", l.app.MaxShutdown()))
	case e.Phase == PhaseShutdown:
		l.follow(e)
		l.line(slog.LevelInfo, "stopping", slog.Any("cause", context.Cause(l.app.health.stopping)))
	case e.Phase == PhaseUpgrade:
		l.line(slog.LevelInfo, "upgrading")
	}
}

func (l *logger) stepEnded(e Step) {
	l.line(slog.LevelDebug, "step ended", slog.String("step", e.Name), slog.Duration("took", e.End.Sub(e.Start)))
	switch {
	case e.Phase == PhaseStartup && e.Part == "":
		l.trace.Store(nil)
	case e.Phase == PhaseStartup && e.addr != nil && e.Err == nil:
		l.line(slog.LevelInfo, "listening", slog.String("part", e.Part), slog.String("addr", e.addr.String()))
	case e.Phase == PhaseReload && e.Err == nil:
		l.line(slog.LevelInfo, "reloaded")
	}
}

func (l *logger) health(e HealthChanged) {
	switch {
	case e.Part == "" && e.Healthy:
		l.line(slog.LevelInfo, "ready")
	case e.Part == "":
		l.line(slog.LevelInfo, "not ready")
	case e.Healthy:
		l.line(slog.LevelInfo, "healthy", slog.String("part", e.Part))
	default:
		l.line(slog.LevelWarn, "unhealthy", slog.String("part", e.Part), slog.Any("error", e.Err))
	}
}
