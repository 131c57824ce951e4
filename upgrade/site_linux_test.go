package upgrade_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A site is a directory in which the service is installed and runs.
type site struct {
	t   *testing.T
	dir string
	web string // its TCP address
}

func newSite(t *testing.T) *site {
	t.Parallel()
	dir, err := os.MkdirTemp("", "site") // The path of t.TempDir can be too long for a socket.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return &site{t: t, dir: dir}
}

func started(t *testing.T, r release) *site {
	s := newSite(t)
	s.install("service", r)
	s.start(exec.Command("./service"))
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// install puts a release at a path, by a rename.
func (s *site) install(name string, r release) {
	binary, err := os.ReadFile("/proc/self/exe")
	must(s.t, err)
	description, err := json.Marshal(r)
	must(s.t, err)
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	syscall.ForkLock.RLock() // A file that another test's child holds open cannot be run.
	defer syscall.ForkLock.RUnlock()
	must(s.t, os.WriteFile(s.path("draft"), fmt.Appendf(binary, "%*s", releaseSize, description), 0o700))
	must(s.t, os.Rename(s.path("draft"), s.path(name)))
}

func (s *site) launch(cmd *exec.Cmd) {
	output, err := os.Create(s.path("log"))
	must(s.t, err)
	defer func() { must(s.t, output.Close()) }()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.SysProcAttr.Setpgid = s.dir, append(cmd.Environ(), asService+"="+s.dir), output, true
	if err := cmd.Start(); err != nil && cmd.SysProcAttr.Cloneflags != 0 && os.Getenv("CI") == "" {
		s.t.Skipf("no private PID namespace: %v", err)
	} else {
		must(s.t, err)
	}
	s.t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		for err := error(nil); err == nil; {
			_, err = syscall.Wait4(-cmd.Process.Pid, nil, 0, nil)
		}
		if s.t.Failed() {
			s.t.Log(s.read("log"))
		}
	})
}

func (s *site) start(cmd *exec.Cmd) {
	s.launch(cmd)
	s.awaitFile("pid")
	var err error
	s.web, err = fetch("unix", s.path("admin.sock"), "/")
	must(s.t, err)
}

func (s *site) read(name string) string {
	text, _ := os.ReadFile(s.path(name))
	return string(text)
}

func (s *site) awaitFile(name string) {
	s.t.Helper()
	for limit := time.Now().Add(time.Minute); s.read(name) == ""; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			s.t.Fatalf("%s was never written", name)
		}
	}
}

// pid reads a process id from a file, once that is there.
func (s *site) pid(name string) int {
	s.t.Helper()
	s.awaitFile(name)
	pid, err := strconv.Atoi(strings.TrimSpace(s.read(name)))
	must(s.t, err)
	return pid
}

func (s *site) get(path string) string {
	s.t.Helper()
	body, err := fetch("tcp", s.web, path)
	must(s.t, err)
	return body
}

func (s *site) want(path, want string) {
	s.t.Helper()
	if got := s.get(path); !strings.Contains(got, want) {
		s.t.Fatalf("%s gave %q, want %q", path, got, want)
	}
}

// upgrade returns once the old process has exited.
func (s *site) upgrade() {
	s.t.Helper()
	old := s.pid("pid")
	s.want("/upgrade", "<nil>")
	s.wantCleanExit(old)
}

func (s *site) stop() {
	s.t.Helper()
	pid := s.pid("pid")
	must(s.t, syscall.Kill(pid, syscall.SIGTERM))
	s.wantCleanExit(pid)
}

func (s *site) wantCleanExit(pid int) {
	s.t.Helper()
	process, err := os.FindProcess(pid)
	must(s.t, err)
	defer time.AfterFunc(time.Minute, func() { _ = process.Kill() }).Stop()
	if state, err := process.Wait(); err != nil || !state.Success() {
		s.t.Fatalf("process %d: %v, %v", pid, state, err)
	}
}

// fetch uses a new connection, and never retries.
func fetch(network, address, path string) (string, error) {
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	resp, err := client.Get("http://service" + path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return string(body), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
