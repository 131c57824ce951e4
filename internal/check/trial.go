package check

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/lastcall/lastcall/internal/check/client"
)

const (
	// warmUp is the least time for which the load runs before the signal, beside four round trips.
	warmUp = 400 * time.Millisecond
	// patience is how long the check waits for something that ought to be quick.
	patience = 3 * time.Second
)

// A trial is one life of the program: start, load, signal and exit.
type trial struct {
	Config
	number  int
	process *process
	// servers are the descendants that listen on a target's port.
	servers []int
	// Every target has been answering under load since warmSince.
	loadedSince, warmSince time.Time
	seen                   observation
}

// run returns a halt, or the error of ctx.
func (t *trial) run(ctx context.Context) error {
	for _, e := range t.endpoints() {
		if e.listens(ctx) == nil {
			return halt{NotStarted, e.Addr + " answers before the program has started: stop what is listening there", nil}
		}
	}
	if err := t.runProgram(ctx); err != nil {
		return err
	}
	for _, tally := range t.seen.tallies {
		if tally.saidNotReady {
			return halt{Inconclusive, tally.target.Name + " is the readiness URL, which is meant to fail during a stop: give it to --ready, and load a URL that does the service's work", nil}
		}
	}
	return t.verify(ctx)
}

func (t *trial) runProgram(ctx context.Context) (err error) {
	t.Progress(t.number, "starting")
	cmd := exec.Command(t.Command[0], t.Command[1:]...)
	cmd.Env = append(os.Environ(), t.Env...)
	t.process, err = startProcess(cmd, &t.seen.output)
	if err != nil {
		return halt{NotStarted, "the program could not be started", err}
	}
	defer t.process.cleanUp()
	samples, err := t.awaitStart(ctx)
	if err != nil {
		return err
	}

	t.Progress(t.number, "loading")
	t.findServers()
	endWatches := t.startWatches(ctx)
	defer endWatches()
	l := startLoad(ctx, t.Config, samples, t.noteClose)
	defer l.end(0)
	if err := t.signalWhenWarm(ctx, l); err != nil {
		return err
	}

	t.Progress(t.number, "stopping")
	if err := t.followStop(ctx, l, endWatches); err != nil {
		return err
	}
	l.end(patience + 4*t.RoundTrip)
	for _, tally := range l.tallies {
		tally.settleDoubts()
	}
	t.seen.tallies = l.tallies
	return ctx.Err()
}

// awaitStart waits until the program is ready and every target has given a right answer.
func (t *trial) awaitStart(ctx context.Context) (samples []sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, t.StartLimit)
	defer cancel()
	if t.Ready != nil {
		if err := t.retry(ctx, t.Ready.isReady); err != nil {
			return nil, t.neverStarted(t.Ready.Name+" never became ready", err)
		}
	}
	for _, target := range t.Targets {
		if err := t.retry(ctx, target.listens); err != nil {
			return nil, t.neverStarted(target.Name+" never accepted a connection", err)
		}
		s, err := t.awaitAnswer(ctx, target)
		if err != nil {
			return nil, err
		}
		samples = append(samples, s)
	}
	return samples, nil
}

func (t *trial) neverStarted(problem string, err error) halt {
	if t.process.hasExited() {
		return halt{NotStarted, fmt.Sprintf("%s: the program ended first (%v)", problem, t.process.cmd.ProcessState), nil}
	}
	return halt{NotStarted, problem, err}
}

// awaitAnswer tries for a while, since a server may listen a little before it works.
func (t *trial) awaitAnswer(ctx context.Context, target *Target) (s sample, err error) {
	failing, giveUp := context.WithTimeout(ctx, patience)
	defer giveUp()
	if !target.surveyed && target.Protocol == client.GRPC {
		if err := t.retry(failing, func(context.Context) error { return target.describeMethod(ctx) }); err != nil {
			return s, err
		}
	}
	err = t.retry(failing, func(context.Context) (err error) {
		s, err = target.survey(ctx)
		return err
	})
	_, isWrong := errors.AsType[wrongAnswer](err)
	switch {
	case err == nil:
		target.surveyed = true
		return s, nil
	case t.process.hasExited():
		return s, t.neverStarted(target.Name+" never answered", err)
	case ctx.Err() != nil && !isWrong:
		return s, halt{Inconclusive, fmt.Sprintf("%s gave no right answer within the start limit of %v", target.label(), t.StartLimit), nil}
	}
	return s, target.unfit(err)
}

// retry tries until it succeeds, ctx ends or the program exits.
func (t *trial) retry(ctx context.Context, try func(context.Context) error) (err error) {
	for {
		latest := try(ctx)
		if latest == nil {
			return nil
		}
		if err == nil || ctx.Err() == nil { // The end of ctx says less than the failure before it.
			err = latest
		}
		if t.process.awaitExit(ctx, pollPause) || ctx.Err() != nil {
			return err
		}
	}
}

func (t *trial) findServers() {
	var ports []string
	for _, target := range t.Targets {
		_, port, _ := net.SplitHostPort(target.Addr) // NewTarget joined it.
		ports = append(ports, port)
	}
	t.servers = listenersAmong(t.process.family(), ports)
}

func (t *trial) startWatches(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	start := func(target *Target, poll func(context.Context) error) *watch {
		w := &watch{target: target}
		running.Go(func() { w.run(ctx, poll) })
		return w
	}
	if t.Ready != nil {
		t.seen.readiness = append(t.seen.readiness, start(t.Ready, t.Ready.isReady))
	}
	for _, target := range t.Targets {
		t.seen.ports = append(t.seen.ports, start(target, target.listens))
		if target.Protocol == client.GRPC && target.isReady(ctx) == nil {
			t.seen.readiness = append(t.seen.readiness, start(target, target.isReady))
		}
	}
	return func() {
		cancel()
		running.Wait()
	}
}
