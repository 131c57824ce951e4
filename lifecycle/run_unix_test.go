//go:build unix

package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestRunHandlesASignalDuringStart(t *testing.T) {
	app := New(Logger(slog.New(slog.DiscardHandler)), Signals(syscall.SIGUSR1))
	Open(app, "db", func(ctx context.Context) (int, error) {
		if err := syscall.Kill(os.Getpid(), syscall.SIGUSR1); err != nil {
			return 0, err
		}
		<-ctx.Done()
		return 0, ctx.Err()
	}, nil)
	if report := app.Run(t.Context()); report.Reason != "signal" || report.ExitCode() != 0 {
		t.Errorf("reason %q:\n%v", report.Reason, report)
	}
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	app := New(Logger(slog.New(slog.DiscardHandler)), Signals())
	app.Worker("canceller", func(context.Context) error { cancel(errBoom); return nil })
	if report := app.Run(ctx); report.Reason != "context" || !errors.Is(report.Cause, errBoom) || report.ExitCode() != 0 {
		t.Errorf("reason %q:\n%v", report.Reason, report)
	}
}

func TestSIGHUPReloads(t *testing.T) {
	app := New(Logger(slog.New(slog.DiscardHandler)), Signals())
	app.OnReload("config", func(context.Context) error { app.Stop(errBoom); return nil })
	app.Worker("operator", func(context.Context) error { return syscall.Kill(os.Getpid(), syscall.SIGHUP) })
	if report := app.Run(t.Context()); !errors.Is(report.Cause, errBoom) || report.ExitCode() != 0 {
		t.Errorf("%v", report)
	}
}

func TestSIGHUPCannotBothStopAndReload(t *testing.T) {
	app := New(Logger(slog.New(slog.DiscardHandler)), Signals(syscall.SIGHUP))
	app.OnReload("config", succeed)
	wantText(t, app.Run(t.Context()).String(), "SIGHUP cannot both")
}

func TestSubprocessThatItsContextKilledIsACleanStop(t *testing.T) {
	app, started := New(Logger(slog.New(slog.DiscardHandler))), make(chan struct{})
	app.Worker("sidecar", func(ctx context.Context) error {
		cmd := exec.CommandContext(ctx, "sleep", "60")
		err := cmd.Start()
		close(started)
		if err != nil {
			return err
		}
		return cmd.Wait()
	})
	if err := app.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	<-started
	wantExit(t, app.Shutdown(), 0)
}
