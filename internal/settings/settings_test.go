package settings

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/platform"
)

// setVariables takes a list such as "GRACE_PERIOD=5s,PLATFORM=fly".
func setVariables(t *testing.T, variables string) {
	for variable := range strings.SplitSeq(variables, ",") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("LASTCALL_"+name, value)
	}
}

func TestPlans(t *testing.T) {
	const k8s = "PLATFORM=kubernetes,"
	// Each plan is the least delay, the quiet time and the longest delay, then grace, force, close and flush.
	for variables, want := range map[string]string{
		"PLATFORM=off":                       "0s 0s 0s, 10s 1s 5s 2s",
		"PLATFORM=kubernetes":                "5s 5s 11.5s, 10s 1s 5s 2s",
		"PLATFORM=ecs":                       "0s 0s 0s, 10s 1s 5s 2s",
		"PLATFORM=docker":                    "0s 0s 0s, 6.83s 330ms 1.67s 670ms",
		"PLATFORM=fly":                       "0s 0s 0s, 3.17s 170ms 830ms 330ms",
		"PLATFORM_LIMIT=1s":                  "0s 0s 0s, 630ms 30ms 170ms 70ms",
		"PLATFORM=docker,PLATFORM_LIMIT=off": "0s 0s 0s, 10s 1s 5s 2s",
		"PLATFORM=docker,GRACE_PERIOD=8s":    "0s 0s 0s, 8s 330ms 560ms 610ms",
		"PLATFORM=docker,CLOSE_TIMEOUT=3s":   "0s 0s 0s, 5.5s 330ms 3s 670ms",
		"PLATFORM=docker,GRACE_PERIOD=1m":    "0s 0s 0s, 1m0s 1s 5s 2s: set LASTCALL_PLATFORM_LIMIT",

		k8s + "PLATFORM_LIMIT=1m":  "5s 5s 15s, 10s 1s 5s 2s",
		k8s + "PLATFORM_LIMIT=5s":  "2.383s 5s 2.383s, 1.667s 60ms 280ms 110ms",
		k8s + "GRACE_PERIOD=20s":   "5s 5s 5s, 20s 1s 1.67s 1.83s",
		k8s + "PRE_STOP_DELAY=0s":  "0s 0s 0s, 10s 1s 5s 2s",
		k8s + "PRE_STOP_DELAY=8s":  "8s 0s 8s, 10s 1s 5s 2s",
		k8s + "PRE_STOP_DELAY=25s": "25s 0s 25s, 10s 1s 5s 2s: set LASTCALL_PLATFORM_LIMIT",
		k8s + "PRE_STOP_QUIET=off": "5s 0s 5s, 10s 1s 5s 2s",
		k8s + "PRE_STOP_QUIET=2s":  "0s 2s 11.5s, 10s 1s 5s 2s",
		k8s + "PRE_STOP_MAX=15s":   "5s 5s 15s, 10s 1s 1.67s 1.83s",

		"PLATFORM_LIMIT=30s,PRE_STOP_QUIET=1s,PRE_STOP_MAX=1m": "0s 1s 11.5s, 10s 1s 5s 2s: longest pre-stop delay shortened",
		"PLATFORM_LIMIT=10s,GRACE_PERIOD=1m":                   "0s 0s 0s, 8.61s 110ms 560ms 220ms: grace period shortened",
		"PLATFORM_LIMIT=10s,PRE_STOP_DELAY=9s":                 "9s 0s 9s, 10s 1s 5s 2s: less than 1s of grace",
	} {
		t.Run(variables, func(t *testing.T) {
			setVariables(t, variables)
			s := Resolve(Unset(), false, platform.Platform{})
			p := s.Plan(Needs{Delay: true, Close: true})
			limits, complaint, complains := strings.Cut(want, ": ")
			if got := fmt.Sprintf("%v %v %v, %v %v %v %v", p.Delay, p.Quiet, p.LongestDelay, p.Grace, p.Force, p.Close, p.Flush); got != limits {
				t.Errorf("got %s, want %s", got, limits)
			}
			complaints := fmt.Sprint(s.Faults, s.Ignored, p.Faults, p.Warnings)
			if !strings.Contains(complaints, complaint) || !complains && complaints != "[] [] [] []" {
				t.Errorf("the complaints are %s, want %q", complaints, complaint)
			}
		})
	}
}

func TestDefaultsFitEveryPlatformAndLeaveOverHalfToRequests(t *testing.T) {
	for _, where := range platform.All() {
		for bits := range 8 {
			needs := Needs{Withdraw: bits&1 != 0, Delay: bits&2 != 0, Close: bits&4 != 0}
			p := Resolve(Unset(), false, where).Plan(needs)
			forRequests := p.LongestDelay + p.Grace
			if p.Total() >= where.Limit || forRequests <= min(where.Limit/2, 9*time.Second) || len(p.Faults)+len(p.Warnings) > 0 {
				t.Errorf("%s: %+v", where.Name, p)
			}
			if wantDelay := needs.Delay && where.Lag > 0; wantDelay != (p.Delay >= 5*time.Second) {
				t.Errorf("%s, %+v: the delay is %v", where.Name, needs, p.Delay)
			}
		}
	}
}

func TestOneVariableChoosesThePlatform(t *testing.T) {
	guess := platform.All()[0]
	for text, want := range map[string]string{"": guess.Name, "auto": guess.Name, " OFF ": "", "none": "", "Fly.io": "fly"} {
		t.Setenv("LASTCALL_PLATFORM", text)
		if s := Resolve(Unset(), false, guess); s.Where.Name != want || len(s.Faults)+len(s.Ignored) > 0 {
			t.Errorf("%q gives %+v, want %q", text, s, want)
		}
	}
	t.Setenv("LASTCALL_PLATFORM", "mars")
	if faults := fmt.Sprint(Resolve(Unset(), false, guess).Faults); !strings.Contains(faults, `LASTCALL_PLATFORM="mars"`) {
		t.Errorf("the faults are %s", faults)
	}
}

func TestOffAndNone(t *testing.T) {
	set := Defaults()
	set.Delay, set.Quiet, set.LongestDelay, set.StreamsOver, set.Platform = time.Second, 2*time.Second, time.Minute, time.Second, time.Hour
	noQuiet := func(l *Limits) { l.Quiet, l.LongestDelay = 0, 0 }
	for variables, change := range map[string]func(*Limits){
		"PRE_STOP_QUIET=off": noQuiet, "PRE_STOP_MAX= OFF ": noQuiet, "PRE_STOP_QUIET=None,PRE_STOP_MAX=20s": noQuiet,
		"PRE_STOP_DELAY=none":  func(l *Limits) { l.Delay = 0 },
		"END_STREAMS_OVER=off": func(l *Limits) { l.StreamsOver = 0 },
		"PLATFORM_LIMIT=none":  func(l *Limits) { l.Platform = noLimit },
		// These could mean either no time or no limit.
		"GRACE_PERIOD=none": nil, "PRE_STOP_MAX=off,PRE_STOP_QUIET=2s": nil,
	} {
		t.Run(variables, func(t *testing.T) {
			setVariables(t, variables)
			got, want := Resolve(set, true, platform.Platform{}), set
			if change == nil {
				if name, _, _ := strings.Cut(variables, "="); !strings.Contains(fmt.Sprint(got.Faults), name) {
					t.Errorf("the faults are %v", got.Faults)
				}
				return
			}
			change(&want)
			if got.Limits != want || got.Faults != nil {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}
