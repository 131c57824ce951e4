package upgrade_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
)

// load keeps asking over TCP and the Unix socket, until the function returned is called.
func (s *site) load() (stop func()) {
	load := testkit.NewLoad()
	for network, address := range map[string]string{"tcp": s.web, "unix": s.path("admin.sock")} {
		load.Add(testkit.Visitor{Pause: testkit.Every(time.Millisecond), Send: func() error {
			_, err := fetch(network, address, "/readyz") // A refusal counts as a loss.
			return err
		}})
	}
	load.Await(1)
	stop = sync.OnceFunc(func() { load.WantNoLoss(s.t) })
	s.t.Cleanup(stop)
	return stop
}

func TestSignalUpgradesUnderLoad(t *testing.T) {
	s := started(t, release{Name: "v0"})
	stopLoad := s.load()
	for _, name := range []string{"v1", "v2", "v3"} {
		old := s.pid("pid")
		s.install("service", release{Name: name})
		testkit.Must(t, syscall.Kill(old, syscall.SIGUSR2))
		s.wantCleanExit(old)
		s.want("/name", name)
		if s.pid("pid") != s.pid(name+".starting") {
			t.Errorf("the pid file says %q", s.read("pid"))
		}
	}
	stopLoad()
	s.stop()
	for name, want := range map[string]bool{"v0.withdrawn": false, "v2.withdrawn": false, "v3.withdrawn": true, "pid": false, "admin.sock": false} {
		if exists(s.path(name)) != want {
			t.Errorf("after the final stop, %s exists: %v", name, !want)
		}
	}
}

func TestSymlinkSwitch(t *testing.T) {
	s := newSite(t)
	for i, name := range []string{"v0", "v1", "v2"} {
		s.install(name+"/service", release{Name: name})
		testkit.Must(t, os.Symlink(name, s.path("next")))
		testkit.Must(t, os.Rename(s.path("next"), s.path("current")))
		if i == 0 {
			s.start(exec.Command("current/service"))
		} else {
			s.upgrade()
		}
		s.want("/name", name)
	}
	s.stop()
}

func TestFirstDirectoryIsRemoved(t *testing.T) {
	s := newSite(t)
	s.install("service", release{Name: "same", Fault: "changes directory"})
	testkit.Must(t, os.Mkdir(s.path("first"), 0o700))
	s.start(exec.Command("sh", "-c", `cd first && exec ../service`))
	testkit.Must(t, os.Remove(s.path("first")))
	s.upgrade()
	s.stop()
}

func TestSuccessorAcceptsOnlyOnceItIsReady(t *testing.T) {
	s := started(t, release{Name: "old"})
	old := s.pid("pid")
	s.install("service", release{Name: "new", Fault: "slow"})
	testkit.Must(t, syscall.Kill(old, syscall.SIGUSR2))
	s.awaitFile("new.starting") // Its server is up by now.
	for range 50 {
		s.want("/name", "old")
	}
	s.want("/upgrade", "another upgrade")
	if s.pid("pid") != old {
		t.Errorf("the pid file says %q", s.read("pid"))
	}
	testkit.Must(t, os.WriteFile(s.path("db.up"), nil, 0o600))
	s.wantCleanExit(old)
	s.want("/name", "new")
	s.stop()
}

func TestOldProcessHoldsIdleConnections(t *testing.T) {
	s := started(t, release{Name: "old"})
	c, err := net.Dial("tcp", s.web)
	testkit.Must(t, err)
	defer c.Close()
	ask := func() *http.Response {
		_, err := io.WriteString(c, "GET /readyz HTTP/1.1\r\nHost: test\r\n\r\n")
		testkit.Must(t, err)
		resp, err := http.ReadResponse(bufio.NewReader(c), nil)
		testkit.Must(t, err)
		return resp
	}
	ask()
	old := s.pid("pid")
	s.want("/upgrade", "<nil>")
	time.Sleep(700 * time.Millisecond) // A stop would have closed it by now.
	if resp := ask(); resp.StatusCode != http.StatusOK || !resp.Close {
		t.Errorf("got %s, close %v", resp.Status, resp.Close)
	}
	s.wantCleanExit(old)
	s.stop()
}

func TestFailedSuccessorChangesNothing(t *testing.T) {
	for fault, want := range map[string]string{
		"bad password": "db: bad password",
		"crash":        "exit status 7",
		"slow":         "not ready within 3s: db: still starting",
		"no Attach":    "has not called upgrade.Attach",
		"missing":      "no such file",
	} {
		t.Run(fault, func(t *testing.T) {
			s := started(t, release{Name: "old", Timeout: 3 * time.Second})
			old, stopLoad := s.pid("pid"), s.load()
			s.install("service", release{Name: "broken", Fault: fault})
			if fault == "missing" {
				testkit.Must(t, os.Remove(s.path("service")))
			}
			s.want("/upgrade", want)
			s.want("/name", "old")
			if s.pid("pid") != old || s.read("broken.starting") != "" && syscall.Kill(s.pid("broken.starting"), 0) == nil {
				t.Errorf("the successor is still there, or the pid file has changed to %q", s.read("pid"))
			}
			s.install("service", release{Name: "mended"})
			s.upgrade()
			s.want("/name", "mended")
			stopLoad()
			s.stop()
			if !strings.Contains(s.read("log"), want) {
				t.Errorf("the log does not say %q", want)
			}
		})
	}
}

func TestStopDuringAnUpgradeStopsBoth(t *testing.T) {
	s := started(t, release{Name: "old"})
	s.install("service", release{Name: "new", Fault: "slow"})
	testkit.Must(t, syscall.Kill(s.pid("pid"), syscall.SIGUSR2))
	successor := s.pid("new.starting")
	s.stop()
	if err := syscall.Kill(successor, 0); !errors.Is(err, syscall.ESRCH) || exists(s.path("admin.sock")) || exists(s.path("pid")) {
		t.Errorf("something is left; signalling the successor gave %v", err)
	}
}

func TestSuccessorServesIfItsPredecessorDies(t *testing.T) {
	s := started(t, release{Name: "old"})
	old := s.pid("pid")
	s.install("service", release{Name: "new", Fault: "slow"})
	testkit.Must(t, syscall.Kill(old, syscall.SIGUSR2))
	s.awaitFile("new.starting")
	testkit.Must(t, syscall.Kill(old, syscall.SIGKILL))
	_, err := syscall.Wait4(old, nil, 0, nil)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(s.path("db.up"), nil, 0o600))
	s.want("/name", "new")
	s.stop()
}

func TestChangedAndUnclaimedAddresses(t *testing.T) {
	s := started(t, release{Name: "v0", Extra: "unix:a.sock"})
	s.install("service", release{Name: "v1", Extra: "unix:b.sock"})
	s.upgrade()
	if name, err := fetch("unix", s.path("b.sock"), "/name"); name != "v1" || exists(s.path("a.sock")) {
		t.Errorf("the new address gave %q, %v; the old one exists: %v", name, err, exists(s.path("a.sock")))
	}
	s.install("service", release{Name: "v2"})
	s.upgrade()
	if exists(s.path("b.sock")) || strings.Contains(s.read("log"), "WARN") {
		t.Error("the socket that nobody claimed is still there, or there was a warning")
	}
	s.stop()
}

func TestNothingLeaksOrGrows(t *testing.T) {
	s := started(t, release{Name: "same"})
	// The sockets are counted apart, since a process closes the channel and its last client's
	// connection some time after its predecessor has exited. One that leaked would stay.
	size := func() (others, sockets, variables int) {
		process := fmt.Sprint("/proc/", s.pid("pid"))
		descriptors, err := os.ReadDir(process + "/fd")
		testkit.Must(t, err)
		for _, descriptor := range descriptors {
			if target, err := os.Readlink(process + "/fd/" + descriptor.Name()); strings.HasPrefix(target, "socket:") {
				sockets++
			} else if err == nil {
				others++
			}
		}
		environment, err := os.ReadFile(process + "/environ")
		testkit.Must(t, err)
		return others, sockets, strings.Count(string(environment), "\x00")
	}
	s.upgrade()
	firstOthers, _, firstVariables := size()
	for range 3 {
		s.upgrade()
	}
	s.await("the successor to hold only its two listeners, and no more files than the first", func() bool {
		others, sockets, _ := size()
		return sockets == 2 && others <= firstOthers
	})
	if _, _, variables := size(); variables != firstVariables {
		t.Errorf("%d variables became %d", firstVariables, variables)
	}
	if child := s.get("/child"); !strings.Contains(child, asService) || strings.Contains(child, "socket:") || strings.Contains(child, "_LASTCALL") {
		t.Errorf("a child of the successor got:\n%s", child)
	}
	s.stop()
}

func TestRefusedUnderGoRun(t *testing.T) {
	s := newSite(t)
	s.install("go-build123/b001/exe/service", release{Name: "temporary"})
	s.start(exec.Command("go-build123/b001/exe/service"))
	s.want("/upgrade", "go run")
	s.stop()
}

func TestRefusedAsPID1(t *testing.T) {
	s := newSite(t)
	s.install("service", release{Name: "init"})
	cmd := exec.Command("./service")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWPID | syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	s.start(cmd)
	s.want("/upgrade", "PID 1")
	s.want("/name", "init")
}

// The messages are spelt out, since every later release must go on understanding them.
func TestSuccessorSpeaksVersion1(t *testing.T) {
	meet := func(t *testing.T, offer string) (*site, net.Conn, *bufio.Scanner) {
		s := newSite(t)
		s.install("service", release{Name: "new"})
		web, err := net.Listen("tcp", "127.0.0.1:0")
		testkit.Must(t, err)
		s.web = web.Addr().String()
		socket, err := web.(*net.TCPListener).File()
		testkit.Must(t, err)
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		testkit.Must(t, err)
		ours, theirs := os.NewFile(uintptr(pair[0]), ""), os.NewFile(uintptr(pair[1]), "")
		channel, err := net.FileConn(ours)
		testkit.Must(t, err)
		t.Cleanup(func() { _ = channel.Close() })

		cmd := exec.Command("./service")
		cmd.Env, cmd.ExtraFiles = append(os.Environ(), fmt.Sprint("_LASTCALL_PREDECESSOR=", os.Getpid())), []*os.File{theirs, socket}
		s.launch(cmd)
		_, err = fmt.Fprintln(channel, offer)
		testkit.Must(t, errors.Join(err, channel.SetDeadline(time.Now().Add(time.Minute)), web.Close(), socket.Close(), ours.Close(), theirs.Close()))
		return s, channel, bufio.NewScanner(channel)
	}
	expect := func(t *testing.T, lines *bufio.Scanner, want string) {
		t.Helper()
		for lines.Scan() && strings.HasPrefix(lines.Text(), `{"type":"status"`) {
		}
		if !strings.HasPrefix(lines.Text(), want) {
			t.Fatalf("got %q, %v; want %s", lines.Text(), lines.Err(), want)
		}
	}
	t.Run("version 1", func(t *testing.T) {
		s, channel, lines := meet(t, `{"type":"offer","version":1,"unknown":true,"sockets":[{"name":"web","address":"127.0.0.1:0","owned":true,"fds":[4]}]}`)
		expect(t, lines, `{"type":"ready","claimed":["web"]}`)
		_, err := io.WriteString(channel, `{"type":"unknown"}`+"\n"+`{"type":"go"}`+"\n")
		testkit.Must(t, err)
		expect(t, lines, `{"type":"serving"}`)
		s.want("/name", "new")
		s.stop()
	})
	t.Run("a later version", func(t *testing.T) {
		_, _, lines := meet(t, `{"type":"offer","version":2}`)
		expect(t, lines, `{"type":"failed","text":"it speaks version 2`)
	})
}
