package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"

	"github.com/lastcall/lastcall/lifecycle"
)

// An election is a lifecycle.Lease made of one of client-go's electors for each term.
type election struct {
	lock watchedLock
	// The elector outlasts a bid that fails, since it knows for how long the holder has been silent.
	elector *leaderelection.LeaderElector
	won     chan struct{}
	over    chan struct{} // It is closed when the elector has stopped bidding or renewing.
	resign  context.CancelFunc
}

func newElection(lock resourcelock.Interface) *election {
	return &election{lock: watchedLock{lock, make(chan error, 1)}}
}

func (e *election) newElector() (err error) {
	won := make(chan struct{})
	e.won = won
	// ReleaseOnCancel stays off. With it, the elector tries to release a lease that it has lost
	// before it says so, and the work would run on meanwhile.
	e.elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: e.lock, LeaseDuration: 15 * time.Second, RenewDeadline: 5 * time.Second, RetryPeriod: time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(won) },
			OnStoppedLeading: func() { close(e.over) },
		},
	})
	return err
}

func (e *election) Acquire(ctx context.Context) error {
	if e.elector == nil {
		if err := e.newElector(); err != nil {
			return lifecycle.Final(err)
		}
	}
	_ = e.lock.takeFailure() // It is from an earlier bid.
	bid, resign := context.WithCancel(ctx)
	e.over, e.resign = make(chan struct{}), resign
	go e.elector.Run(bid)

	var err error
	select {
	case <-e.won:
		e.elector = nil
		return nil
	case err = <-e.lock.failures:
	case <-ctx.Done():
		err = ctx.Err()
	}
	resign()
	<-e.over
	if e.elector.IsLeader() { // It may have won just as it was stopped.
		e.elector = nil
		if ctx.Err() != nil {
			return nil // The app is stopping, so it starts no work, and calls Release.
		}
	}
	return err
}

func (e *election) Keep(ctx context.Context) error {
	select {
	case <-e.over:
		if err := e.lock.takeFailure(); err != nil {
			return fmt.Errorf("could not renew it in time: %w", err)
		}
		return errors.New("another replica holds it")
	case <-ctx.Done():
		return nil
	}
}

// Release empties the Lease, so that the next leader need not wait for it to expire.
func (e *election) Release(ctx context.Context) error {
	e.resign()
	<-e.over
	// A renewal that was cancelled may still land, and come between the two calls.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := e.lock.Get(ctx)
		if err != nil || record.HolderIdentity != e.lock.Identity() {
			return err
		}
		record.HolderIdentity = ""
		return e.lock.Update(ctx, *record)
	})
}

// A watchedLock keeps the last of the API server's errors. The elector only logs them, so a
// replica that is refused would pass for a healthy standby.
type watchedLock struct {
	resourcelock.Interface
	failures chan error
}

func (l watchedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	l.note(err, apierrors.IsNotFound)
	return record, raw, err
}

func (l watchedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Create(ctx, record)
	l.note(err, apierrors.IsAlreadyExists)
	return err
}

func (l watchedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Update(ctx, record)
	l.note(err, apierrors.IsConflict)
	return err
}

// note keeps err, unless it is one that any election has. Calls of the lock never overlap.
func (l watchedLock) note(err error, isUsual func(error) bool) {
	if err != nil && !isUsual(err) {
		_ = l.takeFailure() // The newer one takes its place.
		l.failures <- err
	}
}

func (l watchedLock) takeFailure() error {
	select {
	case err := <-l.failures:
		return err
	default:
		return nil
	}
}
