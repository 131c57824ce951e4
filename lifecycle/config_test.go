package lifecycle

import (
	"fmt"
	"testing"
	"time"
)

func TestEveryLimitHasAnOptionAndAVariable(t *testing.T) {
	timeout := func(phase Phase) func(time.Duration) Option {
		return func(d time.Duration) Option { return Timeout(phase, d) }
	}
	options := []func(time.Duration) Option{
		timeout(PhaseStartup), PreStopDelay, GracePeriod, timeout(PhaseForce), timeout(PhaseClose), timeout(PhaseFlush),
		func(d time.Duration) Option { return CheckTiming(d, time.Second) }, func(d time.Duration) Option { return CheckTiming(time.Second, d) },
		PlatformLimit,
		func(d time.Duration) Option { return PreStopQuiet(d, time.Hour) }, func(d time.Duration) Option { return PreStopQuiet(time.Second, d) },
		func(d time.Duration) Option {
			return Option{func(c *config) { EndStreamsOver(d).apply(c); GracePeriod(time.Hour).apply(c) }}
		},
		timeout(PhaseWithdraw),
	}
	for i, l := range new(config).limits() {
		t.Run(l.option, func(t *testing.T) {
			t.Setenv(l.variable, "2m")
			for want, opts := range map[time.Duration][]Option{
				time.Minute:     {options[i](time.Minute), {}},
				2 * time.Minute: {FromEnv(), options[i](time.Minute)},
			} {
				if c, faults := newConfig(opts); *c.limits()[i].value != want || faults != nil {
					t.Errorf("got %v, %v; want %v", *c.limits()[i].value, faults, want)
				}
			}
			_, faults := newConfig([]Option{options[i](-time.Second)})
			wantText(t, fmt.Sprint(faults), l.option+" is -1s")
		})
	}
}

func TestVariablesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"": 7 * time.Second, "  ": 7 * time.Second, "0": 0, "0s": 0, " 15s\r\n": 15 * time.Second,
		"15S": 15 * time.Second, "15 s": 15 * time.Second, "1m 30s": 90 * time.Second, "1.5s": 1500 * time.Millisecond,
	} {
		t.Setenv("LASTCALL_GRACE_PERIOD", text)
		if c, faults := newConfig([]Option{GracePeriod(7 * time.Second), FromEnv()}); c.grace != want || faults != nil {
			t.Errorf("%q gives %v, %v; want %v", text, c.grace, faults, want)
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
		_, faults := newConfig([]Option{opt})
		wantText(t, fmt.Sprint(faults), "above zero")
	}
}

func TestTimeoutOfAPhaseWithNoLimitIsRefused(t *testing.T) {
	_, faults := newConfig([]Option{Timeout(PhaseRun, time.Second)})
	wantText(t, fmt.Sprint(faults), `Timeout("run")`)
}

func TestPlatformLimit(t *testing.T) {
	if got := New().MaxShutdown(); got != 18*time.Second {
		t.Errorf("default MaxShutdown = %v", got)
	}
	for limit, grace := range map[time.Duration]time.Duration{30 * time.Second: 10 * time.Second, 10 * time.Second: 1500 * time.Millisecond} {
		bubble(t, func(t *testing.T, r *rig) {
			r.server(&fakeServer{name: "api", drain: r.hang})
			r.pool("db", succeed, r.hang)
			r.mustStart()
			report := r.Shutdown()
			r.wantAt("cut api", grace)
			r.wantNow(grace + 6*time.Second) // The closer kept its time.
			warned := !report.Failures[0].Fatal
			if r.MaxShutdown() != grace+8*time.Second || warned != (grace < 10*time.Second) {
				t.Errorf("limit %v: MaxShutdown %v:\n%v", limit, r.MaxShutdown(), report)
			}
		}, PlatformLimit(limit))
	}
	bubble(t, func(t *testing.T, r *rig) {
		wantText(t, fmt.Sprint(r.Start(t.Context())), "LASTCALL_PLATFORM_LIMIT", "less than 1s of grace")
	}, PlatformLimit(10*time.Second), PreStopDelay(time.Second))
}
