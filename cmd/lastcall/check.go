package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lastcall/lastcall/internal/check"
	"github.com/lastcall/lastcall/internal/platform"
)

const checkHelp = `Usage: lastcall check [flags] -- PROGRAM [ARG...]

Starts the program, loads it, signals it, and says whether it dropped requests.
Exits 0 for no fault, 1 for a fault, 2 if it could not start, and 3 if it proved nothing.

  lastcall check --http localhost:8080/orders -- ./orders

`

// These bound how long a check can take.
const (
	maxStops     = 1000
	maxRoundTrip = 2 * time.Second
	maxWait      = time.Hour
)

// platformVariable tells a program that uses the library which platform it is on.
const platformVariable = "LASTCALL_PLATFORM"

type checkFlags struct {
	*flagSet
	targetFlags
	config                  check.Config
	waived                  list
	signal, platform, junit string
	json                    bool
}

func newCheckFlags() *checkFlags {
	f := &checkFlags{flagSet: newFlagSet("check")}
	f.define(f.flagSet)
	f.DurationVar(&f.config.RoundTrip, "rtt", 40*time.Millisecond, "the round trip `D` that a relay adds")
	f.DurationVar(&f.config.Lag, "lag", 0, "a balancer sends new connections for `D` after the signal")
	f.DurationVar(&f.config.Limit, "limit", 30*time.Second, "kill the program `D` after the signal")
	f.DurationVar(&f.config.StartLimit, "start-limit", 30*time.Second, "give the program `D` to become ready")
	f.IntVar(&f.config.Stops, "stops", 3, "stop the program `N` times")
	f.StringVar(&f.signal, "signal", "TERM", "the `SIGNAL` that stops the program")
	f.StringVar(&f.platform, "platform", "", "take the signal, lag and limit of this `PLATFORM`: "+platformNames())
	f.StringVar(&f.config.Verify, "verify", "", "after each stop, give this shell `COMMAND` the {{$uuid}} of each acknowledged request")
	f.Var(&f.waived, "waive", "report this `CAUSE` without failing; may be repeated")
	f.BoolVar(&f.json, "json", false, "print the report as JSON")
	f.StringVar(&f.junit, "junit", "", "also write the report to this `FILE` as JUnit XML")
	return f
}

func platformNames() string {
	var names []string
	for _, p := range platform.All() {
		names = append(names, p.Name)
	}
	return strings.Join(names, ", ")
}

func runCheck(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	f := newCheckFlags()
	err := f.resolve(args)
	if err == nil {
		err = f.writeJUnit(nil) // This finds a bad path early, and leaves no stale report behind.
	}
	if err != nil {
		return f.explain(err, checkHelp, exitUsage, stdout, stderr)
	}

	progress := newProgress(stderr, f.config.Stops)
	f.config.Progress = progress.show
	if f.json && !progress.terminal {
		f.config.Progress = func(int, string) {}
	}
	report, err := check.Run(ctx, f.config)
	progress.end()
	switch {
	case err != nil:
		printTo(stderr, "lastcall check: interrupted\n")
		return exitInterrupted
	case f.json:
		text, _ := json.MarshalIndent(report, "", "  ") // Strings and finite numbers always encode.
		printTo(stdout, string(text)+"\n")
	default:
		printTo(stdout, render(report, signalName(f.config.Signal), styleFor(stdout)))
	}
	if err := f.writeJUnit(junit(report)); err != nil {
		return f.explain(err, checkHelp, exitUsage, stdout, stderr)
	}
	return report.ExitCode
}

func (f *checkFlags) writeJUnit(text []byte) error {
	if f.junit == "" {
		return nil
	}
	if err := os.WriteFile(f.junit, text, 0o666); err != nil {
		return fmt.Errorf("--junit: %w", err)
	}
	return nil
}

// resolve turns the arguments into the config.
func (f *checkFlags) resolve(args []string) error {
	rest, err := f.parse(args)
	if err != nil {
		return err
	}
	c := &f.config
	c.Command, err = f.program(rest)
	if err != nil {
		return err
	}
	c.Targets, c.Ready, err = f.targets()
	if err != nil {
		return err
	}
	c.Waived, err = check.ParseCauses(f.waived.String())
	if err != nil {
		return fmt.Errorf("--waive: %w", err)
	}
	c.Signal = parseSignal(f.signal)
	if err := f.applyPlatform(); err != nil {
		return fmt.Errorf("--platform: %w", err)
	}
	return checkRanges(c)
}

// program returns the program and its arguments. It quotes none of them, since one may be half of a header.
func (f *checkFlags) program(rest []string) ([]string, error) {
	command, marked := rest, len(rest) > 0 && rest[0] == "--"
	if marked {
		command = rest[1:]
	}
	if len(command) == 0 {
		return nil, errors.New("name the program after --")
	}
	if m := regexp.MustCompile(`^([A-Za-z_]\w*)=`).FindStringSubmatch(command[0]); m != nil && marked {
		return nil, fmt.Errorf("only a shell reads %s=VALUE before a program: put it before lastcall, or write -- env %[1]s=VALUE PROGRAM", m[1])
	}
	_, missing := exec.LookPath(command[0])
	switch {
	case marked && missing != nil && strings.Contains(command[0], " "):
		return nil, errors.New("the program was not found: write it and its arguments as separate words, with no quotes around them all")
	case marked:
		return command, nil
	case missing != nil || slices.Contains(command, "--"):
		return nil, errors.New("an argument is neither a flag nor a program: put --http before a URL, quotes around a value with spaces, and -- before the program")
	}
	if i := slices.IndexFunc(command, f.isLongFlag); i >= 0 {
		name, _, _ := strings.Cut(command[i], "=")
		return nil, fmt.Errorf("%s stands after the program, which would get it: move it before the program or, if it is the program's, put -- before the program", name)
	}
	return command, nil
}

// applyPlatform leaves alone what a flag or the environment has set.
func (f *checkFlags) applyPlatform() error {
	if !f.given["platform"] {
		return nil
	}
	p, err := platform.Named(f.platform)
	if err != nil {
		return err
	}
	if !f.given["signal"] {
		f.config.Signal = p.Signal
	}
	if !f.given["lag"] {
		f.config.Lag = p.Lag
	}
	if !f.given["limit"] {
		f.config.Limit = p.Limit
	}
	if os.Getenv(platformVariable) == "" {
		f.config.Env = []string{platformVariable + "=" + p.Name}
	}
	return nil
}

func checkRanges(c *check.Config) error {
	switch {
	case c.Stops < 1 || c.Stops > maxStops:
		return fmt.Errorf("--stops: want from 1 to %d", maxStops)
	case c.RoundTrip < 0 || c.RoundTrip > maxRoundTrip:
		return fmt.Errorf("--rtt: want from 0 to %v", maxRoundTrip)
	case min(c.Limit, c.StartLimit) <= 0 || max(c.Limit, c.StartLimit) > maxWait:
		return fmt.Errorf("--limit and --start-limit: want more than 0, and at most %v", maxWait)
	case c.Lag < 0 || c.Lag >= c.Limit:
		return fmt.Errorf("--lag: want 0 or more, and less than --limit, but they are %v and %v", c.Lag, c.Limit)
	case c.Signal == 0:
		return errors.New("--signal: want a name such as TERM, INT or QUIT, or its number")
	case c.Verify != "" && !slices.ContainsFunc(c.Targets, func(t *check.Target) bool { return t.Unique }):
		return errors.New("--verify: put {{$uuid}} in a request, so that the command can tell which were acknowledged")
	}
	return nil
}
