package main

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lastcall/lastcall/internal/check"
	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

// A scene is one server's addresses and folder, for which a test writes WEB, RPC and DIR.
type scene struct {
	*testing.T
	web, rpc, dir string
}

func newScene(t *testing.T) scene {
	if testing.Short() {
		t.Skip("a check takes seconds")
	}
	return scene{t, testaddr.Free(t), testaddr.Free(t), t.TempDir()}
}

func (s scene) expand(text string) string {
	return strings.NewReplacer("WEB ", s.web+" ", "WEB/", s.web+"/", " RPC ", " "+s.rpc+" ", " RPC/", " "+s.rpc+"/", "DIR/", s.dir+"/").Replace(text)
}

func (s scene) write(name, text string) {
	testkit.Must(s.T, os.WriteFile(filepath.Join(s.dir, name), []byte(s.expand(text)), 0o600))
}

// args splits the flags at spaces, and takes a tilde for a space within a value.
func (s scene) args(flags, server string, launcher ...string) []string {
	args := strings.Fields(s.expand("check " + flags + " "))
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "~", " ")
	}
	if !strings.Contains(flags, "--stops") {
		args = append(args, "--stops=1")
	}
	return slices.Concat(args, []string{"--"}, launcher, []string{os.Args[0], "serve", server, s.web, s.rpc})
}

// command is a process of its own, since a check adopts orphans and ends all its descendants.
func (s scene) command(args []string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), "TOKEN=hunter2\n", "JOBS="+filepath.Join(s.dir, "jobs"), platformVariable+"=", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// run also makes sure that the server is gone, and that no secret was printed.
func (s scene) run(args []string) (code int, output string) {
	s.Helper()
	cmd := s.command(args)
	out, _ := cmd.CombinedOutput() // The code is read from ProcessState.
	if strings.Contains(string(out), "hunter2") || strings.ContainsAny(string(out), "\x1b\r") {
		s.Errorf("the output has a secret or a control character:\n%s", out)
	}
	s.wantGone()
	return cmd.ProcessState.ExitCode(), string(out)
}

func (s scene) report(args []string) (r check.Report, text string) {
	s.Helper()
	code, text := s.run(slices.Insert(args, 1, "--json"))
	if err := json.Unmarshal([]byte(text), &r); err != nil || code != r.ExitCode {
		s.Fatalf("exit code %d, %v: %s", code, err, text)
	}
	return r, text
}

func (s scene) wantGone() {
	s.Helper()
	if c, err := net.Dial("tcp", s.web); err == nil {
		_ = c.Close()
		s.Error("the server is still running")
	}
}

// A row is one server, and what a check must say of it.
type row struct {
	server, flags string
	launcher      []string
	// The check finds every cause in want, and none besides those and the ones in may.
	want, may []check.Cause
	// The verdict is "fail" if any cause is wanted, and otherwise "pass", unless it is given here.
	verdict check.Verdict
	says    []string
}

func causes(c ...check.Cause) []check.Cause { return c }

func says(texts ...string) []string { return texts }

// runRows runs more at once than there are cores, since a check mostly waits.
func runRows(t *testing.T, rows map[string]row) {
	slots := make(chan struct{}, 4)
	var running sync.WaitGroup
	defer running.Wait()
	for name, r := range rows {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { newScene(t).want(r) })
		})
	}
}

func (s scene) want(w row) check.Report {
	s.Helper()
	r, text := s.report(s.args(w.flags, w.server, w.launcher...))
	var found []check.Cause
	for _, f := range r.Findings {
		if !slices.Contains(w.may, f.Cause) {
			found = append(found, f.Cause)
		}
		if f.Sample == "" || f.Requests > 0 && len(f.Targets) == 0 {
			s.Errorf("%s has no sample or no target", f.Cause)
		}
	}
	if w.verdict == "" {
		w.verdict = map[bool]check.Verdict{true: check.Passed, false: check.Failed}[len(w.want) == 0]
	}
	if !slices.Equal(found, w.want) || r.Verdict != w.verdict {
		s.Errorf("got %s with %v, want %s with %v", r.Verdict, found, w.verdict, w.want)
	}
	if (r.Output == "") != (r.Verdict == check.Passed) {
		s.Error("want the program's output unless the check passes")
	}
	for _, want := range w.says {
		if !strings.Contains(text, s.expand(want)) {
			s.Errorf("want %q", want)
		}
	}
	if s.Failed() {
		s.Log(text)
	}
	return r
}
