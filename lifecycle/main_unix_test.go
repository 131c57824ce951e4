//go:build unix

package lifecycle

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
)

// inOwnProcess runs main, which must exit, in a process of its own, and returns its output and exit code.
func inOwnProcess(t *testing.T, main func()) (output string, code int) {
	const marker = "TEST_IS_THE_PROGRAM"
	if os.Getenv(marker) != "" {
		main()
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=1")
	out, _ := cmd.CombinedOutput() // The exit code says how it went.
	return string(out), cmd.ProcessState.ExitCode()
}

func TestMainClosesWhatAFailedWiringHadOpened(t *testing.T) {
	output, code := inOwnProcess(t, func() {
		Main(func(_ context.Context, app *App) error {
			Defer(app, "db", func() { fmt.Println("closed the database") })
			app.Worker("consumer", panicBoom)
			return exitStatus(78)
		})
	})
	wantText(t, output, "closed the database")
	if code != 78 || strings.Count(output, "ERROR") != 1 || strings.Contains(output, "failed to start") {
		t.Errorf("exit code %d:\n%s", code, output)
	}
}

func TestMainSaysWhyItFailedIfTheLogMayNot(t *testing.T) {
	output, code := inOwnProcess(t, func() {
		log.SetOutput(io.Discard)
		app := New()
		Component(app, "api", failBoom, succeed)
		app.Main()
	})
	if code != 1 || !strings.Contains(output, "error: start api: boom") {
		t.Errorf("exit code %d:\n%s", code, output)
	}
}

func TestSIGHUPDoesNotKill(t *testing.T) {
	output, code := inOwnProcess(t, func() {
		Main(func(_ context.Context, app *App) error {
			Defer(app, "db", func() { fmt.Println("closed the database") })
			app.Once("hang up", func(context.Context) error { return syscall.Kill(os.Getpid(), syscall.SIGHUP) })
			return nil
		})
	})
	if code != 0 || !strings.Contains(output, "closed the database") {
		t.Errorf("exit code %d:\n%s", code, output)
	}
}

func TestAProgramsOwnHandlerOfSIGHUPStillWorks(t *testing.T) {
	own, log := make(chan os.Signal, 1), new(transcript)
	signal.Notify(own, syscall.SIGHUP)
	defer signal.Stop(own)
	app := New(log.option())
	app.Once("hang up", func(context.Context) error {
		for range 2 {
			if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
				return err
			}
			<-own
		}
		return nil
	})
	if report := app.Run(t.Context()); report.Reason != "done" || report.ExitCode() != 0 {
		t.Errorf("reason %q:\n%v", report.Reason, report)
	}
}
