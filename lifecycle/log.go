package lifecycle

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"time"
)

// terminationLogLimit is how much of a termination message Kubernetes keeps.
const terminationLogLimit = 4096

// observeBuiltIn adds the observers that options ask for.
func (a *App) observeBuiltIn() {
	hear := func(f func(Event)) {
		o := newObserver(func(_ context.Context, e Event) error { f(e); return nil })
		o.hearsFlush = true
		a.observers = append(a.observers, o)
	}
	hear(a.logEvent)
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

// log is looked up late, so that main may set the default logger after New.
func (c *config) log() *slog.Logger {
	if c.logger != nil {
		return c.logger
	}
	return slog.Default()
}

// report sends f to the reporter, which by default is the log.
func (c *config) report(f Failure) {
	if c.reporter != nil {
		c.reporter(f)
		return
	}
	level, message := slog.LevelWarn, "warning"
	if f.Fatal {
		level, message = slog.LevelError, "failed"
	}
	c.logAttrs(level, message, slog.String("phase", string(f.Phase)), slog.String("part", f.Part),
		slog.Any("error", f.Err), slog.String("stack", f.Stack))
}

// logAttrs leaves out the attributes that are empty strings.
func (c *config) logAttrs(level slog.Level, message string, attrs ...slog.Attr) {
	kept := attrs[:0]
	for _, attr := range attrs {
		if attr.Value.Kind() != slog.KindString || attr.Value.String() != "" {
			kept = append(kept, attr)
		}
	}
	c.log().LogAttrs(context.Background(), level, message, kept...)
}

func (a *App) logEvent(e Event) {
	c := &a.cfg
	switch e := e.(type) {
	case StepBegan:
		if e.Part == "" && e.Phase == PhaseStartup {
			c.log().Info("starting", "max_shutdown", a.MaxShutdown())
		} else if e.Phase == PhaseShutdown {
			c.log().Info("stopping", "cause", context.Cause(a.stopping))
		}
	case Step:
		c.log().Debug("step ended", "step", e.Name, "took", e.End.Sub(e.Start))
		if e.Phase == PhaseStartup && e.addr != nil {
			c.log().Info("listening", "part", e.Part, "addr", e.addr.String())
		}
	case HealthChanged:
		a.logHealth(e)
	case Failure:
		if c.reporter == nil {
			c.report(e)
		}
	case Work:
		message := "cut"
		if e.Abandoned {
			message = "cut and abandoned"
		}
		c.logAttrs(slog.LevelWarn, message, slog.String("part", e.Part), slog.String("method", e.Method),
			slog.String("path", e.Path), slog.Duration("age", e.Age.Round(time.Millisecond)), slog.String("stack", e.Stack))
	case *Report:
		c.log().Info("stopped", "took", e.took().Round(time.Microsecond), "exit_code", e.ExitCode())
	}
}

func (a *App) logHealth(e HealthChanged) {
	switch log := a.cfg.log(); {
	case e.Part == "" && e.Healthy:
		log.Info("ready")
	case e.Part == "":
		log.Info("not ready")
	case e.Healthy:
		log.Info("healthy", "part", e.Part)
	default:
		log.Warn("unhealthy", "part", e.Part, "error", e.Err)
	}
}
