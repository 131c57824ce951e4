package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// A PartOption configures one part. One that does not apply to that kind of part
// makes the start fail before anything has started.
type PartOption struct{ apply func(*part) }

// A policy is what the options say about a part.
type policy struct {
	optional, last, retries bool

	restarts              int
	restartPeriod         time.Duration
	reportsReady, endless bool

	interval, timeout   time.Duration // zero for the app's own
	failures, successes int           // zero if Thresholds was not given
	liveness            bool
	jitter              time.Duration
}

// optionFor returns an option that only the given kinds of part take.
func optionFor(name string, kinds []kind, set func(*policy) error) PartOption {
	return PartOption{func(p *part) {
		if !slices.Contains(kinds, p.kind) {
			p.faults = append(p.faults, fmt.Errorf("%s does not apply to this %s", name, p.kind))
		} else if err := set(&p.policy); err != nil {
			p.faults = append(p.faults, fmt.Errorf("%s: %w", name, err))
		}
	}}
}

func want(holds bool, what string) error {
	if holds {
		return nil
	}
	return errors.New("want " + what)
}

// After makes a part start after deps and stop before them, and lets it read
// their values with [Handle.Get]. Since a dependency is added before its
// dependants, there can be no cycle. Only servers, resources and workers can be
// depended on.
func After(deps ...Part) PartOption {
	return PartOption{func(p *part) {
		for _, dep := range deps {
			p.dependOn(dep)
		}
	}}
}

// Optional lets the app run, degraded, if the part fails or is unhealthy. Only
// optional parts may depend on it; others reach it with [Handle.Lookup].
func Optional() PartOption { return PartOption{func(p *part) { p.optional = true }} }

// StopLast keeps a server or worker going until all others have stopped, as an
// admin port needs. Its own work then gets 100 ms and is cancelled, which is
// reported and leaves the exit code alone. Any server or worker that it depends
// on must stop last too.
func StopLast() PartOption { return PartOption{func(p *part) { p.last = true }} }

// Retry makes a server, resource or announcement try again if its start fails,
// after a pause that grows from about 100 ms to 5 s. A panic and an error marked by
// [Final] are not retried, and a stop ends the wait at once.
//
// A required part tries until the start limit, and then fails with its last error.
// An [Optional] one goes on in the background, with that limit on each attempt: the
// app is degraded until it is up, and its dependants start then.
func Retry() PartOption {
	return optionFor("Retry", []kind{kindServer, kindResource, kindAnnouncement}, func(p *policy) error {
		p.retries = true
		return nil
	})
}

// Restart runs a worker again if it fails or panics, after a pause like that of
// [Retry], during which it is unhealthy. It dies as usual at a failure that would need
// more than n restarts within period, or that is marked by [Final].
func Restart(n int, period time.Duration) PartOption {
	return optionFor("Restart", []kind{kindWorker}, func(p *policy) error {
		p.restarts, p.restartPeriod = n, period
		return want(n > 0 && period > 0, "a count and a period above zero")
	})
}

// ReportsReady makes a worker count as up only once it has called [Ready], so that
// readiness and its dependants wait for that. It must do so within the start limit,
// and again after each restart.
func ReportsReady() PartOption {
	return optionFor("ReportsReady", []kind{kindWorker}, func(p *policy) error {
		p.reportsReady = true
		return nil
	})
}

// Endless makes it a failure for a worker to return nil before the run has begun.
// With [Restart], it is restarted.
func Endless() PartOption {
	return optionFor("Endless", []kind{kindWorker}, func(p *policy) error {
		p.endless = true
		return nil
	})
}

// Timing gives one check its own pause between runs and limit on each run, in place
// of those from [CheckTiming].
func Timing(interval, timeout time.Duration) PartOption {
	return optionFor("Timing", []kind{kindCheck}, func(p *policy) error {
		p.interval, p.timeout = interval, timeout
		return want(interval > 0 && timeout > 0, "an interval and a timeout above zero")
	})
}

// Thresholds makes a check or job unhealthy only after so many failures in a row,
// and healthy after so many successes in a row. Without it, both are 1 for a
// check, and a job's failures are only warnings.
func Thresholds(failures, successes int) PartOption {
	return optionFor("Thresholds", []kind{kindCheck, kindJob}, func(p *policy) error {
		p.failures, p.successes = failures, successes
		return want(failures > 0 && successes > 0, "counts above zero")
	})
}

// Liveness makes a required check fail the liveness probe as well as readiness. Use
// it only for what a restart of the process cures, such as a wedged loop. Liveness
// passes before the check has failed, and always once the run has begun.
func Liveness() PartOption {
	return optionFor("Liveness", []kind{kindCheck}, func(p *policy) error {
		p.liveness = true
		return nil
	})
}

// Jitter delays each run of a job, the first too, by a random time of up to d, so that
// replicas do not all run it at once.
func Jitter(d time.Duration) PartOption {
	return optionFor("Jitter", []kind{kindJob}, func(p *policy) error {
		p.jitter = d
		return want(d >= 0, "a duration that is not negative")
	})
}
