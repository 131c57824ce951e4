// Lastcall tells whether a service, in any language, drops requests when it stops.
//
//	lastcall check --http http://127.0.0.1:8080/orders -- ./orders
//	lastcall probe http://127.0.0.1:8081/readyz
//
// "check" starts the program, loads it, signals it and names the cause of each loss. "probe"
// is a health check for an image that has no shell. docs/check.md is the manual.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
)

const usage = `Usage:
  lastcall check [flags] -- PROGRAM [ARG...]   does it drop requests when it stops?
  lastcall probe [flags] URL                   exit 0 if it is healthy, and 1 if not
  lastcall probe [flags] --grpc ADDR
  lastcall --version

Add --help to a command for its flags.
`

const (
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	// A closed pipe, as behind "head", must not end the command before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	if len(args) > 0 {
		switch args[0] {
		case "check":
			return runCheck(ctx, args[1:], stdout, stderr)
		case "probe":
			return runProbe(ctx, args[1:], stdout, stderr)
		case "version", "-version", "--version":
			return printVersion(stdout)
		case "help", "-h", "-help", "--help":
			printTo(stdout, usage)
			return 0
		}
	}
	printTo(stderr, usage)
	return exitUsage
}

// printTo ignores a failed write, since there is nowhere left to report it.
func printTo(w io.Writer, text string) { _, _ = io.WriteString(w, text) }

func printVersion(w io.Writer) (code int) {
	version := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version + " " + info.GoVersion
	}
	printTo(w, "lastcall "+version+"\n")
	return 0
}
