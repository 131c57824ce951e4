// Package settings holds an app's time limits. It reads them from the environment, checks
// them, and fits them inside the time that a platform allows.
package settings

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lastcall/lastcall/internal/platform"
)

const (
	longestLimit = 24 * time.Hour
	noLimit      = time.Duration(math.MinInt64)
	unset        = noLimit + 1

	// longestDefaultDelay bounds a delay that follows traffic, which one busy gRPC client uses up.
	longestDefaultDelay = 15 * time.Second
)

// Limits are the durations that options and variables set.
type Limits struct {
	Start, Withdraw                         time.Duration
	Delay, Quiet, LongestDelay              time.Duration
	Grace, StreamsOver, Force, Close, Flush time.Duration
	CheckInterval, CheckTimeout             time.Duration
	Platform                                time.Duration
}

// Defaults returns the limits of an app that sets none, and runs on no known platform.
func Defaults() Limits {
	return Limits{
		Start: time.Minute, Withdraw: 2 * time.Second,
		Grace: 10 * time.Second, Force: time.Second, Close: 5 * time.Second, Flush: 2 * time.Second,
		CheckInterval: time.Second, CheckTimeout: time.Second, Platform: noLimit,
	}
}

// Unset returns limits that say nothing, for options to fill in.
func Unset() (l Limits) {
	for _, s := range l.table() {
		*s.value = unset
	}
	return l
}

// A setting is one of the limits, with the two names that set it.
type setting struct {
	option, variable string
	value            *time.Duration
	aboveZero        bool
	canBeOff         bool
	off              time.Duration // This is the value that "off" and "none" stand for.
}

func (l *Limits) table() []setting {
	return []setting{
		{option: "Timeout of PhaseStartup", variable: "LASTCALL_START_TIMEOUT", value: &l.Start, aboveZero: true},
		{option: "Timeout of PhaseWithdraw", variable: "LASTCALL_WITHDRAW_TIMEOUT", value: &l.Withdraw, aboveZero: true},
		{option: "PreStopDelay", variable: "LASTCALL_PRE_STOP_DELAY", value: &l.Delay, canBeOff: true},
		{option: "PreStopQuiet quiet", variable: "LASTCALL_PRE_STOP_QUIET", value: &l.Quiet, canBeOff: true},
		{option: "PreStopQuiet maximum", variable: "LASTCALL_PRE_STOP_MAX", value: &l.LongestDelay, canBeOff: true},
		{option: "GracePeriod", variable: "LASTCALL_GRACE_PERIOD", value: &l.Grace},
		{option: "EndStreamsOver", variable: "LASTCALL_END_STREAMS_OVER", value: &l.StreamsOver, canBeOff: true},
		{option: "Timeout of PhaseForce", variable: "LASTCALL_FORCE_TIMEOUT", value: &l.Force},
		{option: "Timeout of PhaseClose", variable: "LASTCALL_CLOSE_TIMEOUT", value: &l.Close},
		{option: "Timeout of PhaseFlush", variable: "LASTCALL_FLUSH_TIMEOUT", value: &l.Flush},
		{option: "CheckTiming interval", variable: "LASTCALL_CHECK_INTERVAL", value: &l.CheckInterval, aboveZero: true},
		{option: "CheckTiming timeout", variable: "LASTCALL_CHECK_TIMEOUT", value: &l.CheckTimeout, aboveZero: true},
		{option: "PlatformLimit", variable: "LASTCALL_PLATFORM_LIMIT", value: &l.Platform, aboveZero: true, canBeOff: true, off: noLimit},
	}
}

func (l *Limits) settingOf(value *time.Duration) setting {
	table := l.table()
	return table[slices.IndexFunc(table, func(s setting) bool { return s.value == value })]
}

// describe names one of l's fields and its value, for a message.
func (l *Limits) describe(value *time.Duration) string {
	s := l.settingOf(value)
	return fmt.Sprintf("%s (%s) of %v", s.option, s.variable, *value)
}

// Settings are the limits that the program and its environment ask for, with defaults for the rest.
type Settings struct {
	Limits
	// Where is the platform that is assumed, or the zero Platform.
	Where platform.Platform
	// Faults are the reasons not to start, and Ignored names the variables that have no effect.
	Faults, Ignored []error

	asked Limits // A field is unset where Limits has a default.
}

// Resolve joins the program's limits with the environment's, which win only if envWins. A bad
// limit goes back to its default, so that the refusal can still be logged and pools closed.
func Resolve(code Limits, envWins bool, guess platform.Platform) Settings {
	s := Settings{asked: code, Ignored: unknownVariables()}
	where, err := choosePlatform(guess)
	s.Where = where
	if err != nil {
		s.Faults = append(s.Faults, err)
	}
	for _, limit := range s.asked.table() {
		if err := s.take(limit, envWins); err != nil {
			s.Faults = append(s.Faults, err)
			*limit.value = unset
		}
	}
	// The quiet time and its maximum are one feature, which either variable turns off. A quiet
	// time beside a maximum of "off" might mean an endless delay, and is left to be refused.
	quiet, longest := s.settingOf(&s.Quiet), s.settingOf(&s.LongestDelay)
	if (envWins || code.Quiet == unset) && (quiet.saysOff() || longest.saysOff() && quiet.text() == "") {
		s.asked.Quiet, s.asked.LongestDelay = 0, 0
	}
	s.fillIn()
	if len(s.Faults) == 0 {
		s.Faults = s.contradictions()
	}
	return s
}

// take gives the limit its value from the environment, or else checks the one from the program.
func (s *Settings) take(limit setting, envWins bool) error {
	if limit.text() != "" && (envWins || *limit.value == unset) {
		return limit.read()
	}
	if *limit.value == unset {
		return nil
	}
	if limit.text() != "" && !limit.agrees() {
		s.Ignored = append(s.Ignored, fmt.Errorf("%s is ignored, because the program sets that limit and does not use the option lifecycle.FromEnv", limit.variable))
	}
	return limit.check(fmt.Sprintf("%s is %v", limit.option, *limit.value))
}

// fillIn gives each limit what was asked, or else its default on the platform.
func (s *Settings) fillIn() {
	s.Limits = Defaults()
	if s.Where.Limit > 0 {
		s.Platform = s.Where.Limit
	}
	if lag := s.Where.Lag; lag > 0 {
		s.Delay, s.Quiet, s.LongestDelay = s.asked.defaultDelay(lag)
	}
	limits := s.table()
	for i, asked := range s.asked.table() {
		if *asked.value != unset {
			*limits[i].value = *asked.value
		}
	}
}

// defaultDelay returns the defaults that suit both the platform's lag and what l asks of the delay.
func (l *Limits) defaultDelay(lag time.Duration) (least, quiet, longest time.Duration) {
	switch {
	case l.Quiet > 0: // Whoever chooses a quiet time expects a stop to take no longer when it is quiet.
		return 0, 0, max(longestDefaultDelay, l.Quiet, l.Delay)
	case l.LongestDelay > 0:
		return min(lag, l.LongestDelay), min(lag, l.LongestDelay), 0
	case l.Delay != unset || l.Quiet == 0 || l.LongestDelay == 0: // The delay is to be a fixed one.
		return lag, 0, 0
	}
	return lag, lag, longestDefaultDelay
}

func (s setting) check(source string) error {
	switch d := *s.value; {
	case d < 0 || d > longestLimit:
		return fmt.Errorf("%s: want a duration from 0s to 24h, such as 15s or 500ms", source)
	case d == 0 && s.aboveZero:
		return fmt.Errorf("%s: want a duration above zero, such as 15s or 500ms", source)
	}
	return nil
}

// contradictions returns a fault for each pair of limits that cannot both hold.
func (l *Limits) contradictions() (faults []error) {
	refuse := func(wrong bool, first *time.Duration, how string, second *time.Duration) {
		if wrong {
			faults = append(faults, fmt.Errorf("%s %s %s", l.describe(first), how, l.describe(second)))
		}
	}
	refuse(l.Quiet > l.LongestDelay, &l.Quiet, "does not fit inside", &l.LongestDelay)
	refuse(l.LongestDelay > 0 && l.Quiet == 0, &l.LongestDelay, "must be 0s too, to turn the quiet time off with", &l.Quiet)
	refuse(l.LongestDelay > 0 && l.Delay > l.LongestDelay, &l.Delay, "does not fit inside", &l.LongestDelay)
	refuse(l.StreamsOver > 0 && l.StreamsOver >= l.Grace, &l.StreamsOver, "must be shorter than", &l.Grace)
	return faults
}
