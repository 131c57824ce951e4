package upgrade_test

import (
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
)

// The steps are named for the message that has been sent and not yet read.
var steps = []string{"offer", "status", "ready", "go", "serving"}

// A scene is an upgrade from the release "old" to "new", held at one step.
type scene struct {
	*site
	step     string
	old, new int
	resume   func()
	extra    string // the address of the optional server
}

// A mishap is what happens at a step.
type mishap struct {
	// serves has a word for each step: "old", "new", "either", or "none" if the service has been stopped.
	serves  string
	happen  func(*scene)
	check   func(*scene) // once the winner serves
	lossy   bool         // a killed process loses the requests that it has
	timeout time.Duration
	late    string // the releases whose optional server is late
}

// pastTheLimit is longer than a process waits for a reply, and than the frozen scenes' Timeout.
const pastTheLimit = 11 * time.Second

var mishaps = map[string]mishap{
	"nothing": {serves: "new new new new new", happen: func(*scene) {}},
	"old stopped": {serves: "none none none none none", happen: func(s *scene) {
		s.signal(s.old, syscall.SIGTERM)
		s.awaitLog("INFO stopping")
	}},
	"both stopped": {serves: "none none none none none", happen: func(s *scene) {
		s.signal(s.new, syscall.SIGTERM)
		s.signal(s.old, syscall.SIGTERM)
		s.awaitLog("INFO stopping")
	}},
	"new stopped": {serves: "old old old old none", happen: func(s *scene) {
		s.signal(s.new, syscall.SIGTERM)
		s.awaitGone(s.new)
	}},
	"old killed": {serves: "new new new new new", lossy: true, happen: func(s *scene) {
		s.signal(s.old, syscall.SIGKILL)
		s.awaitGone(s.old)
	}},
	"new killed": {serves: "old old old old old", lossy: true, happen: func(s *scene) {
		s.signal(s.new, syscall.SIGKILL)
		s.awaitGone(s.new)
	}},
	"old frozen": {serves: "either either either new new", timeout: 8 * time.Second, happen: func(s *scene) { s.freeze(s.old) }},
	"new frozen": {serves: "old old old old new", timeout: 8 * time.Second, happen: func(s *scene) { s.freeze(s.new) }},
	"old reloaded": {serves: "new new new new new", happen: func(s *scene) {
		s.signal(s.old, syscall.SIGHUP)
		s.awaitFile("old.reloaded")
	}, check: func(s *scene) { s.awaitFile("new.reloaded") }},
	// Before it handles signals, SIGHUP kills a Go program.
	"new reloaded": {serves: "old new new new new", happen: func(s *scene) { s.signal(s.new, syscall.SIGHUP) }, check: func(s *scene) {
		if s.step != "offer" {
			s.awaitFile("new.reloaded")
		}
	}},
	"old server late": {serves: "new new new new new", late: "old", happen: func(s *scene) { s.openGate("old") }},
	"new server late": {serves: "new new new new new", late: "new", happen: func(s *scene) { s.openGate("new") }},
	"both servers late": {serves: "new new new new new", late: "old new", happen: func(s *scene) {
		s.openGate("old")
		s.openGate("new")
	}},
}

func (s *site) awaitLog(text string) {
	s.t.Helper()
	s.await(text+" in the log", func() bool { return strings.Contains(s.read("log"), text) })
}

func (s *site) suspend(pid int) {
	s.signal(pid, syscall.SIGSTOP)
	s.await("the freeze", func() bool { return strings.HasPrefix(stat(pid, "State"), "T") })
}

func (s *scene) freeze(pid int) {
	s.suspend(pid)
	s.resume()
	time.Sleep(pastTheLimit)
	if pid == s.new && s.step != "serving" {
		s.awaitLog("WARN") // On a slow machine the old process may not have reached its limit yet.
	}
	_ = syscall.Kill(pid, syscall.SIGCONT) // It may have been killed.
}

func (s *scene) openGate(name string) {
	s.touch(name + ".late")
	if name == "old" || s.step != "offer" {
		s.awaitFile(name + ".gate")
		time.Sleep(100 * time.Millisecond) // Its server binds now, or waits to. Any order must work.
	}
}

func newScene(t *testing.T, step string, m mishap) *scene {
	s := &scene{site: emptySite(t), step: step}
	if m.late != "" {
		host, port := freeAddress(t)
		s.extra = host + ":" + port
	}
	describe := func(name, fault string) release {
		return release{Name: name, Fault: fault, Timeout: m.timeout, Extra: s.extra, Optional: true, Late: strings.Contains(m.late, name)}
	}
	s.install("service", describe("old", ""))
	cmd := exec.Command("./service")
	cmd.Env = append(cmd.Environ(), "LASTCALL_GRACE_PERIOD=30s")
	s.start(cmd)
	s.old = s.pid("pid")

	begin := func(fault string) {
		s.install("service", describe("new", fault))
		s.signal(s.old, syscall.SIGUSR2)
		s.new = s.pid("new.launched")
	}
	switch step {
	case "offer":
		begin("held")
		s.resume = func() { s.touch("attach") }
	case "status":
		begin("slow")
		s.awaitFile("new.starting")
		s.resume = func() { s.touch("db.up") }
	default:
		s.resume = s.holdMessage(step, func() { begin("relayed") })
	}
	return s
}

func (s *scene) play(m mishap, winner string) {
	stopLoad := func() {}
	if !m.lossy && winner != "none" {
		stopLoad = s.load()
		defer stopLoad()
	}
	m.happen(s)
	s.resume()

	if winner == "either" {
		s.await("one process to exit", func() bool { return gone(s.old) || gone(s.new) })
		winner = map[bool]string{true: "new", false: "old"}[gone(s.old)]
	}
	switch {
	case winner == "old":
		s.awaitGone(s.new)
	case m.lossy:
		s.awaitGone(s.old)
	default:
		s.wantCleanExit(s.old)
	}
	if winner == "none" {
		s.awaitGone(s.new)
		s.wantNothingLeft()
		return
	}

	s.wantServing(winner)
	if m.check != nil {
		m.check(s)
	}
	if s.extra != "" {
		s.await("the optional server", func() bool { name, _ := fetch("tcp", s.extra, "/name"); return name == winner })
	}
	stopLoad()
	if winner == "old" { // It must be fit for another try.
		s.awaitLog("WARN")
		s.install("service", release{Name: "next"})
		s.upgrade()
		s.wantServing("next")
	}
	s.stop()
	s.wantNothingLeft()
}

// Whatever happens to either process at any step, one of them serves on, unless it was told to stop.
func TestEveryMishapAtEveryStep(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	// The frozen scenes only wait, so they do not take turns as parallel tests would.
	turns := make(chan struct{}, 3)
	var scenes sync.WaitGroup
	defer scenes.Wait()
	for name, m := range mishaps {
		for i, step := range steps {
			scenes.Go(func() {
				t.Run(name+" at "+step, func(t *testing.T) {
					turns <- struct{}{}
					done := sync.OnceFunc(func() { <-turns })
					defer done()
					s := newScene(t, step, m)
					if m.timeout > 0 {
						done()
					}
					s.play(m, strings.Fields(m.serves)[i])
				})
			})
		}
	}
}

// A serving successor is never killed: this request outlasts the time that a failed one is given.
func TestStopAtTheHandoverLetsTheSuccessorDrain(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := newScene(t, "serving", mishap{})
	s.suspend(s.old)
	answer := make(chan string, 1)
	go func() { body, _ := fetch("tcp", s.web, "/slow?7s"); answer <- body }()
	s.awaitFile("new.busy")
	s.signal(s.old, syscall.SIGTERM)
	s.signal(s.old, syscall.SIGCONT)
	s.awaitLog("INFO stopping")
	s.resume()
	s.wantCleanExit(s.old)
	if <-answer != "new" || !gone(s.new) {
		t.Error("the request was lost, or the old process did not wait for the successor")
	}
	s.wantNothingLeft()
}
