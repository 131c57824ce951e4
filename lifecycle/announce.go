package lifecycle

import (
	"context"
	"time"
)

// Announce adds an entry in a registry such as Consul or etcd. Register is called once
// the app is first ready, and has the start limit. If it fails, the part has died, as
// with [Fail]; under [Retry] it is tried until it succeeds, and the app is served meanwhile.
// The context of a register that succeeded stays live until the part closes.
//
// Withdraw is called when the run begins, before the pre-stop delay and while the ports
// still serve, and only if register succeeded and the app was not replaced. It has the
// limit of [PhaseWithdraw], and its failure is only a warning.
func (a *App) Announce(name string, register, withdraw func(context.Context) error, opts ...PartOption) Part {
	p := newPart(a, name, kindAnnouncement, opts)
	p.need(register != nil && withdraw != nil)
	entry := &announcement{part: p, register: register, withdraw: withdraw}
	entry.loop = newLoop(entry.run)
	p.serve(entry)
	a.graph.add(p)
	return p
}

type announcement struct {
	*loop
	part               *part
	register, withdraw func(context.Context) error
}

func (a *announcement) run(ctx context.Context, host *Host) {
	app := a.part.app
	if !app.health.awaitReadiness() {
		return
	}
	var marker Task
	registering := spawn(ctx, new(Task), func(ctx context.Context) error { return a.keepRegistering(ctx, host, &marker) })
	<-app.health.stopping.Done()

	limit, cancel := context.WithTimeout(host.untilCut(ctx), app.cfg.withdraw)
	defer cancel()
	if !closedBefore(registering.done, limit.Done()) {
		app.journal.fail(Failure{Part: a.part.name, Phase: PhaseWithdraw, Err: ErrAbandoned, Stack: app.journal.stacks.of(&marker)})
	} else if registering.err == nil && !app.health.replaced() {
		a.part.begin(PhaseWithdraw).callWithin(limit, a.withdraw, false)
	}
}

func (a *announcement) keepRegistering(ctx context.Context, host *Host, marker *Task) error {
	p, stopping := a.part, a.part.app.health.stopping
	var pauses backoff
	for attempt := 1; ; attempt++ {
		err := a.registerOnce(ctx, marker)
		switch {
		case err == nil || stopping.fired():
			return err
		case !p.retries || isFinal(err) || isPanic(err):
			Fail(host.life, err)
			return err
		}
		pause := pauses.next()
		p.app.journal.emit(Retrying{Part: p.name, Err: err, Attempt: attempt, Pause: pause})
		if !sleep(stopping, pause) {
			return err
		}
	}
}

func (a *announcement) registerOnce(ctx context.Context, marker *Task) error {
	p, attempt := a.part, latchUnder(ctx)
	defer context.AfterFunc(p.app.health.stopping, func() { attempt.fire(ErrStopping) })()
	defer time.AfterFunc(p.app.cfg.start, func() { attempt.fire(p.timedOut(nil)) }).Stop()
	err := spawn(attempt, marker, a.register).wait()
	if err != nil {
		attempt.fire(err)
	}
	return err
}
