package lifecycle

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
)

func TestEveryLimitHasAnOptionAndAVariable(t *testing.T) {
	const d = time.Minute
	for variable, test := range map[string]struct {
		option func(time.Duration) Option
		get    func(*config) time.Duration
	}{
		"START_TIMEOUT":    {func(d time.Duration) Option { return Timeout(PhaseStartup, d) }, func(c *config) time.Duration { return c.Start }},
		"WITHDRAW_TIMEOUT": {func(d time.Duration) Option { return Timeout(PhaseWithdraw, d) }, func(c *config) time.Duration { return c.Withdraw }},
		"FORCE_TIMEOUT":    {func(d time.Duration) Option { return Timeout(PhaseForce, d) }, func(c *config) time.Duration { return c.Force }},
		"CLOSE_TIMEOUT":    {func(d time.Duration) Option { return Timeout(PhaseClose, d) }, func(c *config) time.Duration { return c.Close }},
		"FLUSH_TIMEOUT":    {func(d time.Duration) Option { return Timeout(PhaseFlush, d) }, func(c *config) time.Duration { return c.Flush }},
		"CHECK_INTERVAL":   {func(d time.Duration) Option { return CheckTiming(d, time.Second) }, func(c *config) time.Duration { return c.CheckInterval }},
		"CHECK_TIMEOUT":    {func(d time.Duration) Option { return CheckTiming(time.Second, d) }, func(c *config) time.Duration { return c.CheckTimeout }},
		"PRE_STOP_QUIET":   {func(d time.Duration) Option { return PreStopQuiet(d, time.Hour) }, func(c *config) time.Duration { return c.Quiet }},
		"PRE_STOP_MAX":     {func(d time.Duration) Option { return PreStopQuiet(time.Second, d) }, func(c *config) time.Duration { return c.LongestDelay }},
		"PRE_STOP_DELAY":   {PreStopDelay, func(c *config) time.Duration { return c.Delay }},
		"GRACE_PERIOD":     {GracePeriod, func(c *config) time.Duration { return c.Grace }},
		"END_STREAMS_OVER": {EndStreamsOver, func(c *config) time.Duration { return c.StreamsOver }},
		"PLATFORM_LIMIT":   {PlatformLimit, func(c *config) time.Duration { return c.Platform }},
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv("LASTCALL_"+variable, "2m")
			for want, env := range map[time.Duration]Option{d: {}, 2 * d: FromEnv()} {
				if c := newConfig([]Option{env, GracePeriod(time.Hour), test.option(d)}); test.get(c) != want || c.faults != nil {
					t.Errorf("got %v, %v; want %v", test.get(c), c.faults, want)
				}
			}
			wantText(t, fmt.Sprint(newConfig([]Option{test.option(-time.Second)}).faults), " is -1s")
			wantText(t, fmt.Sprint(newConfig([]Option{test.option(math.MaxInt64)}).faults), "from 0s to 24h")
		})
	}
}

func TestVariablesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"": 7 * time.Second, "  ": 7 * time.Second, "0": 0, "0s": 0, " 15s\r\n": 15 * time.Second,
		"15S": 15 * time.Second, "15 s": 15 * time.Second, "1m 30s": 90 * time.Second, "1.5s": 1500 * time.Millisecond,
	} {
		t.Setenv("LASTCALL_GRACE_PERIOD", text)
		if c := newConfig([]Option{GracePeriod(7 * time.Second), FromEnv()}); c.Grace != want || c.faults != nil {
			t.Errorf("%q gives %v, %v; want %v", text, c.Grace, c.faults, want)
		}
	}
	for _, text := range []string{"15", "-5s", "soon", "1 5s", "1,5s", "25h", "9999999h"} {
		t.Setenv("LASTCALL_GRACE_PERIOD", text)
		bubble(t, func(t *testing.T, r *rig) {
			r.pool("db", succeed, succeed)
			wantText(t, fmt.Sprint(r.Start(t.Context())), fmt.Sprintf("LASTCALL_GRACE_PERIOD=%q", text), "such as 15s")
			r.wantNoted("")
		}, FromEnv())
	}
}

func TestZeroThatCannotWorkIsRefused(t *testing.T) {
	for _, opt := range []Option{Timeout(PhaseStartup, 0), CheckTiming(0, 1), CheckTiming(1, 0), PlatformLimit(0)} {
		faults := newConfig([]Option{opt}).faults
		wantText(t, fmt.Sprint(faults), "above zero")
	}
}

func TestTimeoutOfAPhaseWithNoLimitIsRefused(t *testing.T) {
	faults := newConfig([]Option{Timeout(PhaseRun, time.Second)}).faults
	wantText(t, fmt.Sprint(faults), `Timeout("run")`)
}

func TestPlatformLimit(t *testing.T) {
	if got := New().MaxShutdown(); got != 18*time.Second {
		t.Errorf("default MaxShutdown = %v", got)
	}
	for limit, grace := range map[time.Duration]time.Duration{30 * time.Second: 10 * time.Second, 10 * time.Second: 6830 * time.Millisecond} {
		bubble(t, func(t *testing.T, r *rig) {
			r.server(&fakeServer{name: "api", drain: r.hang})
			r.pool("db", succeed, r.hang)
			r.mustStart()
			r.Shutdown()
			r.wantAt("cut api", grace)
			r.wantNow(r.MaxShutdown() - r.config.Flush) // The closer kept its time.
			if r.MaxShutdown() >= limit {
				t.Errorf("under %v, MaxShutdown is %v", limit, r.MaxShutdown())
			}
		}, PlatformLimit(limit))
	}
	bubble(t, func(t *testing.T, r *rig) {
		wantText(t, fmt.Sprint(r.Start(t.Context())), "LASTCALL_PLATFORM_LIMIT", "less than 1s of grace")
	}, PlatformLimit(10*time.Second), PreStopDelay(9*time.Second))
}

func TestVariablesSetWhatTheCodeLeavesUnset(t *testing.T) {
	t.Setenv("LASTCALL_GRACE_PERIOD", "30s")
	t.Setenv("LASTCALL_PRE_STOP_DELAY", "5s")
	t.Setenv("LASTCALL_FORCE_TIMEOUT", "2s")
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: works(time.Hour)})
		r.mustStart()
		report := r.Shutdown()
		r.wantAt("cut api", 8*time.Second)
		wantText(t, report.String(), "LASTCALL_GRACE_PERIOD is ignored", "lifecycle.FromEnv")
		if strings.Contains(report.String(), "LASTCALL_FORCE_TIMEOUT") {
			t.Errorf("a variable that agrees with the code got a warning:\n%v", report)
		}
	}, GracePeriod(3*time.Second), Timeout(PhaseForce, 2*time.Second))
}

func TestNoTimeForClosersIsRefused(t *testing.T) {
	t.Setenv("LASTCALL_CLOSE_TIMEOUT", "0s")
	bubble(t, func(t *testing.T, r *rig) {
		r.OnClose("db", takes(time.Second))
		wantText(t, fmt.Sprint(r.Start(t.Context())), "LASTCALL_CLOSE_TIMEOUT", "no time for any closer")
		if report := r.Shutdown(); len(report.Failures) != 1 {
			t.Errorf("what was open already should have been closed:\n%v", report)
		}
	}, FromEnv())
	bubble(t, func(t *testing.T, r *rig) {
		r.OnFlush(succeed)
		r.mustStart()
		wantText(t, r.Shutdown().String(), "warning: startup: Timeout of PhaseClose", "no time for the functions given to OnFlush")
	}, FromEnv(), Timeout(PhaseFlush, 0))
}
