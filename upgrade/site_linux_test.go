package upgrade_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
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

	"github.com/lastcall/lastcall/internal/testkit"
)

// A site is a directory in which the service is installed and runs.
type site struct {
	t   *testing.T
	dir string
	web string // its TCP address
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return emptySite(t)
}

func emptySite(t *testing.T) *site {
	dir, err := os.MkdirTemp("", "site") // The path of t.TempDir can be too long for a socket.
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(dir)) })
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
	binary, err := os.Open("/proc/self/exe")
	testkit.Must(s.t, err)
	defer func() { testkit.Must(s.t, binary.Close()) }()
	description, err := json.Marshal(r)
	testkit.Must(s.t, err)
	testkit.Must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	syscall.ForkLock.RLock() // A file that another test's child holds open cannot be run.
	defer syscall.ForkLock.RUnlock()
	draft, err := os.OpenFile(s.path("draft"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	testkit.Must(s.t, err)
	_, err = io.Copy(draft, binary) // The kernel copies it, which the race detector does not slow down.
	testkit.Must(s.t, err)
	_, err = fmt.Fprintf(draft, "%*s", releaseSize, description)
	testkit.Must(s.t, cmp.Or(err, draft.Close()))
	testkit.Must(s.t, os.Rename(s.path("draft"), s.path(name)))
}

func (s *site) launch(cmd *exec.Cmd) {
	output, err := os.Create(s.path("log"))
	testkit.Must(s.t, err)
	defer func() { testkit.Must(s.t, output.Close()) }()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.SysProcAttr.Setpgid = cmp.Or(cmd.Dir, s.dir), append(cmd.Environ(), asService+"="+s.dir), output, true
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0") // Each exit would take a second longer.
	if err := cmd.Start(); err != nil && cmd.SysProcAttr.Cloneflags != 0 {
		testkit.Unavailable(s.t, fmt.Sprint("no private PID namespace: ", err))
	} else {
		testkit.Must(s.t, err)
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
	s.awaitFile("entry")
	var err error
	s.web, err = fetch("unix", s.path("admin.sock"), "/")
	testkit.Must(s.t, err)
}

func (s *site) read(name string) string {
	text, _ := os.ReadFile(s.path(name))
	return string(text)
}

func (s *site) awaitFile(name string) {
	s.t.Helper()
	s.await(name+" to be written", func() bool { return s.read(name) != "" })
}

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	testkit.Eventually(s.t, what, holds)
}

func (s *site) touch(name string) { testkit.Must(s.t, os.WriteFile(s.path(name), nil, 0o600)) }

func (s *site) signal(pid int, sig syscall.Signal) {
	s.t.Helper()
	testkit.Must(s.t, syscall.Kill(pid, sig))
}

// stat returns a field of /proc/PID/status, or "" once the process has been reaped.
func stat(pid int, field string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func gone(pid int) bool {
	state := stat(pid, "State")
	return state == "" || state[0] == 'Z' && stat(pid, "Threads") == "1"
}

func (s *site) awaitGone(pid int) {
	s.t.Helper()
	s.await(fmt.Sprint("process ", pid, " to exit"), func() bool { return gone(pid) })
}

// wantServing checks that the service is as it would be after a fresh start of that release.
func (s *site) wantServing(name string) {
	s.t.Helper()
	s.want("/name", name)
	s.await("the pid file and the registry to name "+name, func() bool {
		return strings.TrimSpace(s.read("pid")) == s.read(name+".launched") && s.read("entry") == name
	})
	_, err := fetch("unix", s.path("admin.sock"), "/")
	testkit.Must(s.t, err)
}

func (s *site) wantNothingLeft() {
	s.t.Helper()
	for _, name := range []string{"pid", "admin.sock", "entry"} {
		if exists(s.path(name)) {
			s.t.Errorf("%s is left after the final stop", name)
		}
	}
}

// freeAddress returns a loopback address with a port that no other test will be given.
func freeAddress(t *testing.T) (host, port string) {
	// A process that was forked now would hold the socket open for a moment after it is closed here.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(200), rand.N(256), 1+rand.N(200))
	for range 100 {
		port = fmt.Sprint(10000 + rand.N(20000)) // The kernel picks from above these.
		if l, err := net.Listen("tcp", host+":"+port); err == nil {
			testkit.Must(t, l.Close())
			return host, port
		}
	}
	t.Fatal("found no free port")
	return "", ""
}

// pid reads a process id from a file, once that is there.
func (s *site) pid(name string) int {
	s.t.Helper()
	s.awaitFile(name)
	pid, err := strconv.Atoi(strings.TrimSpace(s.read(name)))
	testkit.Must(s.t, err)
	return pid
}

func (s *site) get(path string) string {
	s.t.Helper()
	body, err := fetch("tcp", s.web, path)
	testkit.Must(s.t, err)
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
	testkit.Must(s.t, syscall.Kill(pid, syscall.SIGTERM))
	s.wantCleanExit(pid)
}

func (s *site) wantCleanExit(pid int) {
	s.t.Helper()
	process, err := os.FindProcess(pid)
	testkit.Must(s.t, err)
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
