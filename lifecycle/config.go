package lifecycle

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode"
)

const (
	longestLimit   = 24 * time.Hour
	platformMargin = 500 * time.Millisecond
	leastFitGrace  = time.Second
	noPlatform     = time.Duration(math.MinInt64)
)

type config struct {
	start, preStop, grace, force, close, flush time.Duration
	checkInterval, checkTimeout                time.Duration
	platform                                   time.Duration

	fromEnv            bool
	signals            []os.Signal
	ignoreRepeatedTERM bool
	logger             *slog.Logger
	reporter           func(Failure)
	terminationLog     string

	faults    []error // in the options
	shortened error   // the warning, if the grace period was made to fit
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
	}
}

func defaultConfig() config {
	return config{
		start: time.Minute, grace: 10 * time.Second, force: time.Second,
		close: 5 * time.Second, flush: 2 * time.Second,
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
		if err := c.fitPlatform(); err != nil {
			faults = append(faults, err)
		}
	}
	return c, faults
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

func (c *config) maxShutdown() time.Duration {
	return c.preStop + c.grace + c.force + c.close + c.flush
}

// fitPlatform takes time only from the grace period: a request can be retried,
// but a pool that is killed half closed and a lost trace cannot.
func (c *config) fitPlatform() error {
	if c.platform == noPlatform {
		return nil
	}
	excess := c.maxShutdown() + platformMargin - c.platform
	if excess <= 0 {
		return nil
	}
	if c.grace-excess < leastFitGrace {
		return fmt.Errorf("the platform limit of %v (PlatformLimit or LASTCALL_PLATFORM_LIMIT) leaves less than %v of grace after "+
			"pre-stop %v, force %v, close %v, flush %v and a margin of %v: raise it or lower one of those",
			c.platform, leastFitGrace, c.preStop, c.force, c.close, c.flush, platformMargin)
	}
	c.shortened = fmt.Errorf("grace period shortened from %v to %v to fit the platform limit of %v", c.grace, c.grace-excess, c.platform)
	c.grace -= excess
	return nil
}
