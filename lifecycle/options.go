package lifecycle

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"
)

// An Option configures an [App]. Time limits run from zero to 24 hours, and zero
// means no time at all, never a default or no limit.
type Option struct{ apply func(*config) }

// PreStopDelay is how long the app keeps serving after it has stopped being
// ready, so that balancers can notice. The default is zero.
func PreStopDelay(d time.Duration) Option { return Option{func(c *config) { c.preStop = d }} }

// GracePeriod is how long all servers and workers together have to finish their
// work. The default is 10 seconds.
func GracePeriod(d time.Duration) Option { return Option{func(c *config) { c.grace = d }} }

// Timeout limits one of the other phases:
//
//   - PhaseStartup, one minute by default and never zero: the whole start.
//   - PhaseForce, one second: how long work that was cut has to return before it is
//     abandoned.
//   - PhaseClose, 5 seconds: all closers together. Each may use what remains, less a
//     reserve for each later one: 500 ms, or an equal share of half the limit if that
//     is less.
//   - PhaseFlush, 2 seconds: logs, telemetry and other observers at the end.
//
// For PhasePreStop and PhaseDrain it is [PreStopDelay] and [GracePeriod].
func Timeout(phase Phase, d time.Duration) Option {
	return Option{func(c *config) {
		limit := map[Phase]*time.Duration{
			PhaseStartup: &c.start, PhasePreStop: &c.preStop, PhaseDrain: &c.grace,
			PhaseForce: &c.force, PhaseClose: &c.close, PhaseFlush: &c.flush,
		}[phase]
		if limit == nil {
			c.faults = append(c.faults, fmt.Errorf("Timeout(%q): that phase has no limit of its own", phase))
			return
		}
		*limit = d
	}}
}

// CheckTiming sets the pause between two runs of a health check, and the limit on
// each run. Both are one second by default, and neither can be zero.
func CheckTiming(interval, timeout time.Duration) Option {
	return Option{func(c *config) { c.checkInterval, c.checkTimeout = interval, timeout }}
}

// PlatformLimit says how long the platform waits between asking the process to
// stop and killing it. If the run could end less than 500 ms before that, the
// app shortens the grace period and warns. It refuses to start if less than one
// second of grace would be left.
func PlatformLimit(d time.Duration) Option { return Option{func(c *config) { c.platform = d }} }

// FromEnv lets the environment override the time limits, wherever this option
// stands among the others. The variables are
// LASTCALL_START_TIMEOUT, LASTCALL_PRE_STOP_DELAY, LASTCALL_GRACE_PERIOD,
// LASTCALL_FORCE_TIMEOUT, LASTCALL_CLOSE_TIMEOUT, LASTCALL_FLUSH_TIMEOUT,
// LASTCALL_CHECK_INTERVAL, LASTCALL_CHECK_TIMEOUT and LASTCALL_PLATFORM_LIMIT.
// A value is a duration with a unit, such as 15s. An empty one is ignored.
func FromEnv() Option { return Option{func(c *config) { c.fromEnv = true }} }

// Signals replaces the signals that [App.Main] and [App.Run] stop on, which are
// SIGTERM and SIGINT by default. With no arguments no signal stops the app.
func Signals(signals ...os.Signal) Option {
	return Option{func(c *config) { c.signals = slices.Clone(signals) }}
}

// IgnoreRepeatedSIGTERM keeps SIGTERM from counting as a second or third signal,
// for platforms such as Heroku that may send it more than once.
func IgnoreRepeatedSIGTERM() Option { return Option{func(c *config) { c.ignoreRepeatedTERM = true }} }

// Logger sets where the app logs. The default is [slog.Default]. The run does
// not wait for the logger until the flush.
func Logger(l *slog.Logger) Option { return Option{func(c *config) { c.logger = l }} }

// Reporter sends failures and warnings to report instead of the logger. It is
// called like an observer: see [App.Observe].
func Reporter(report func(Failure)) Option { return Option{func(c *config) { c.reporter = report }} }

// TerminationLog writes the summary from [Report.String] to the file at path when the run ends,
// cut to the 4,096 bytes that Kubernetes keeps of /dev/termination-log. An empty
// path writes nothing.
func TerminationLog(path string) Option { return Option{func(c *config) { c.terminationLog = path }} }
