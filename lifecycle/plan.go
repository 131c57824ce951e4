package lifecycle

import (
	"fmt"
	"time"
)

const (
	platformMargin = 500 * time.Millisecond
	leastFitGrace  = time.Second
)

// A plan is the limits of the run, once they have been made to fit the platform's.
type plan struct {
	withdraw, delay, longestDelay, grace, force, close, flush time.Duration
}

func (p plan) total() time.Duration {
	return p.withdraw + p.longestDelay + p.grace + p.force + p.close + p.flush
}

// plan takes time from the part of the delay that follows traffic, and then from the grace
// period: a request can be retried, but a pool that is killed half closed and a lost trace
// cannot. It returns a warning for each, or the limits as they are if they cannot fit.
func (c *config) plan(withdraws bool) (_ plan, shortened []error, unfit error) {
	asked := plan{0, c.preStop, max(c.preStop, c.preStopMax), c.grace, c.force, c.close, c.flush}
	if withdraws {
		asked.withdraw = c.withdraw
	}
	if c.platform == noPlatform {
		return asked, nil, nil
	}
	p := asked
	shorten := func(what string, d *time.Duration, least time.Duration) {
		if by := min(p.total()+platformMargin-c.platform, *d-least); by > 0 {
			shortened = append(shortened, fmt.Errorf("%s shortened from %v to %v to fit the platform limit of %v", what, *d, *d-by, c.platform))
			*d -= by
		}
	}
	shorten("longest pre-stop delay", &p.longestDelay, p.delay)
	shorten("grace period", &p.grace, leastFitGrace)
	if p.total()+platformMargin > c.platform {
		return asked, nil, fmt.Errorf("the platform limit of %v (PlatformLimit or LASTCALL_PLATFORM_LIMIT) leaves less than %v of grace after "+
			"pre-stop %v, force %v, close %v, flush %v and a margin of %v: raise it or lower one of those",
			c.platform, leastFitGrace, p.withdraw+p.delay, p.force, p.close, p.flush, platformMargin)
	}
	return p, shortened, nil
}
