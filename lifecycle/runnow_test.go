package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestRunNowWaitsItsTurnAndSharesOneRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		job := r.Every("job", time.Hour, r.runs(works(time.Minute), failBoom, succeed))
		r.mustStart()
		synctest.Wait()
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				if err := r.RunNow(t.Context(), job); !errors.Is(err, errBoom) {
					t.Errorf("RunNow: %v", err)
				}
			})
		}
		callers.Wait()
		r.wantHealth(true, true)
		time.Sleep(time.Hour)
		r.wantAt("run 2", time.Minute)
		r.wantAt("run 3", time.Hour)
	})
}

func TestRunOutlivesTheCallThatAskedForItAndIsRemembered(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		store := &fakeStore{times: map[string]time.Time{"job": r.epoch}}
		job := r.Every("job", day, works(time.Minute), Remember(store))
		r.mustStart()
		time.Sleep(time.Hour)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := r.RunNow(impatient, job); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("RunNow: %v", err)
		}
		time.Sleep(time.Hour)
		r.wantRuns(time.Hour, nil, day+time.Hour)
		if at := store.at("job").Sub(r.epoch); at != time.Hour {
			t.Errorf("the store has %v", at)
		}
	})
}

func TestRunNowSaysWhyThereIsNoRun(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		ask := func(job Part, want string) {
			t.Helper()
			wantText(t, fmt.Sprint(r.RunNow(t.Context(), job)), want)
		}
		lease := r.lease(&fakeLease{acquire: works(time.Minute), keep: works(time.Minute)})
		leased := r.Every("leased", day, works(time.Hour), WhileHolding(lease))
		stranded := r.Every("stranded", day, r.runs(), Remember(&fakeStore{read: failBoom}))
		ended := r.OnSchedule("ended", scheduleFunc(func(time.Time) time.Time { return time.Time{} }), r.runs())
		orphan := r.Every("orphan", day, r.runs(), Optional(), After(r.pool("cache", failBoom, succeed, Optional())))
		var itself Part
		itself = r.OnSchedule("itself", hourly, func(ctx context.Context) error { return r.RunNow(ctx, itself) })
		r.mustStart()

		ask(leased, ErrStandby.Error())
		ask(lease, "needs a part that this app's Every")
		ask(nil, "needs a part that this app's Every")
		ask(stranded, "LastRun: boom")
		ask(ended, "has finished")
		ask(orphan, "has died")
		ask(itself, "would wait for itself")
		time.Sleep(time.Minute + time.Second)
		ask(leased, ErrStandby.Error()) // The lease is lost while it waits.
		r.wantNow(2 * time.Minute)
		r.Stop(nil)
		ask(itself, ErrStopping.Error())
		r.wantNoted("run")
	})
}
