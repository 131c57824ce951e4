package upgrade_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
)

// socketsOf returns the identities of a process's sockets.
func socketsOf(pid int) (all []string) {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	for _, entry := range entries {
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", pid, entry.Name())); strings.HasPrefix(target, "socket:") {
			all = append(all, target)
		}
	}
	return all
}

func TestSameSocketByAnotherName(t *testing.T) {
	for name, change := range map[string]struct{ from, to, rename string }{
		"wildcard":     {":PORT", "0.0.0.0:PORT", ""},
		"host name":    {"127.0.0.1:PORT", "localhost:PORT", ""},
		"any port":     {"127.0.0.1:0", "localhost:0", ""},
		"part":         {"127.0.0.1:PORT", "127.0.0.1:PORT", "public"},
		"path":         {"unix:a.sock", "UNIX://./a.sock", "public"},
		"abstract one": {"unix:@lastcall-PORT", "unix:@lastcall-PORT", "public"},
	} {
		t.Run(name, func(t *testing.T) {
			_, port := freeAddress(t)
			s := started(t, release{Name: "old", Extra: strings.ReplaceAll(change.from, "PORT", port)})
			before := socketsOf(s.pid("pid"))
			s.install("service", release{Name: "new", Extra: strings.ReplaceAll(change.to, "PORT", port), ExtraName: change.rename})
			s.upgrade()
			if kept := slices.DeleteFunc(socketsOf(s.pid("pid")), func(id string) bool { return !slices.Contains(before, id) }); len(kept) != 3 {
				t.Errorf("of the three listeners, the successor has %v", kept)
			}
			if strings.HasSuffix(change.to, ":PORT") { // The old process would disable a socket that it took for unclaimed.
				name, err := fetch("tcp", "127.0.0.1:"+port, "/name")
				if name != "new" {
					t.Errorf("got %q, %v", name, err)
				}
			}
			s.stop()
			if exists(s.path("a.sock")) {
				t.Error("the socket's file is left")
			}
		})
	}
}

func TestChangedHostIsRefusedWithWhatToDo(t *testing.T) {
	for _, optional := range []bool{false, true} {
		t.Run(fmt.Sprint("optional=", optional), func(t *testing.T) {
			host, port := freeAddress(t)
			s := started(t, release{Name: "old", Extra: ":" + port})
			s.install("service", release{Name: "new", Extra: host + ":" + port, Optional: optional})
			s.want("/upgrade", "restart instead, or change the port too")
			s.wantServing("old")
			s.stop()
		})
	}
}

func TestDeletedSocketFileIsBoundAgain(t *testing.T) {
	s := started(t, release{Name: "old"})
	testkit.Must(t, os.Remove(s.path("admin.sock")))
	s.install("service", release{Name: "new"})
	s.upgrade()
	s.wantServing("new")
	s.stop()
	s.wantNothingLeft()
}

func TestUDPPortNeedsReusePort(t *testing.T) {
	for reuse, want := range map[bool]string{false: "address already in use", true: "<nil>"} {
		t.Run(fmt.Sprint("reuse=", reuse), func(t *testing.T) {
			host, port := freeAddress(t)
			started(t, release{Name: "same", UDP: host + ":" + port, ReusePort: reuse}).want("/upgrade", want)
		})
	}
}

func TestSupervisorEntersTheLinkAndSetsNoPWD(t *testing.T) {
	for name, c := range map[string]struct{ program, dir, pathOption, dirOption, refusal string }{
		"full path":           {program: "SITE/current/bin/service"},
		"subdirectory":        {program: "SITE/current/bin/service", dir: "/bin"},
		"relative path":       {program: "bin/service", refusal: "use upgrade.Dir"},
		"relative, with Dir":  {program: "bin/service", dirOption: " SITE/current "},
		"resolved, with Path": {program: "SITE/releases/v0/bin/service", pathOption: "SITE/current/bin/service"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			expand := strings.NewReplacer("SITE", s.dir).Replace
			for i, name := range []string{"v0", "v1", "v2"} {
				s.install("releases/"+name+"/bin/service", release{Name: name, Path: expand(c.pathOption), Dir: expand(c.dirOption)})
				testkit.Must(t, os.Symlink("releases/"+name, s.path("next")))
				testkit.Must(t, os.Rename(s.path("next"), s.path("current")))
				switch {
				case i == 0:
					s.start(&exec.Cmd{Path: expand(c.program), Dir: s.path("current") + c.dir, Env: []string{}})
				case c.refusal != "":
					s.want("/upgrade", c.refusal)
					name = "v0"
				default:
					s.upgrade()
				}
				s.want("/name", name)
				s.want("/dir", "releases/"+name+c.dir)
			}
			s.stop()
		})
	}
}

func TestSuccessorThatCannotRegister(t *testing.T) {
	s := started(t, release{Name: "old"})
	s.install("service", release{Name: "new", Fault: "cannot register"})
	s.want("/upgrade", "the registry refuses")
	s.wantServing("old")
	s.stop()
	s.wantNothingLeft()
}

func TestStopWhileTheSuccessorRegisters(t *testing.T) {
	for _, stopped := range []string{"new", "old"} {
		t.Run(stopped, func(t *testing.T) {
			s := started(t, release{Name: "old"})
			old := s.pid("pid")
			s.install("service", release{Name: "new", Fault: "registers slowly"})
			s.signal(old, syscall.SIGUSR2)
			successor := s.pid("new.registering")
			s.signal(s.pid(stopped+".launched"), syscall.SIGTERM)
			s.awaitGone(successor)
			if stopped == "new" {
				s.wantServing("old")
				s.signal(old, syscall.SIGTERM)
			}
			s.wantCleanExit(old)
			s.wantNothingLeft()
		})
	}
}

// The request comes late in the hold, and takes longer than what would be left of the grace period.
func TestHoldComesBeforeTheGracePeriod(t *testing.T) {
	testkit.Slow(t)
	s := newSite(t)
	s.install("service", release{Name: "old"})
	s.start(exec.Command("env", "LASTCALL_GRACE_PERIOD=10s", "./service"))
	c, err := net.Dial("tcp", s.web)
	testkit.Must(t, err)
	defer c.Close()
	answers := bufio.NewReader(c)
	ask := func(path string) {
		_, err := fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: test\r\n\r\n", path)
		testkit.Must(t, err)
		resp, err := http.ReadResponse(answers, nil)
		testkit.Must(t, err)
		if body, err := io.ReadAll(resp.Body); string(body) != "old" {
			t.Fatalf("%s gave %q, %v", path, body, err)
		}
	}
	ask("/name")
	old := s.pid("pid")
	s.want("/upgrade", "<nil>")
	time.Sleep(6 * time.Second)
	ask("/slow?5s")
	s.wantCleanExit(old)
	s.stop()
}

func TestReopenedStreamReachesTheSuccessor(t *testing.T) {
	s := newSite(t)
	s.install("service", release{Name: "old"})
	s.start(exec.Command("env", "LASTCALL_GRACE_PERIOD=30s", "./service"))
	browser := &http.Client{Transport: new(http.Transport)}
	defer browser.CloseIdleConnections()
	want := func(path, want string) {
		resp, err := browser.Get("http://" + s.web + path)
		testkit.Must(t, err)
		defer resp.Body.Close()
		if body, _ := io.ReadAll(resp.Body); string(body) != want {
			t.Fatalf("%s gave %s %q, want %q", path, resp.Status, body, want)
		}
	}
	want("/name", "old")
	s.install("service", release{Name: "new"})
	s.want("/upgrade", "<nil>")
	time.Sleep(time.Second)
	want("/events?since=3", "new")
}
