package main

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/check"
	"github.com/lastcall/lastcall/internal/testkit"
)

const (
	http1, http2, rpc = " --http WEB/", " --http2 WEB/", " --grpc RPC "
	all, lag          = http1 + http2 + rpc, " --lag 300ms"
	unary             = " --grpc RPC/grpc.testing.TestService/UnaryCall"
	untested          = "waiting for work was not tested"
)

func TestRightServersPass(t *testing.T) {
	runRows(t, map[string]row{
		"with a balancer":      {server: "lastcall, waits", flags: all + lag + " --ready WEB/readyz"},
		"on SIGINT":            {server: "lastcall", flags: all + " --signal sigint"},
		"GracefulStop":         {server: "waits, GracefulStop", flags: rpc + lag},
		"no kept connections":  {server: "lastcall, keeps no connection", flags: http1, says: says(`"paused": 0`, untested)},
		"exit 143":             {server: "lastcall, exit 143", flags: http1, says: says("as if the signal had killed it (exit status 143)")},
		"signal raised again":  {server: "lastcall, raises the signal", flags: http1, says: says("as if the signal had killed it (signal: terminated)")},
		"a status that is set": {server: "lastcall, only 401", flags: http1 + " --expect-status 401"},
		"a text that is there": {server: "lastcall", flags: http1 + http2 + unary + " --expect-text is~well"},
	})
}

func TestEachFaultIsNamedAlone(t *testing.T) {
	crossed := causes(check.KeptClosed, check.AcceptedReset)
	runRows(t, map[string]row{
		"no handler":                {server: "no handler", flags: all + lag, want: causes(check.DiedAtSignal)},
		"no handler, on loopback":   {server: "no handler", flags: http1 + " --rtt 0", want: causes(check.DiedAtSignal)},
		"Shutdown":                  {server: "Shutdown", flags: http1 + " --stops 2", want: crossed, says: says(`"http://WEB/"`)},
		"Shutdown, slow handler":    {server: "Shutdown", flags: "--http WEB/slow?for=1s --stops 2", want: crossed},
		"Shutdown after a delay":    {server: "waits, Shutdown", flags: "--http WEB/slow?for=500ms --stops 2", want: crossed},
		"Shutdown, HTTP/2":          {server: "waits, Shutdown", flags: http2 + lag, want: causes(check.OneGoAway)},
		"Shutdown, then the signal": {server: "Shutdown, raises the signal", flags: http1 + " --stops 2", want: crossed},
		"cuts the longest requests": {server: "lastcall, cuts late", flags: "--http WEB/slow?for=1s", want: causes(check.WorkCut), says: says("status 500")},
		"exits over handlers":       {server: "waits, exits over handlers", flags: all + lag, want: causes(check.WorkCut)},
		"exits at once":             {server: "exits", flags: "--http WEB/slow?for=300ms", want: causes(check.WorkCut), may: crossed},
		"short body, HTTP/1.1":      {server: "lastcall, waits, short body", flags: http1 + lag, want: causes(check.WorkCut)},
		"short body, HTTP/2":        {server: "lastcall, waits, short body", flags: http2, want: causes(check.WorkCut), says: says("11 of the 100 bytes")},
		"404":                       {server: "lastcall, waits, 404", flags: http1 + http2, want: causes(check.AnswerChanged), says: says("status 404 Not Found")},
		"503":                       {server: "lastcall, waits, 503", flags: http1, want: causes(check.AnswerChanged), says: says("503 Service Unavailable with Retry-After")},
		"UNAVAILABLE":               {server: "lastcall, waits, 503", flags: unary, want: causes(check.AnswerChanged), says: says("status Unavailable: going away")},
		"another 2xx":               {server: "lastcall, waits, 204", flags: http1, want: causes(check.AnswerChanged), says: says("status 204")},
		"an empty 200":              {server: "lastcall, waits, empty", flags: http1, want: causes(check.AnswerChanged), says: says("with an empty body")},
		"another text":              {server: "lastcall, waits, other text", flags: http1 + " --expect-text well", want: causes(check.AnswerChanged), says: says("without the expected text")},
		"stops accepting":           {server: "waits, stops accepting", flags: http1 + lag, want: causes(check.AcceptedReset)},
		"closes early":              {server: "lastcall", flags: all + " --lag 5s", want: causes(check.StoppedListening)},
		"stays ready":               {server: "lastcall, waits", flags: http1 + lag + " --ready WEB/", want: causes(check.NeverUnready)},
		"health stays":              {server: "waits, health stays", flags: rpc + lag, want: causes(check.NeverUnready)},
		"hangs":                     {server: "hangs", flags: all + " --limit 1s", want: causes(check.Outlasted)},
		"waits for an idle client":  {server: "needs every connection closed", flags: http1 + " --limit 2s", want: causes(check.Outlasted), may: causes(check.AcceptedReset), says: says("at the limit: 1 long idle")},
		"exit code":                 {server: "lastcall, exit code", flags: http1, want: causes(check.ExitedNonZero), says: says(`"sample": "exit status 3"`)},
		"leaves a child":            {server: "lastcall, child", flags: http1, want: causes(check.ChildLeft)},
	})
}

func shell(script string) []string { return []string{"sh", "-c", script, "sh"} }

func TestLaunchers(t *testing.T) {
	forwardsAndExits := shell(`trap 'kill $!; exit 0' TERM; "$@" & wait`)
	runRows(t, map[string]row{
		"dies of the signal":          {server: "lastcall", flags: all + lag, launcher: shell(`"$@"; true`), want: causes(check.SignalNotPassed)},
		"swallows the signal":         {server: "lastcall", flags: all + " --limit 1s", launcher: shell(`trap : TERM; "$@"; true`), want: causes(check.SignalNotPassed)},
		"exits without forwarding":    {server: "lastcall", flags: http1 + " --limit 2s", launcher: shell(`trap 'exit 0' TERM; setsid "$@" & wait`), want: causes(check.SignalNotPassed)},
		"forwards and exits":          {server: "lastcall", flags: http1, launcher: forwardsAndExits, want: causes(check.ChildLeft)},
		"forwards to one that waits":  {server: "lastcall, waits", flags: http1, launcher: forwardsAndExits, want: causes(check.ChildLeft)},
		"forwards and waits for it":   {server: "lastcall", flags: http1, launcher: shell(`trap 'kill $!' TERM; "$@" & wait; wait`)},
		"forwards to one that is off": {server: "hangs", flags: rpc + " --limit 1s", launcher: shell(`trap 'kill $!' TERM; "$@" & wait; wait`), want: causes(check.Outlasted)},
	})
}

func TestUnderTini(t *testing.T) {
	if _, err := exec.LookPath("tini"); err != nil && os.Getenv("CI") == "" {
		t.Skip("tini is missing: install the Debian package tini")
	}
	tini := []string{"tini", "-s", "--"}
	runRows(t, map[string]row{
		"drains": {server: "lastcall", flags: http1, launcher: tini},
		"hangs":  {server: "hangs", flags: http1 + " --limit 1s", launcher: tini, want: causes(check.Outlasted)},
	})
}

func isAlive(t *testing.T, pidFile string) bool {
	text, err := os.ReadFile(pidFile)
	testkit.Must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	testkit.Must(t, err)
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func TestItEndsItsOwnDescendantsAndNoOthers(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	daemon := shell(s.expand(`(env -i setsid sleep 60 & echo $! > DIR/daemon); exec "$@"`))
	cmd := s.command(s.args(http1, "lastcall", daemon...))
	// The stranger is a child of the check's process. It ends when its input does.
	outer := exec.Command("sh", slices.Concat(shell(s.expand(`exec 3<&0; cat <&3 >/dev/null 2>&1 & echo $! > DIR/stranger; exec "$@"`))[1:], cmd.Args)...)
	input, keep, err := os.Pipe()
	testkit.Must(t, err)
	defer func() { _, _ = input.Close(), keep.Close() }()
	outer.Env, outer.Stdin = cmd.Env, input
	out, _ := outer.Output()
	if !bytes.Contains(out, []byte(check.ChildLeft)) || isAlive(t, filepath.Join(s.dir, "daemon")) || !isAlive(t, filepath.Join(s.dir, "stranger")) {
		t.Errorf("want the daemon found and ended, and the stranger left alone:\n%s", out)
	}
}

func TestTheReportStatesItsEvidence(t *testing.T) {
	t.Parallel()
	r := newScene(t).want(row{server: "lastcall, waits", flags: "--http WEB/slow?for=300ms --http2 WEB/slow?for=300ms --ready WEB/readyz"})
	if len(r.Stops) != 1 {
		t.FailNow()
	}
	for _, target := range r.Targets {
		if target.Before == 0 || target.Answered == 0 || target.Refused == 0 || target.Lost != 0 {
			t.Errorf("%+v", target)
		}
	}
	s := r.Stops[0]
	if c := s.Clients; min(c.Busy, c.JustStarted, c.Paused, c.LongIdle, c.JustConnected, c.Handlers) == 0 || r.Targets[0].Handler < 300 {
		t.Errorf("clients at the signal: %+v, with a handler of %v ms", c, r.Targets[0].Handler)
	}
	if strings.Contains(strings.Join(r.Notes, ""), untested) {
		t.Errorf("notes: %q", r.Notes)
	}
	if s.NotReady == nil || s.PortClosed == nil || s.LastResponse == nil || *s.NotReady > *s.PortClosed || s.Exit < float64(pastLag.Milliseconds()) {
		t.Errorf("timeline: %+v", s)
	}
}

func TestNothingIsProved(t *testing.T) {
	const unproved = check.Inconclusive
	runRows(t, map[string]row{
		"only 401":           {server: "lastcall, only 401", flags: http1, verdict: unproved, says: says("status 401", "--expect-status")},
		"the wrong status":   {server: "lastcall", flags: http1 + " --expect-status 201", verdict: unproved, says: says("status 200")},
		"the wrong text":     {server: "lastcall", flags: http2 + " --expect-text ill", verdict: unproved, says: says("without the expected text")},
		"the readiness URL":  {server: "lastcall, waits", flags: "--http WEB/readyz", verdict: unproved, says: says("is the readiness URL")},
		"the URL of --ready": {server: "lastcall, waits, 503", flags: http1 + " --ready WEB/", verdict: unproved, says: says("is the readiness URL")},
		"no health service":  {server: "no health", flags: rpc, verdict: unproved, says: says("no gRPC health service", "--grpc-method")},
		"no such method":     {server: "lastcall", flags: rpc + "--grpc-method no.Such.Method", verdict: unproved, says: says("Unimplemented")},
		"never ready":        {server: "lastcall", flags: http1 + " --start-limit 3s --ready WEB/missing", verdict: check.NotStarted, says: says("never became ready")},
	})
}

func TestTheTextReport(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer taken.Close()
	s := newScene(t)
	program := func(limit, script string) []string {
		return []string{"check", "--start-limit", limit, "--http", s.web, "--", "sh", "-c", script}
	}
	for _, test := range []struct {
		args []string
		code int
		says []string
	}{
		{program("1m", `seq 100000; printf '\033[31mno database\r\n' >&2; exit 7`), 2,
			says("  100000\n  no database\n\nNOT STARTED: http://WEB never accepted a connection: the program ended first (exit status 7)")},
		{program("1s", "echo waiting; sleep 60"), 2, says("waiting")},
		{[]string{"check", "--grpc", s.rpc, "--", "./no-such-program"}, 2, says("no such file")},
		{s.args(http1+" --grpc "+taken.Addr().String(), "lastcall"), 2, says("answers before the program has started")},
		{s.args(http1+" --stops 2 --signal 15", "no handler"), 1,
			says("SIGTERM, with clients: ", "(died-at-signal): ", "in 2 of 2 stops\n  Target: http://WEB/\n  Sample: ", "output\n  serving as process", "FAIL: 1 fault")},
	} {
		code, out := s.run(test.args)
		for _, want := range test.says {
			if code != test.code || !strings.Contains(out, s.expand(want)) || len(out) > 5000 {
				t.Errorf("%q: exit code %d, want %d and %q:\n%s", test.args, code, test.code, want, out)
			}
		}
	}
}

func TestInterruptKillsEveryDescendant(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	cmd := s.command(s.args(http1, "hangs", shell(`trap : TERM; setsid "$@"; true`)...))
	var out bytes.Buffer
	cmd.Stderr = &out
	testkit.Must(t, cmd.Start())
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(10 * time.Millisecond) {
		if code, _, _ := command(t, "probe", s.web); code == 0 {
			break
		}
	}
	testkit.Must(t, cmd.Process.Signal(syscall.SIGINT))
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != exitInterrupted {
		t.Errorf("%v: %s", cmd.ProcessState, &out)
	}
	s.wantGone()
}
