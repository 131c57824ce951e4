package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const day = 24 * time.Hour

// A fakeStore first does what its field says, if anything, and fails if that does.
type fakeStore struct {
	read, write action

	mu    sync.Mutex
	times map[string]time.Time
}

func (s *fakeStore) at(job string) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.times[job]
}

func (s *fakeStore) LastRun(ctx context.Context, job string) (time.Time, error) {
	if s.read != nil {
		if err := s.read(ctx); err != nil {
			return time.Time{}, err
		}
	}
	return s.at(job), nil
}

func (s *fakeStore) SetLastRun(ctx context.Context, job string, at time.Time) error {
	if s.write != nil {
		if err := s.write(ctx); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.times == nil {
		s.times = make(map[string]time.Time)
	}
	s.times[job] = at.In(time.FixedZone("the store's", 5*3600))
	return nil
}

// A sharedLease is held by whichever app has put a token in it.
type sharedLease chan struct{}

func (l sharedLease) Acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l sharedLease) Keep(ctx context.Context) error { <-ctx.Done(); return nil }
func (l sharedLease) Release(context.Context) error  { <-l; return nil }

// A fleet is the replicas of one service, which has one job under a lease.
type fleet struct {
	t     *testing.T
	epoch time.Time
	lease sharedLease
	add   func(app *App, run action, opts ...PartOption)
	work  action

	mu   sync.Mutex
	runs []time.Duration // These are the beginnings of the runs that succeeded.
}

func newFleet(t *testing.T, add func(app *App, run action, opts ...PartOption)) *fleet {
	return &fleet{t: t, epoch: time.Now(), lease: make(sharedLease, 1), add: add, work: succeed}
}

func (f *fleet) start() *App {
	app := New(Logger(slog.New(slog.DiscardHandler)), GracePeriod(5*time.Second))
	f.add(app, func(ctx context.Context) error {
		began := time.Since(f.epoch)
		if err := f.work(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.runs = append(f.runs, began)
		return nil
	}, WhileHolding(app.Lease("leader", f.lease)))
	if err := app.Start(context.Background()); err != nil {
		f.t.Errorf("Start: %v", err)
	}
	synctest.Wait()
	return app
}

func (f *fleet) wantRuns(want ...time.Duration) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.runs, want) {
		f.t.Errorf("runs at %v, want %v", f.runs, want)
	}
}

// atThree reads its hour in the zone of its argument, as cron libraries do.
var atThree = scheduleFunc(func(after time.Time) time.Time {
	if after.Location() != time.Local {
		panic("the schedule was asked in " + after.Location().String())
	}
	return after.Add(-3 * time.Hour).Truncate(day).Add(day + 3*time.Hour)
})

func dailyFleet(t *testing.T, store JobStore, more ...PartOption) *fleet {
	return newFleet(t, func(app *App, run action, opts ...PartOption) {
		app.Every("job", day, run, append(append(opts, more...), Remember(store))...)
	})
}

func scheduledFleet(t *testing.T, schedule Schedule, store JobStore) *fleet {
	return newFleet(t, func(app *App, run action, opts ...PartOption) {
		app.OnSchedule("job", schedule, run, append(opts, Remember(store))...)
	})
}

func TestRolloutAddsNoRun(t *testing.T) {
	for name, test := range map[string]struct {
		opt  PartOption
		want []time.Duration
	}{
		"at once":        {want: []time.Duration{0, day, 2 * day}},
		"skipping first": {SkipFirstRun(), []time.Duration{day, 2 * day}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(5 * time.Hour) // The job counts from its first start, and not from midnight.
				f := dailyFleet(t, new(fakeStore), test.opt)
				replicas := []*App{f.start(), f.start(), f.start()}
				for range 5 {
					time.Sleep(10 * time.Hour)
					for i, old := range replicas {
						replicas[i] = f.start()
						old.Shutdown()
						time.Sleep(20 * time.Second)
					}
				}
				for _, app := range replicas {
					app.Shutdown()
				}
				f.wantRuns(test.want...)
			})
		})
	}
}

func TestMissedRunsAreMadeUpByOne(t *testing.T) {
	for _, gap := range []time.Duration{1500 * time.Millisecond, 3*day + time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			store := new(fakeStore)
			f, stop := scheduledFleet(t, atThree, store), 3*time.Hour-time.Second
			first := f.start()
			time.Sleep(stop)
			first.Shutdown()
			if !store.at("job").IsZero() {
				t.Error("a run is recorded that was never made")
			}
			time.Sleep(gap)
			defer f.start().Shutdown()
			time.Sleep(day)
			f.wantRuns(stop+gap, gap.Truncate(day)+day+3*time.Hour)
		})
	}
}

func TestRunThatIsCutIsMadeByTheNextLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := dailyFleet(t, new(fakeStore))
		f.work = func(ctx context.Context) error { _ = works(time.Minute)(ctx); return nil } // It returns nil when it is cut.
		first, second := f.start(), f.start()
		defer second.Shutdown()
		wantExit(t, first.Shutdown(), 1)
		time.Sleep(time.Hour)
		f.wantRuns(5 * time.Second)
	})
}

func TestFailedRunIsTriedAgainAndSaysWhen(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		store, retries := new(fakeStore), heard[Retrying](r)
		r.Every("job", 3*time.Hour, r.failsUntil(4*time.Hour), Remember(store))
		r.mustStart()
		time.Sleep(2 * time.Minute)
		r.wantHealth(true, true)
		r.wantRuns(time.Minute, errBoom, 3*time.Minute)
		if !store.at("job").IsZero() {
			t.Error("a run that failed is recorded")
		}
		time.Sleep(5 * time.Hour)
		r.wantHealth(true, false)
		r.wantRuns(243*time.Minute, nil, 423*time.Minute)
		var minutes []float64
		for _, e := range *retries {
			minutes = append(minutes, e.Pause.Minutes())
		}
		if got := fmt.Sprint(minutes); got != "[1 2 4 8 16 32 60 60 60]" {
			t.Errorf("the pauses were %s minutes", got)
		}
	})
}

func TestFailedRunWaitsNoLongerThanItsInterval(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Every("job", 10*time.Second, failBoom, Remember(new(fakeStore)))
		r.mustStart()
		time.Sleep(35 * time.Second)
		r.wantRuns(30*time.Second, errBoom, 40*time.Second)
	})
}

func TestNoRunBeginsWhileTheStoreIsDown(t *testing.T) {
	for name, outage := range map[string]action{"fails": failBoom, "is silent": works(time.Hour), "hangs": takes(90 * time.Minute), "panics": panicBoom} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				// The outage begins while the job waits, and ends an hour and a half after the run was due.
				r.Every("job", day, r.runs(succeed, succeed), Remember(&fakeStore{read: func(ctx context.Context) error {
					if now := time.Since(r.epoch); now > time.Hour && now < day+90*time.Minute {
						return outage(ctx)
					}
					return nil
				}}))
				r.mustStart()
				time.Sleep(day + time.Hour)
				r.wantHealth(true, true)
				r.wantNoted("run", "run 1")
				time.Sleep(time.Hour)
				r.wantHealth(true, false)
				r.wantNoted("run", "run 1", "run 2")
				wantExit(t, r.Shutdown(), 0)
			})
		})
	}
}

func TestRunIsRecordedBeforeTheLeaseIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(time.Second)
		f := dailyFleet(t, &fakeStore{write: func(context.Context) error {
			if time.Now().Before(back) {
				return errBoom
			}
			return nil
		}})
		first, second := f.start(), f.start()
		defer second.Shutdown()
		if !first.Snapshot().Degraded {
			t.Error("the app is not degraded, though its run is not recorded")
		}
		wantExit(t, first.Shutdown(), 0)
		time.Sleep(time.Hour)
		f.wantRuns(0)
	})
}

func TestRunThatCannotBeRecordedIsReportedAndNotRepeated(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		lease := r.lease(&fakeLease{keep: works(time.Minute)})
		r.Every("job", day, r.runs(succeed), Remember(&fakeStore{write: failBoom}), WhileHolding(lease))
		r.mustStart()
		time.Sleep(time.Hour)
		r.wantNoted("run", "run 1")
		wantText(t, r.Shutdown().String(), "could not be recorded, so another process may repeat it: SetLastRun: boom")
	})
}

func TestRunThatAnotherProcessMadeMeanwhileIsNotRepeated(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		store := new(fakeStore)
		r.Every("job", day, succeed, Remember(store))
		r.mustStart()
		time.Sleep(time.Hour)
		_ = store.SetLastRun(t.Context(), "job", time.Now()) // It cannot fail.
		time.Sleep(day - time.Minute)
		r.wantRuns(time.Hour, nil, day+time.Hour)
	})
}

func TestRecordFromTheFutureDoesNotSilenceAJob(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		store := &fakeStore{times: map[string]time.Time{"job": r.epoch.AddDate(1, 0, 0)}}
		r.OnSchedule("job", atThree, r.runs(succeed, succeed), Remember(store))
		r.mustStart()
		time.Sleep(2 * day)
		r.wantAt("run 1", 3*time.Hour)
		r.wantAt("run 2", day+3*time.Hour)
		wantText(t, r.Shutdown().String(), "in the future")
	})
}

func TestRememberedIntervalDoesNotDrift(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		store := &fakeStore{read: works(time.Millisecond), times: map[string]time.Time{"job": r.epoch}}
		r.Every("job", time.Hour, succeed, Remember(store), Jitter(10*time.Minute))
		r.mustStart()
		time.Sleep(day + 30*time.Minute)
		if at := store.at("job").Sub(r.epoch); at != day {
			t.Errorf("the last run counts as made at %v", at)
		}
	})
}

func TestFinalErrorOfAStoreKillsTheJob(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Every("job", day, succeed, Optional(), Remember(&fakeStore{read: func(context.Context) error { return Final(errBoom) }}))
		r.mustStart()
		r.wantHealth(true, true)
		if s := r.status("job"); s.State != StateFailed || !errors.Is(s.Err, errBoom) {
			t.Errorf("%+v", s)
		}
	})
}

// TestEachDueRunIsMadeOnce restarts replicas at generated moments around the hour, while runs
// fail or are cut and the store has outages.
func TestEachDueRunIsMadeOnce(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { checkFleet(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func checkFleet(t *testing.T, random *rand.Rand) {
	var downUntil atomic.Int64
	f := scheduledFleet(t, hourly, &fakeStore{write: works(time.Second), read: func(context.Context) error {
		if time.Now().UnixNano() < downUntil.Load() {
			return errBoom
		}
		return nil
	}})
	var attempts []action
	for range random.IntN(4) {
		// Each is so short, or so long, that no cut falls between its end and its record.
		attempts = append(attempts, oneOf(random, succeed, works(2*time.Second), works(10*time.Minute), failBoom))
	}
	f.work = inTurn(append(attempts, succeed)...)
	replicas := []*App{f.start(), f.start(), f.start()}
	due := []time.Duration{time.Hour, 2 * time.Hour}
	for _, at := range due {
		time.Sleep(time.Until(f.epoch.Add(at + oneOf(random, -3*time.Second, -time.Second, 0, time.Second))))
		downUntil.Store(time.Now().Add(oneOf(random, 0, 2*time.Second, 20*time.Second)).UnixNano())
		for range random.IntN(5) {
			i := random.IntN(len(replicas))
			replicas[i].Shutdown()
			time.Sleep(oneOf(random, 0, 500*time.Millisecond, 4*time.Second))
			replicas[i] = f.start()
		}
	}
	time.Sleep(30 * time.Minute)
	for _, app := range replicas {
		app.Shutdown()
	}
	for i, began := range f.runs {
		f.runs[i] = began.Truncate(time.Hour)
	}
	f.wantRuns(due...)
}
