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

// A policy is what the options say about a part. A zero field was not set.
type policy struct {
	optional, first, last, retries bool

	restarts                       int
	restartPeriod                  time.Duration
	forever, reportsReady, endless bool

	interval, timeout   time.Duration
	failures, successes int
	liveness, skipFirst bool
	jitter              time.Duration

	store JobStore

	lease             *lease
	readyWhileLeading bool
}

// partOption returns an option that the table of kinds must allow. If valid is false, the
// part is refused, and wanted says what the option needs.
func partOption(name string, valid bool, wanted string, set func(*part)) PartOption {
	return PartOption{func(p *part) {
		switch {
		case !slices.Contains(p.traits.options, name):
			p.refuse(fmt.Errorf("%s does not apply to this %s", name, p.traits.name))
		case !valid:
			p.refuse(fmt.Errorf("%s: want %s", name, wanted))
		default:
			set(p)
		}
	}}
}

// After makes a part start after deps and stop before them, and lets it read their values
// with [Handle.Get]. If one of them cannot start, neither can this part. Since a dependency is
// added before its dependants, there can be no cycle. Only servers, resources and workers can
// be depended on.
func After(deps ...Part) PartOption {
	return PartOption{func(p *part) { p.link(edgeStop|edgeStart|edgeRead, deps) }}
}

// StopBefore makes a part stop before others, and ties it to them in no other way. It does not
// wait for them to start, and is unharmed if they fail, so a required part may name optional ones.
//
// Workers stop after the servers and jobs without it. Give it to a worker that feeds another
// worker, or to a server whose worker must wait for it even if a request uses up the grace period.
func StopBefore(others ...Part) PartOption {
	return PartOption{func(p *part) { p.link(edgeStop, others) }}
}

// Optional lets the app run, degraded, if the part fails or is unhealthy. Only optional
// parts may name it in [After]; others reach it with [Handle.Lookup].
func Optional() PartOption { return PartOption{func(p *part) { p.optional = true }} }

// StopLast keeps a server or worker going until all others have stopped, as an admin port
// needs. Its own work then gets 100 ms and is cancelled, which is reported and leaves the exit
// code alone. Any server or worker that it depends on must stop last too. For a worker that
// needs longer, see [StopBefore].
func StopLast() PartOption { return PartOption{func(p *part) { p.last = true }} }

// StopFirst tells a worker to stop as soon as the shutdown begins, and not after the servers have
// drained. It is for a worker that no handler feeds, such as a consumer whose items are slow. The
// worker still waits for any part that names it in [After] or [StopBefore].
func StopFirst() PartOption {
	return partOption("StopFirst", true, "", func(p *part) { p.first = true })
}

// Retry makes a server, resource or announcement try again if its start fails,
// after a pause that grows from about 100 ms to 5 s. A panic and an error marked by
// [Final] are not retried, and a stop ends the wait at once.
//
// A required part tries until the start limit, and then fails with its last error.
// An [Optional] one goes on in the background, with that limit on each attempt: the
// app is degraded until it is up, and its dependants start then.
func Retry() PartOption { return partOption("Retry", true, "", func(p *part) { p.retries = true }) }

// Restart runs a worker again if it fails or panics, after a pause like that of [Retry]. The
// worker dies as usual at a failure that would need more than n restarts within period, or
// that is marked by [Final]. For a worker that must outlast an outage, use [RestartForever].
//
// After a failure the worker is unhealthy until it calls [Ready]. Without [ReportsReady], it
// is also healthy once it has stayed up for half a second, and for twice as long as its last
// restart did if that failed within 15 s.
func Restart(n int, period time.Duration) PartOption {
	return partOption("Restart", n > 0 && period > 0, "a count and a period above zero", func(p *part) { p.restarts, p.restartPeriod = n, period })
}

// RestartForever is [Restart] with no limit: only an error marked by [Final] ends the worker.
// The pause is short again after a run that was healthy for 5 s. Of the failures in a row, the
// log has the first, the second, the fourth, the eighth and so on. A worker that does not
// call [Ready] must stay up for at least 3 s to be healthy again.
//
// A required worker with [ReportsReady] must still be ready once within the start limit. An
// [Optional] one may take any time, and the app is degraded meanwhile.
func RestartForever() PartOption {
	return partOption("RestartForever", true, "", func(p *part) { p.forever = true })
}

// ReportsReady makes a worker count as up only once it has called [Ready], so that
// readiness and its dependants wait for that. It must do so within the start limit,
// and again after each restart.
func ReportsReady() PartOption {
	return partOption("ReportsReady", true, "", func(p *part) { p.reportsReady = true })
}

// Endless makes it a failure for a worker to return nil before the shutdown has begun.
// With [Restart] or [RestartForever], it is restarted.
func Endless() PartOption { return partOption("Endless", true, "", func(p *part) { p.endless = true }) }

// WhileHolding makes a worker, a job or the function of [App.Once] run only while this process
// holds the lease, which must come from [App.Lease]. Until then the part is a healthy standby.
//
// If the lease is lost, the work's context ends at once with the cause [ErrLeaseLost], and so do
// those of [UntilCut], [Go] and [Do]. A worker or job begins afresh when the lease is won again.
// Work that is still running a grace period after the loss stops the app, with exit code 1.
func WhileHolding(lease Part) PartOption {
	l := leaseOf(lease)
	return partOption("WhileHolding", l != nil, "a part that App.Lease returned", func(p *part) {
		if p.lease != nil && p.lease != l {
			p.refuse(errors.New("WhileHolding: a part can hold only one lease"))
		}
		p.lease = l
		p.link(edgeStop|edgeStart, []Part{lease})
	})
}

// ReadyWhileLeading makes the app ready only while it holds the lease, so that a balancer sends
// its traffic to one active replica. The app bids while it would otherwise be ready, and gives the
// lease up if a required part becomes unhealthy. A passive replica stays live.
//
// A passive replica does not become ready until the active one stops, so a rollout must not wait
// for that. Readiness only steers traffic: a replica serves whatever still reaches it.
func ReadyWhileLeading() PartOption {
	return partOption("ReadyWhileLeading", true, "", func(p *part) { p.readyWhileLeading = true })
}

// Timing gives one check its own pause between runs and limit on each run, in place
// of those from [CheckTiming].
func Timing(interval, timeout time.Duration) PartOption {
	return partOption("Timing", interval > 0 && timeout > 0, "an interval and a timeout above zero", func(p *part) { p.interval, p.timeout = interval, timeout })
}

// Thresholds makes a check or job unhealthy only after so many failures in a row,
// and healthy after so many successes in a row. Unless the part is [Optional], that takes
// readiness away. Without it, both are 1, and a failing job only makes the app degraded.
func Thresholds(failures, successes int) PartOption {
	return partOption("Thresholds", failures > 0 && successes > 0, "counts above zero", func(p *part) { p.failures, p.successes = failures, successes })
}

// Liveness makes a required check fail the liveness probe as well as readiness. Use
// it only for what a restart of the process cures, such as a wedged loop. Liveness
// passes before the check has failed, and always once the shutdown has begun.
func Liveness() PartOption {
	return partOption("Liveness", true, "", func(p *part) { p.liveness = true })
}

// Jitter delays each run of a job, the first too, by a random time of up to d, so that
// replicas do not all run it at once.
func Jitter(d time.Duration) PartOption {
	return partOption("Jitter", d >= 0, "a duration that is not negative", func(p *part) { p.jitter = d })
}

// RunTimeout limits each run of a job, or the function of [App.Once]. At the limit the run's
// context ends and the run has failed. A run that ignores its context is reported with its
// stack, and no other begins until it has returned.
func RunTimeout(d time.Duration) PartOption {
	return partOption("RunTimeout", d > 0, "a duration above zero", func(p *part) { p.timeout = d })
}

// SkipFirstRun keeps a start from running a job of [App.Every]. The job runs at each multiple of
// its interval on the wall clock, as [time.Time.Truncate] counts them, so restarts cannot put it
// off: an hourly job runs on the hour, and a daily one at midnight UTC. With [Remember], the
// first run ever comes one interval after the first start.
func SkipFirstRun() PartOption {
	return partOption("SkipFirstRun", true, "", func(p *part) { p.skipFirst = true })
}

// Reannounce makes an announcement call its register function again at each interval, for a
// registry that forgets, as a Consul agent does when it restarts. A later call that fails is
// tried again as under [Retry]. No call begins once the shutdown has.
func Reannounce(interval time.Duration) PartOption {
	return partOption("Reannounce", interval > 0, "an interval above zero", func(p *part) { p.interval = interval })
}
