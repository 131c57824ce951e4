package systemd_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/internal/door"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/systemd"
)

func TestMain(m *testing.M) {
	if os.Getenv("LISTEN_FDS") != "" {
		acceptPassedSockets()
		return
	}
	goleak.VerifyTestMain(m)
}

func nothing(context.Context) error { return nil }

func newApp(opts ...lifecycle.Option) *lifecycle.App {
	return lifecycle.New(append(opts, lifecycle.Logger(slog.New(slog.DiscardHandler)))...)
}

// A unit is an app and a real notification socket. Reading it never blocks, so time can be faked.
type unit struct {
	*lifecycle.App
	t      *testing.T
	socket int
}

func inUnit(t *testing.T, watchdog time.Duration, test func(*unit), opts ...lifecycle.Option) {
	path := filepath.Join(t.TempDir(), "n")
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	testkit.Must(t, err)
	defer func() { _ = unix.Close(socket) }()
	testkit.Must(t, unix.Bind(socket, &unix.SockaddrUnix{Name: path}))
	t.Setenv("NOTIFY_SOCKET", path)
	if watchdog > 0 {
		t.Setenv("WATCHDOG_USEC", fmt.Sprint(watchdog.Microseconds()))
	}
	synctest.Test(t, func(t *testing.T) {
		u := &unit{newApp(opts...), t, socket}
		defer u.Shutdown()
		systemd.Attach(u.App)
		test(u)
	})
}

// heard returns the messages since the last call, with a bar for each line break.
func (u *unit) heard() (messages []string) {
	synctest.Wait()
	for buf := make([]byte, 4096); ; {
		n, err := unix.Read(u.socket, buf)
		if err != nil {
			return messages
		}
		messages = append(messages, strings.ReplaceAll(string(buf[:n]), "\n", "|"))
	}
}

var stamp = regexp.MustCompile(`MONOTONIC_USEC=(\d+)`)

func (u *unit) want(messages ...string) {
	u.t.Helper()
	got := u.heard()
	for i := range got {
		got[i] = stamp.ReplaceAllString(got[i], "MONOTONIC_USEC")
	}
	if !slices.Equal(got, messages) {
		u.t.Errorf("got %q, want %q", got, messages)
	}
}

func (u *unit) start() {
	testkit.Must(u.t, u.Start(u.t.Context()))
	u.heard()
}

// upgrade begins an upgrade, whose successor has the id 42 and fails with what is sent.
func (u *unit) upgrade() chan<- error {
	result := make(chan error)
	go func() {
		_ = door.To(u).HandOver(func(string) (int, error) { return 42, <-result })
	}()
	return result
}

func TestStartAndStop(t *testing.T) {
	inUnit(t, time.Minute, func(u *unit) {
		db := lifecycle.Open(u.App, "db", func(context.Context) (int, error) { time.Sleep(40 * time.Second); return 0, nil }, nil)
		cache := u.OnClose("cache", nothing, lifecycle.Optional())
		go func() { _ = u.Start(u.t.Context()) }()
		u.want("EXTEND_TIMEOUT_USEC=61000000|STATUS=starting")
		time.Sleep(30 * time.Second)
		u.want("WATCHDOG=1")
		time.Sleep(10 * time.Second)
		u.want("READY=1|STATUS=ready")
		cache.SetHealth(errors.New("down"))
		u.want("STATUS=degraded: cache")
		db.SetHealth(errors.New("down"))
		u.want("STATUS=not ready: db, cache")
		u.Stop(nil)
		u.want(fmt.Sprintf("STOPPING=1|EXTEND_TIMEOUT_USEC=%d|STATUS=stopping", (u.MaxShutdown() + time.Second).Microseconds()))
		time.Sleep(20 * time.Second)
		u.want("WATCHDOG=1")
		u.Shutdown()
		if got := u.heard(); len(got) != 1 || !strings.HasPrefix(got[0], "STATUS=stopped cleanly") {
			u.t.Errorf("at the end: %q", got)
		}
	}, lifecycle.PreStopDelay(25*time.Second))
}

func TestOnlyLivenessStopsTheWatchdog(t *testing.T) {
	inUnit(t, 20*time.Second, func(u *unit) {
		var wedged atomic.Bool
		db := u.OnClose("db", nothing)
		u.Check("loop", func(context.Context) error {
			if wedged.Load() {
				return errors.New("stuck")
			}
			return nil
		}, lifecycle.Liveness())
		u.start()
		wantPings := func(within time.Duration, want int) {
			u.t.Helper()
			time.Sleep(within)
			if got := strings.Count(fmt.Sprint(u.heard()), "WATCHDOG=1"); got != want {
				u.t.Errorf("%d pings, want %d", got, want)
			}
		}
		db.SetHealth(errors.New("down"))
		wantPings(21*time.Second, 2)
		wedged.Store(true)
		wantPings(11*time.Second, 0)
		wedged.Store(false)
		wantPings(2*time.Second, 1) // It does not wait for the tick.
	})
}

func TestReloadEndsWithReadyEvenIfItFails(t *testing.T) {
	inUnit(t, 0, func(u *unit) {
		result := make(chan error)
		u.OnReload("config", func(context.Context) error { return <-result })
		u.start()
		var signalled unix.Timespec
		testkit.Must(u.t, unix.ClockGettime(unix.CLOCK_MONOTONIC, &signalled))
		go func() { _ = u.Reload(u.t.Context()) }()
		got := fmt.Sprint(u.heard())
		at, err := strconv.ParseInt(stamp.FindStringSubmatch(got)[1], 10, 64)
		if since := time.Duration(at*1000 + 999 - signalled.Nano()); err != nil || since < 0 || since > time.Hour {
			u.t.Errorf("%s is stamped %v after the signal", got, since)
		}
		result <- errors.New("bad \xfffile\nSTOPPING=1")
		u.want("READY=1|STATUS=ready; the last reload failed: reload config: bad file STOPPING=1")

		go func() { _ = u.Reload(u.t.Context()) }()
		u.want("RELOADING=1|MONOTONIC_USEC|STATUS=reloading")
		result <- nil
		u.want("READY=1|STATUS=ready")
	})
}

func TestSlowUpgradeAsksForTime(t *testing.T) {
	inUnit(t, 0, func(u *unit) {
		u.start()
		result := u.upgrade()
		u.heard()
		for range 100 {
			time.Sleep(time.Second)
			u.want("EXTEND_TIMEOUT_USEC=5000000", "EXTEND_TIMEOUT_USEC=5000000")
		}
		result <- errors.New("crashed")
		u.heard()
		time.Sleep(time.Minute)
		u.want()
	})
}

func TestSubprocessesDoNotInheritTheSocket(t *testing.T) {
	inUnit(t, 0, func(u *unit) {
		if address, set := os.LookupEnv("NOTIFY_SOCKET"); set {
			u.t.Errorf("the environment still has %q", address)
		}
	})
}

func TestReloadDoesNotMakeTheUnitReady(t *testing.T) {
	inUnit(t, 0, func(u *unit) {
		u.Check("db", func(context.Context) error { return errors.New("down") })
		u.OnReload("config", nothing)
		u.start()
		testkit.Must(u.t, u.Reload(u.t.Context()))
		if got := fmt.Sprint(u.heard()); strings.Contains(got, "=1") {
			u.t.Errorf("got %s", got)
		}
	})
}

func TestPredecessorNamesItsSuccessorAndFallsSilent(t *testing.T) {
	inUnit(t, 2*time.Second, func(u *unit) {
		u.OnReload("config", nothing)
		u.OnClose("db", func(context.Context) error { time.Sleep(3 * time.Second); return nil })
		u.start()
		result := u.upgrade()
		u.want("RELOADING=1|MONOTONIC_USEC|STATUS=reloading")
		u.upgrade() // It is refused.
		u.want("RELOADING=1|MONOTONIC_USEC")
		testkit.Must(u.t, u.Reload(u.t.Context()))
		u.want("RELOADING=1|MONOTONIC_USEC") // The upgrade is not over.
		result <- errors.New("crashed")
		u.want("READY=1|STATUS=ready; the last upgrade failed: crashed")

		result = u.upgrade()
		u.want("RELOADING=1|MONOTONIC_USEC|STATUS=reloading")
		result <- nil
		u.want("WATCHDOG=1|MAINPID=42|READY=1|STATUS=ready")
		u.Shutdown()
		u.want()
	})
}

func TestSuccessorIsSilentUntilItTakesOver(t *testing.T) {
	for _, outcome := range []error{nil, errors.New("given up")} {
		inUnit(t, 4*time.Second, func(u *unit) {
			door.To(u).TakeOver("", func(context.Context) error { time.Sleep(3 * time.Second); return outcome })
			u.OnClose("cache", nothing, lifecycle.Optional()).SetHealth(errors.New("down"))
			testkit.Must(u.t, u.Start(u.t.Context()))
			time.Sleep(5 * time.Second)
			if outcome != nil {
				u.Shutdown()
				u.want()
				return
			}
			u.want("STATUS=degraded: cache", "STATUS=degraded: cache", "WATCHDOG=1")
			u.Shutdown()
			if got := fmt.Sprint(u.heard()); !strings.Contains(got, "STOPPING=1") {
				u.t.Errorf("got %s", got)
			}
		})
	}
}

func TestBrokenSocketIsAWarning(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", filepath.Join(t.TempDir(), "missing"))
	app := newApp()
	systemd.Attach(app)
	testkit.Must(t, app.Start(t.Context()))
	if report := app.Shutdown(); report.ExitCode() != 0 || !strings.Contains(report.String(), "notifying systemd") {
		t.Errorf("%v", report)
	}
}

func TestBadWatchdogIsRefused(t *testing.T) {
	t.Setenv("WATCHDOG_USEC", "soon")
	app := newApp()
	systemd.Attach(app)
	if err := app.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "WATCHDOG_USEC") {
		t.Errorf("Start: %v", err)
	}
}

func TestStatusHasNoSecretOfAURL(t *testing.T) {
	leak := errors.New(`Get "https://ann:secret@db.example/rows?key=secret": refused`)
	inUnit(t, 0, func(u *unit) {
		u.OnReload("config", func(context.Context) error { return leak })
		u.OnClose("amqp://ann:secret@db.example/rows", nothing, lifecycle.Optional()).SetHealth(leak)
		wantHidden := func(when string) {
			got := fmt.Sprint(u.heard())
			if strings.Contains(got, "secret") || !strings.Contains(got, "db.example/rows") {
				u.t.Errorf("%s: %s", when, got)
			}
		}
		testkit.Must(u.t, u.Start(u.t.Context()))
		wantHidden("in a part's name")
		_ = u.Reload(u.t.Context())
		wantHidden("after a reload")
		u.upgrade() <- leak
		wantHidden("after an upgrade")
	})
	inUnit(t, 0, func(u *unit) {
		lifecycle.Open(u.App, "db", func(context.Context) (int, error) { return 0, leak }, nil)
		_ = u.Start(u.t.Context())
		u.Shutdown()
		if got := fmt.Sprint(u.heard()); strings.Contains(got, "secret") || !strings.Contains(got, "db.example/rows") {
			u.t.Errorf("after a failed start: %s", got)
		}
	})
}
