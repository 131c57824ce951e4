package lifecycle_test

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
)

// lastRuns is a store for one job in one process. A real one lives in a database.
type lastRuns map[string]time.Time

func (l lastRuns) LastRun(_ context.Context, job string) (time.Time, error) { return l[job], nil }

func (l lastRuns) SetLastRun(_ context.Context, job string, at time.Time) error {
	l[job] = at
	return nil
}

func ExampleRemember() {
	store := make(lastRuns)
	for deploy := range 3 {
		app := lifecycle.New(quiet)
		app.Every("report", 24*time.Hour, func(context.Context) error {
			fmt.Println("sent the report in deploy", deploy)
			return nil
		}, lifecycle.Remember(store))
		if err := app.Start(context.Background()); err != nil {
			fmt.Println(err)
		}
		for time.Until(app.Snapshot().Parts[0].NextRun) < time.Hour { // The job has yet to do what is due.
			time.Sleep(time.Millisecond)
		}
		app.Shutdown()
	}
	// Output: sent the report in deploy 0
}

func ExampleApp_RunNow() {
	app := lifecycle.New(quiet)
	reindex := app.Every("reindex", 24*time.Hour, func(context.Context) error {
		fmt.Println("reindexed")
		return nil
	}, lifecycle.SkipFirstRun(), lifecycle.Remember(make(lastRuns)))
	if err := app.Start(context.Background()); err != nil {
		fmt.Println(err)
	}
	defer app.Shutdown()

	// A handler would pass its request's context, and answer 409 to ErrStandby.
	fmt.Println(app.RunNow(context.Background(), reindex))
	// Output:
	// reindexed
	// <nil>
}
