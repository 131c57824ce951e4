package lifecycle

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"
)

// An Option configures an [App]. Time limits run from zero to 24 hours, and zero
// means no time at all, never a default or no limit.
type Option struct{ apply func(*config) }

// PreStopDelay is how long the app keeps serving after it has stopped being
// ready, so that balancers can notice. The default is zero.
func PreStopDelay(d time.Duration) Option { return Option{func(c *config) { c.preStop = d }} }

// PreStopQuiet makes the pre-stop delay follow traffic. It lasts at least [PreStopDelay],
// then until no request has arrived for quiet, counted from the start of the run at the
// earliest, and never longer than maximum. Both zero, the default, turns that off.
//
// Probes and scrapes are not traffic: those on the usual paths, those from well-known
// checkers, and all requests to a [StopLast] server. [ProbePaths] and [ProbeAgents] add more.
func PreStopQuiet(quiet, maximum time.Duration) Option {
	return Option{func(c *config) { c.quiet, c.preStopMax = quiet, maximum }}
}

// ProbePaths adds URL paths, or full gRPC methods, whose requests are not traffic for the
// pre-stop delay. One that ends in a slash covers all below it, except for "/" itself.
func ProbePaths(paths ...string) Option {
	return Option{func(c *config) {
		for _, path := range paths {
			if strings.TrimSpace(path) != "" {
				c.probePaths = append(c.probePaths, tidyProbePath(path))
			}
		}
	}}
}

// ProbeAgents adds the beginnings of user agents whose requests are not traffic for the
// pre-stop delay. Letter case does not matter.
func ProbeAgents(prefixes ...string) Option {
	return Option{func(c *config) {
		for _, prefix := range prefixes {
			if prefix = strings.ToLower(strings.TrimSpace(prefix)); prefix != "" {
				c.probeAgents = append(c.probeAgents, prefix)
			}
		}
	}}
}

// EndStreamsOver makes each server end the contexts of [UntilDrain] evenly over d, so that
// its streams' clients do not all reach the other replicas at once. At least 100 end each
// second, so a few take no time. It must be shorter than the grace period. The default is
// zero, which ends them all at once.
func EndStreamsOver(d time.Duration) Option { return Option{func(c *config) { c.streamsOver = d }} }

// GracePeriod is how long all servers and workers together have to finish their
// work. The default is 10 seconds.
func GracePeriod(d time.Duration) Option { return Option{func(c *config) { c.grace = d }} }

// Timeout limits one of the other phases:
//
//   - PhaseStartup, one minute by default and never zero: the whole start.
//   - PhaseWithdraw, 2 seconds and never zero: withdrawing announcements.
//   - PhaseForce, one second: how long work that was cut has to return before it is
//     abandoned. Parts that must stop after it get equal shares.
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
			PhaseForce: &c.force, PhaseClose: &c.close, PhaseFlush: &c.flush, PhaseWithdraw: &c.withdraw,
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
// app shortens the maximum of [PreStopQuiet], then the grace period, and warns.
// It refuses to start if less than one
// second of grace would be left.
func PlatformLimit(d time.Duration) Option { return Option{func(c *config) { c.platform = d }} }

// FromEnv lets the environment override the time limits, wherever this option
// stands among the others. The variables are
// LASTCALL_START_TIMEOUT, LASTCALL_WITHDRAW_TIMEOUT, LASTCALL_PRE_STOP_DELAY,
// LASTCALL_PRE_STOP_QUIET, LASTCALL_PRE_STOP_MAX, LASTCALL_GRACE_PERIOD, LASTCALL_END_STREAMS_OVER,
// LASTCALL_FORCE_TIMEOUT, LASTCALL_CLOSE_TIMEOUT, LASTCALL_FLUSH_TIMEOUT,
// LASTCALL_CHECK_INTERVAL, LASTCALL_CHECK_TIMEOUT and LASTCALL_PLATFORM_LIMIT.
// A value is a duration with a unit, such as 15s. An empty one is ignored, and any
// other LASTCALL_ variable gets a warning.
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
