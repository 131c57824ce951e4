package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

var quiet = lifecycle.Logger(slog.New(slog.DiscardHandler))

func Example() {
	app := lifecycle.New(quiet)
	db := lifecycle.Open(app, "db",
		func(context.Context) (string, error) { return "the database", nil },
		func(_ context.Context, db string) error { fmt.Println("closing", db); return nil })
	lifecycle.Open(app, "cache",
		func(ctx context.Context) (string, error) { return "a cache of " + db.Get(ctx), nil },
		func(_ context.Context, cache string) error { fmt.Println("closing", cache); return nil },
		lifecycle.After(db))

	// A program would call app.Main, and leave the rest to a signal.
	if err := app.Start(context.Background()); err != nil {
		fmt.Println(err)
	}
	fmt.Println("exit code", app.Shutdown().ExitCode())
	// Output:
	// closing a cache of the database
	// closing the database
	// exit code 0
}

func ExampleApp_Run() {
	app := lifecycle.New(quiet)
	app.OnClose("db", func(context.Context) error { return errors.New("still in use") })
	app.Stop(errors.New("new configuration"))

	report := app.Run(context.Background())
	fmt.Println(report.Cause)
	fmt.Println(report.Err())
	// Output:
	// new configuration
	// close db: still in use
}

func ExampleApp_Worker() {
	queue := make(chan string)
	app := lifecycle.New(quiet)
	app.Worker("consumer", func(ctx context.Context) error {
		for {
			select {
			case item := <-queue:
				app.Stop(nil) // Even a stop now leaves time for the item in hand.
				if lifecycle.UntilCut(ctx).Err() == nil {
					fmt.Println("there is still time for", item)
				}
			case <-ctx.Done():
				return nil
			}
		}
	})
	go func() { queue <- "tea" }()
	app.Run(context.Background())
	// Output: there is still time for tea
}

func ExampleApp_Every() {
	app := lifecycle.New(quiet)
	app.Every("sweep", time.Hour, func(context.Context) error {
		fmt.Println("the first run comes with readiness")
		app.Stop(nil)
		return nil
	})
	app.Run(context.Background())
	// Output: the first run comes with readiness
}

func ExampleApp_Check() {
	app := lifecycle.New(quiet)
	app.Check("search", func(context.Context) error { return errors.New("no route") }, lifecycle.Optional())
	app.Observe(func(_ context.Context, e lifecycle.Event) error {
		if change, ok := e.(lifecycle.HealthChanged); ok && change.Part == "search" {
			fmt.Println("degraded:", app.Snapshot().Degraded, "because:", change.Err)
			app.Stop(nil)
		}
		return nil
	})
	app.Run(context.Background())
	// Output: degraded: true because: no route
}

func ExampleGo() {
	app := lifecycle.New(quiet)
	app.OnClose("db", func(context.Context) error { fmt.Println("pool closed"); return nil })
	app.Worker("signup", func(ctx context.Context) error {
		defer app.Stop(nil)
		return lifecycle.Go(ctx, "welcome email", func(context.Context) error {
			time.Sleep(10 * time.Millisecond)
			fmt.Println("email sent")
			return nil
		})
	})
	app.Run(context.Background())
	// Output:
	// email sent
	// pool closed
}

func ExamplePlatformLimit() {
	app := lifecycle.New(lifecycle.GracePeriod(time.Minute), lifecycle.PlatformLimit(30*time.Second))
	fmt.Println(app.MaxShutdown())
	// Output: 29.5s
}

func ExampleRetry() {
	app, attempts := lifecycle.New(quiet), 0
	lifecycle.Open(app, "db", func(context.Context) (string, error) {
		attempts++
		if attempts < 3 {
			return "", errors.New("connection refused")
		}
		return "the database", nil
	}, nil, lifecycle.Retry())

	if app.Start(context.Background()) == nil {
		fmt.Println("up after", attempts, "attempts")
	}
	app.Shutdown()
	// Output: up after 3 attempts
}

func ExampleRestart() {
	app := lifecycle.New(quiet)
	app.Worker("consumer", func(context.Context) error {
		fmt.Println("subscribing")
		return errors.New("the broker hung up")
	}, lifecycle.Restart(1, time.Minute))

	fmt.Println("exit code", app.Run(context.Background()).ExitCode())
	// Output:
	// subscribing
	// subscribing
	// exit code 1
}

func ExampleApp_Announce() {
	app := lifecycle.New(quiet)
	app.OnClose("db", func(context.Context) error { fmt.Println("pool closed"); return nil })
	app.Announce("registry",
		func(context.Context) error { fmt.Println("registered"); app.Stop(nil); return nil },
		func(context.Context) error { fmt.Println("withdrawn"); return nil })
	app.Run(context.Background())
	// Output:
	// registered
	// withdrawn
	// pool closed
}

func ExampleApp_Reload() {
	app := lifecycle.New(quiet)
	app.OnReload("certificate", func(context.Context) error { return errors.New("it has expired") })
	if app.Start(context.Background()) == nil {
		fmt.Println(app.Reload(context.Background())) // Under app.Main, SIGHUP does this.
		fmt.Println("still ready:", app.Snapshot().Ready)
	}
	app.Shutdown()
	// Output:
	// reload certificate: it has expired
	// still ready: true
}

func ExampleApp_Once() {
	app := lifecycle.New()
	db := app.OnClose("db", func(context.Context) error { fmt.Println("closed"); return nil })
	app.Once("migrate", func(context.Context) error { fmt.Println("migrated"); return nil }, lifecycle.After(db))
	fmt.Println("exit code", app.Run(context.Background()).ExitCode()) // A program calls app.Main.
	// Output:
	// migrated
	// closed
	// exit code 0
}

// A token is a lease that the apps of one process share. A real one lives in a database.
type token chan struct{}

func (t token) Acquire(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
func (t token) Keep(ctx context.Context) error { <-ctx.Done(); return nil }
func (t token) Release(context.Context) error  { <-t; fmt.Println("released"); return nil }

func ExampleApp_Lease() {
	app := lifecycle.New()
	leader := app.Lease("leader", make(token, 1))
	app.Every("invoices", time.Hour, func(context.Context) error {
		fmt.Println("only the leader sends invoices")
		app.Stop(nil)
		return nil
	}, lifecycle.WhileHolding(leader))
	app.Run(context.Background())
	// Output:
	// only the leader sends invoices
	// released
}

// everyTenth is a schedule for each tenth of a second by the clock. Cron libraries provide others.
type everyTenth struct{}

func (everyTenth) Next(after time.Time) time.Time {
	return after.Truncate(time.Second / 10).Add(time.Second / 10)
}

func ExampleApp_OnSchedule() {
	app := lifecycle.New()
	app.OnSchedule("report", everyTenth{}, func(context.Context) error {
		fmt.Println("reported")
		app.Stop(nil)
		return nil
	}, lifecycle.RunTimeout(time.Minute))
	app.Run(context.Background())
	// Output: reported
}

func ExampleStopBefore() {
	app := lifecycle.New()
	stops := func(name string) func(context.Context) error {
		return func(ctx context.Context) error { <-ctx.Done(); fmt.Println(name, "stopped"); return nil }
	}
	outbox := app.Worker("outbox", stops("outbox"), lifecycle.RestartForever(), lifecycle.Optional())
	app.Worker("importer", stops("importer"), lifecycle.StopBefore(outbox))
	if err := app.Start(context.Background()); err != nil {
		fmt.Println(err)
	}
	app.Shutdown()
	// Output:
	// importer stopped
	// outbox stopped
}

func ExampleDefer() {
	app := lifecycle.New(quiet)
	lifecycle.Defer(app, "db", func() { fmt.Println("closing the database") })
	lifecycle.Defer(app, "pool", func() { fmt.Println("stopping the pool that uses it") })
	app.Shutdown()
	// Output:
	// stopping the pool that uses it
	// closing the database
}

func ExampleComponent() {
	app := lifecycle.New(quiet)
	lifecycle.Defer(app, "db", func() { fmt.Println("closed") })
	lifecycle.Component(app, "mailer", func() { fmt.Println("started") }, func() { fmt.Println("stopped") })
	if err := app.Start(context.Background()); err != nil {
		fmt.Println(err)
	}
	app.Shutdown()
	// Output:
	// started
	// stopped
	// closed
}

func ExampleRunning() {
	app, queue := lifecycle.New(quiet), make(chan string, 1)
	var senders sync.WaitGroup
	senders.Go(func() {
		for letter := range queue {
			fmt.Println("sent", letter)
		}
	})
	lifecycle.Running(app, "mailer", func() {
		close(queue)
		senders.Wait()
	})
	queue <- "welcome"
	app.Shutdown() // The mailer is stopped, though the app never started.
	// Output: sent welcome
}

func ExampleMain() {
	lifecycle.Main(func(_ context.Context, app *lifecycle.App) error {
		journal, err := os.Create("journal")
		if err != nil {
			return err
		}
		lifecycle.Defer(app, "journal", journal.Close)
		if _, err := journal.WriteString("started\n"); err != nil {
			return err // The journal is closed, and the exit code is 1.
		}
		app.Every("sync", time.Minute, func(context.Context) error { return journal.Sync() })
		return nil
	})
}

func ExampleApp_Plan() {
	app := lifecycle.New(lifecycle.PlatformLimit(10 * time.Second))
	lifecycle.Defer(app, "db", func() {})
	lifecycle.Defer(app, "cache", func() {})
	lifecycle.Add(app, "api", httpserver.New(&http.Server{Addr: ":8080"}))
	app.Worker("mailer", func(ctx context.Context) error { return nil })
	app.Every("purge", time.Hour, func(context.Context) error { return nil })
	fmt.Print(app.Plan())
	// Output:
	// platform: none, with a limit of 10s
	// start, within 1m0s:
	//   1. api (server), mailer (worker), purge (job)
	// at the signal, stop being ready:
	//   1. purge (job)
	// drain, within 6.83s, and then cut, within 330ms:
	//   1. api (server)
	//   2. mailer (worker)
	// close, within 1.67s:
	//   1. cache (resource)
	//   2. db (resource)
	// flush, within 670ms
	// longest shutdown: 9.5s
}
