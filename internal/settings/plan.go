package settings

import (
	"fmt"
	"time"

	"github.com/lastcall/lastcall/internal/warning"
)

const (
	// platformMargin is left between the end of the shutdown and the platform's limit.
	platformMargin = 500 * time.Millisecond
	leastFitGrace  = time.Second
	// roomyLimit is the platform limit that the defaults were chosen for.
	roomyLimit = 30 * time.Second
	// idleClose is the close limit that an app with no closer needs.
	idleClose = 100 * time.Millisecond
)

// Needs says which phases of the shutdown an app has a use for.
type Needs struct{ Withdraw, Delay, Close, Flush bool }

// A Plan is the limits of a shutdown, once they have been made to fit the platform's.
type Plan struct {
	Limits
	Needs Needs
	// DefaultDelay says that the delay is the platform's, and nobody asked for it.
	DefaultDelay bool
	// These say that the limit was not set, so the phase also gets what earlier ones left unused.
	GraceGrows, CloseGrows bool
	// Faults are the reasons not to start. Warnings name the limits that will not do what they seem to.
	Faults, Warnings []error
}

// PreStop returns the longest time that the shutdown can take before its drain.
func (p Plan) PreStop() time.Duration {
	if p.Needs.Withdraw {
		return p.Withdraw + p.LongestDelay
	}
	return p.LongestDelay
}

// Total returns the longest time that the shutdown can take.
func (p Plan) Total() time.Duration { return p.PreStop() + p.Grace + p.Force + p.Close + p.Flush }

// PlatformLimit returns the time after which the process is killed, if there is one.
func (p Plan) PlatformLimit() (limit time.Duration, ok bool) {
	return p.Platform, p.Platform != noLimit
}

// Plan returns the limits for an app that has those needs.
func (s Settings) Plan(needs Needs) Plan {
	p := Plan{Limits: s.Limits, Needs: needs, GraceGrows: s.asked.Grace == unset, CloseGrows: s.asked.Close == unset}
	p.DefaultDelay = s.asked.Delay == unset && s.asked.Quiet <= 0 && s.asked.LongestDelay <= 0
	if p.DefaultDelay && !needs.Delay {
		p.Delay, p.Quiet, p.LongestDelay = 0, 0, 0
	}
	p.LongestDelay = max(p.Delay, p.LongestDelay)
	p.checkZeros()
	if p.Platform == noLimit {
		return p
	}

	f := fitting{Plan: p, asked: s.asked}
	f.fit()
	switch {
	case f.excess() <= 0:
		return f.Plan
	case s.asked.Platform == unset:
		// The limits that were set are evidence that the platform's has been raised.
		p.Warnings = append(p.Warnings, warning.New("shutdown may outlast the platform's limit",
			fmt.Errorf("the shutdown can take %v, and by default %s kills a process after %v: set LASTCALL_PLATFORM_LIMIT to the real limit",
				p.Total(), s.Where.Name, p.Platform)))
	default:
		p.Faults = append(p.Faults, fmt.Errorf("the platform limit of %v (PlatformLimit or LASTCALL_PLATFORM_LIMIT) leaves less than %v of grace after "+
			"pre-stop %v, force %v, close %v, flush %v and a margin of %v: raise it or lower one of those",
			p.Platform, f.Grace, f.PreStop(), f.Force, f.Close, f.Flush, f.margin()))
	}
	return p
}

func (p *Plan) checkZeros() {
	noTime := func(err error) { p.Warnings = append(p.Warnings, warning.New("limit leaves no time", err)) }
	if p.Close == 0 {
		err := fmt.Errorf("%s leaves no time for any closer: want a duration above zero, such as 5s", p.describe(&p.Close))
		if p.Needs.Close {
			p.Faults = append(p.Faults, err)
			p.Close = Defaults().Close // What is open already must still be closed.
		} else {
			noTime(err)
		}
	}
	if p.Flush == 0 && p.Needs.Flush {
		noTime(fmt.Errorf("%s leaves no time for the functions given to OnFlush", p.describe(&p.Flush)))
	}
}

// A fitting is a plan that is being shortened to fit the platform's limit.
type fitting struct {
	Plan
	asked Limits
}

// fit shortens the limits, those that are missed least first, until the plan fits. A limit that
// was set is shortened only if the platform's was set too.
func (f *fitting) fit() {
	certain := f.asked.Platform != unset
	if !f.Needs.Close && f.asked.Close == unset {
		f.shorten(&f.Close, idleClose)
	}
	f.shortenAllButRequests(f.Platform)
	if f.asked.LongestDelay == unset {
		f.shorten(&f.LongestDelay, max(f.Delay, f.asked.Quiet))
	} else if certain {
		f.overrule("longest pre-stop delay", &f.LongestDelay, f.Delay)
	}
	if f.asked.Grace == unset {
		f.shorten(&f.Grace, (f.Platform / 3).Round(time.Millisecond))
	}
	f.shortenAllButRequests(f.Platform / 3)
	if !certain {
		return
	}
	if f.DefaultDelay {
		f.shorten(&f.LongestDelay, 0)
		f.Delay = min(f.Delay, f.LongestDelay)
	}
	f.overrule("grace period", &f.Grace, leastFitGrace)
}

// shortenAllButRequests leaves each phase that serves no requests, unless its limit was set, the
// share of limit that its default has of a roomy one.
func (f *fitting) shortenAllButRequests(limit time.Duration) {
	shorten := func(d *time.Duration, asked, usual time.Duration) {
		if asked == unset {
			share := time.Duration(float64(usual) * float64(limit) / float64(roomyLimit))
			f.shorten(d, max(share.Round(10*time.Millisecond), time.Millisecond))
		}
	}
	usual := Defaults()
	shorten(&f.Close, f.asked.Close, usual.Close)
	shorten(&f.Flush, f.asked.Flush, usual.Flush)
	shorten(&f.Force, f.asked.Force, usual.Force)
	if f.Needs.Withdraw {
		shorten(&f.Withdraw, f.asked.Withdraw, usual.Withdraw)
	}
}

func (f *fitting) margin() time.Duration { return min(platformMargin, f.Platform/10) }

func (f *fitting) excess() time.Duration { return f.Total() + f.margin() - f.Platform }

func (f *fitting) shorten(d *time.Duration, least time.Duration) {
	*d -= max(min(f.excess(), *d-least), 0)
}

// overrule is shorten with a warning, for a limit that the program counts on.
func (f *fitting) overrule(what string, d *time.Duration, least time.Duration) {
	before := *d
	f.shorten(d, least)
	if *d < before {
		f.Warnings = append(f.Warnings, warning.New("limit shortened",
			fmt.Errorf("%s shortened from %v to %v to fit the platform limit of %v", what, before, *d, f.Platform)))
	}
}
