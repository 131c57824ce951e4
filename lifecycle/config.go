package lifecycle

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"
)

const (
	longestLimit = 24 * time.Hour
	noPlatform   = time.Duration(math.MinInt64)
)

type config struct {
	start, preStop, grace, force, close, flush time.Duration
	checkInterval, checkTimeout                time.Duration
	quiet, preStopMax, streamsOver, withdraw   time.Duration
	platform                                   time.Duration

	fromEnv                 bool
	signals                 []os.Signal
	ignoreRepeatedTERM      bool
	logger                  *slog.Logger
	reporter                func(Failure)
	terminationLog          string
	probePaths, probeAgents []string

	faults []error // in the options
}

// A limit is one duration in a config, with the two names that set it.
type limit struct {
	option, variable string
	value            *time.Duration
	zeroAllowed      bool
}

func (c *config) limits() []limit {
	return []limit{
		{"Timeout of PhaseStartup", "LASTCALL_START_TIMEOUT", &c.start, false},
		{"PreStopDelay", "LASTCALL_PRE_STOP_DELAY", &c.preStop, true},
		{"GracePeriod", "LASTCALL_GRACE_PERIOD", &c.grace, true},
		{"Timeout of PhaseForce", "LASTCALL_FORCE_TIMEOUT", &c.force, true},
		{"Timeout of PhaseClose", "LASTCALL_CLOSE_TIMEOUT", &c.close, true},
		{"Timeout of PhaseFlush", "LASTCALL_FLUSH_TIMEOUT", &c.flush, true},
		{"CheckTiming interval", "LASTCALL_CHECK_INTERVAL", &c.checkInterval, false},
		{"CheckTiming timeout", "LASTCALL_CHECK_TIMEOUT", &c.checkTimeout, false},
		{"PlatformLimit", "LASTCALL_PLATFORM_LIMIT", &c.platform, false},
		{"PreStopQuiet quiet", "LASTCALL_PRE_STOP_QUIET", &c.quiet, true},
		{"PreStopQuiet maximum", "LASTCALL_PRE_STOP_MAX", &c.preStopMax, true},
		{"EndStreamsOver", "LASTCALL_END_STREAMS_OVER", &c.streamsOver, true},
		{"Timeout of PhaseWithdraw", "LASTCALL_WITHDRAW_TIMEOUT", &c.withdraw, false},
	}
}

func defaultConfig() config {
	return config{
		start: time.Minute, grace: 10 * time.Second, force: time.Second,
		close: 5 * time.Second, flush: 2 * time.Second, withdraw: 2 * time.Second,
		checkInterval: time.Second, checkTimeout: time.Second,
		platform: noPlatform,
		signals:  []os.Signal{syscall.SIGTERM, os.Interrupt},
	}
}

// newConfig returns the settings and every fault in them. A bad limit keeps its
// default, so that the refusal can still be logged and pools closed.
func newConfig(opts []Option) (config, []error) {
	c, defaults := defaultConfig(), defaultConfig()
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&c)
		}
	}
	faults := c.faults
	fallbacks := defaults.limits()
	for i, l := range c.limits() {
		if err := l.resolve(c.fromEnv); err != nil {
			faults = append(faults, err)
			*l.value = *fallbacks[i].value
		}
	}
	if len(faults) == 0 {
		faults = c.contradictions()
	}
	return c, faults
}

// contradictions returns a fault for each pair of limits that cannot both hold.
func (c *config) contradictions() (faults []error) {
	limits := c.limits()
	name := func(value *time.Duration) string {
		l := limits[slices.IndexFunc(limits, func(l limit) bool { return l.value == value })]
		return fmt.Sprintf("%s (%s) of %v", l.option, l.variable, *value)
	}
	refuse := func(wrong bool, first *time.Duration, how string, second *time.Duration) {
		if wrong {
			faults = append(faults, fmt.Errorf("%s %s %s", name(first), how, name(second)))
		}
	}
	refuse(c.quiet > c.preStopMax, &c.quiet, "does not fit inside", &c.preStopMax)
	refuse(c.preStopMax > 0 && c.quiet == 0, &c.preStopMax, "must be 0s too, to turn the quiet time off with", &c.quiet)
	refuse(c.preStopMax > 0 && c.preStop > c.preStopMax, &c.preStop, "does not fit inside", &c.preStopMax)
	refuse(c.streamsOver > 0 && c.streamsOver >= c.grace, &c.streamsOver, "must be shorter than", &c.grace)
	return faults
}

func (l limit) resolve(fromEnv bool) error {
	source := fmt.Sprintf("%s is %v", l.option, *l.value)
	if text := os.Getenv(l.variable); fromEnv && strings.TrimSpace(text) != "" {
		source = fmt.Sprintf("%s=%.40q", l.variable, text)
		d, err := time.ParseDuration(tidyDuration(text))
		if err != nil {
			return fmt.Errorf("%s: want a duration with a unit, such as 15s or 500ms", source)
		}
		*l.value = d
	} else if *l.value == noPlatform && l.option == "PlatformLimit" {
		return nil
	}
	switch d := *l.value; {
	case d < 0 || d > longestLimit:
		return fmt.Errorf("%s: want a duration from 0s to 24h, such as 15s or 500ms", source)
	case d == 0 && !l.zeroAllowed:
		return fmt.Errorf("%s: want a duration above zero, such as 15s or 500ms", source)
	}
	return nil
}

// tidyDuration turns " 1M 30 s" into "1m30s". It keeps a space between two
// numbers, since "1 5s" could mean anything.
func tidyDuration(text string) string {
	var b strings.Builder
	afterNumber := false
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		if afterNumber && !unicode.IsLetter(rune(word[0])) {
			b.WriteByte(' ')
		}
		b.WriteString(word)
		afterNumber = !unicode.IsLetter(rune(word[len(word)-1]))
	}
	return b.String()
}
