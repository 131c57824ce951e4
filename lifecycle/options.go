package lifecycle

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/lastcall/lastcall/internal/known"
	"github.com/lastcall/lastcall/internal/platform"
	"github.com/lastcall/lastcall/internal/settings"
)

// A config is what the options say about an app.
type config struct {
	// The options write to Limits. New then fills in the defaults, and the start fits them to the platform.
	settings.Limits
	resolved settings.Settings // It never changes after New.

	fromEnv            bool
	signals            []os.Signal
	ignoreRepeatedTERM bool
	probes             known.Probes
	logger             *slog.Logger
	reporter           func(Failure)
	terminationLog     string
	faults             []error
}

func newConfig(opts []Option) *config {
	c := &config{Limits: settings.Unset(), signals: []os.Signal{syscall.SIGTERM, os.Interrupt}}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(c)
		}
	}
	process := platform.This()
	c.resolved = settings.Resolve(c.Limits, c.fromEnv, process.Guess())
	c.Limits = c.resolved.Limits
	c.faults = append(c.faults, c.resolved.Faults...)
	if c.resolved.Where.Name != "" || process.RepeatsSIGTERM() {
		c.ignoreRepeatedTERM = true
	}
	return c
}

// An Option configures an [App]. Time limits run from zero to 24 hours, and zero
// means no time at all, never a default or no limit.
//
// A limit that no option sets comes from its variable, which [FromEnv] lists, or else is a default
// that fits the platform: Kubernetes, Cloud Run, Fly.io, Nomad, ECS, Heroku or Docker. The platform
// is guessed from the environment. The variable LASTCALL_PLATFORM names it instead, or with "off"
// turns the guess off. [App.Plan] shows the result.
type Option struct{ apply func(*config) }

// PreStopDelay is how long the app keeps serving after it has stopped being
// ready, so that balancers can notice. The default is zero, except that in Kubernetes an
// app with a server has a delay of at least 5 seconds that follows traffic. Set alone, this
// makes the delay a fixed one.
func PreStopDelay(d time.Duration) Option { return Option{func(c *config) { c.Delay = d }} }

// PreStopQuiet makes the pre-stop delay follow traffic. It lasts at least [PreStopDelay],
// then until no request has arrived for quiet, counted from the start of the shutdown at the
// earliest, and never longer than maximum. Both zero turns that off, which is the default
// outside Kubernetes.
//
// Probes and scrapes are not traffic: those on the usual paths, those from well-known
// checkers, and all requests to a [StopLast] server. [ProbePaths] and [ProbeAgents] add more.
func PreStopQuiet(quiet, maximum time.Duration) Option {
	return Option{func(c *config) { c.Quiet, c.LongestDelay = quiet, maximum }}
}

// ProbePaths adds URL paths, or full gRPC methods, whose requests are not traffic for the
// pre-stop delay. One that ends in a slash covers all below it, except for "/" itself.
func ProbePaths(paths ...string) Option {
	return Option{func(c *config) {
		for _, path := range paths {
			c.probes.AddPath(path)
		}
	}}
}

// ProbeAgents adds the beginnings of user agents whose requests are not traffic for the
// pre-stop delay. Letter case does not matter.
func ProbeAgents(prefixes ...string) Option {
	return Option{func(c *config) {
		for _, prefix := range prefixes {
			c.probes.AddAgent(prefix)
		}
	}}
}

// EndStreamsOver makes each server end the contexts of [UntilDrain] evenly over d, so that
// its streams' clients do not all reach the other replicas at once. At least 100 end each
// second, so a few take no time. It must be shorter than the grace period. The default is
// zero, which ends them all at once. It also covers both EndAtDrain functions, and health watches.
func EndStreamsOver(d time.Duration) Option { return Option{func(c *config) { c.StreamsOver = d }} }

// GracePeriod is how long all servers and workers together have to finish their
// work. The default is 10 seconds, or less under a small platform limit, and also whatever
// time a delay that follows traffic has left unused.
func GracePeriod(d time.Duration) Option { return Option{func(c *config) { c.Grace = d }} }

// Timeout limits one of the other phases:
//
//   - PhaseStartup, one minute by default and never zero: the whole start.
//   - PhaseWithdraw, 2 seconds and never zero: withdrawing announcements, and releasing a lease.
//   - PhaseForce, one second: how long work that was cut has to return before it is
//     abandoned. Parts that must stop after it get equal shares.
//   - PhaseClose, 5 seconds: all closers together. Unless it is set, they also get the time
//     that the drain left unused, until a second signal. Each may use what remains, less a
//     reserve for each later one: 500 ms, or an equal share of half the limit if that
//     is less. A closer's context ends up to 100 ms before its time does, so that it can
//     return an error. An app that has a closer refuses a limit of zero.
//   - PhaseFlush, 2 seconds: logs, telemetry and other observers at the end.
//
// Under a small platform limit the last four defaults shrink in proportion.
// For PhasePreStop and PhaseDrain it is [PreStopDelay] and [GracePeriod].
func Timeout(phase Phase, d time.Duration) Option {
	return Option{func(c *config) {
		limit := map[Phase]*time.Duration{
			PhaseStartup: &c.Start, PhasePreStop: &c.Delay, PhaseDrain: &c.Grace,
			PhaseForce: &c.Force, PhaseClose: &c.Close, PhaseFlush: &c.Flush, PhaseWithdraw: &c.Withdraw,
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
	return Option{func(c *config) { c.CheckInterval, c.CheckTimeout = interval, timeout }}
}

// PlatformLimit says how long the platform waits between asking the process to
// stop and killing it, where that is not its default. The defaults shrink so that the shutdown
// ends 500 ms before the limit. If that is not enough, the app shortens the maximum of
// [PreStopQuiet], then the grace period, and warns. It refuses to start if less than one second
// of grace would be left. A limit that was only guessed does neither.
func PlatformLimit(d time.Duration) Option { return Option{func(c *config) { c.Platform = d }} }

// FromEnv lets the environment override the time limits that options set, wherever this option
// stands among them. Without it, a variable sets only a limit that no option does. The variables are
// LASTCALL_START_TIMEOUT, LASTCALL_WITHDRAW_TIMEOUT, LASTCALL_PRE_STOP_DELAY,
// LASTCALL_PRE_STOP_QUIET, LASTCALL_PRE_STOP_MAX, LASTCALL_GRACE_PERIOD, LASTCALL_END_STREAMS_OVER,
// LASTCALL_FORCE_TIMEOUT, LASTCALL_CLOSE_TIMEOUT, LASTCALL_FLUSH_TIMEOUT,
// LASTCALL_CHECK_INTERVAL, LASTCALL_CHECK_TIMEOUT and LASTCALL_PLATFORM_LIMIT.
//
// A value is a duration with a unit, such as 15s. The three for the pre-stop delay, and those
// for streams and the platform, may also be "off" or "none". An empty value is ignored, and any
// other LASTCALL_ variable gets a warning. So does one that an option overrules.
func FromEnv() Option { return Option{func(c *config) { c.fromEnv = true }} }

// Signals replaces the signals that [App.Main] and [App.Run] stop on, which are
// SIGTERM and SIGINT by default. With no arguments no signal stops the app.
func Signals(signals ...os.Signal) Option {
	return Option{func(c *config) { c.signals = slices.Clone(signals) }}
}

// IgnoreRepeatedSIGTERM keeps SIGTERM from counting as a second or third signal, for a supervisor
// that sends it more than once. That is the default on a known platform, under systemd and in a
// program that links go-zero.
func IgnoreRepeatedSIGTERM() Option { return Option{func(c *config) { c.ignoreRepeatedTERM = true }} }

// Logger sets where the app logs. The default is [slog.Default]. The shutdown does
// not wait for the logger until the flush.
func Logger(l *slog.Logger) Option { return Option{func(c *config) { c.logger = l }} }

// Reporter sends failures and warnings to report instead of the logger. It is
// called like an observer: see [App.Observe].
func Reporter(report func(Failure)) Option { return Option{func(c *config) { c.reporter = report }} }

// TerminationLog writes the summary from [Report.String] to the file at path when the shutdown ends,
// cut to the 4,096 bytes that Kubernetes keeps of /dev/termination-log. An empty
// path writes nothing.
func TerminationLog(path string) Option { return Option{func(c *config) { c.terminationLog = path }} }
