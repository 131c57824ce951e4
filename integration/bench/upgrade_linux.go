package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/integration/internal/rig"
	"github.com/lastcall/lastcall/internal/testkit"
)

const (
	clientsPerHabit = 4
	// upgradePause leaves the processor some time for starting the successors.
	upgradePause = 2 * time.Millisecond
	// upgradeLimit bounds one upgrade, and with it the load.
	upgradeLimit = 30 * time.Second
)

// upgrades replaces a server again and again under every kind of client at once.
func upgrades(s settings) {
	// A successor is orphaned when its parent exits. This makes it a child to wait for.
	check(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	program, remove := install()
	defer remove()
	for _, mode := range []string{withTableflip, lastcall} {
		l := startLineage(program, mode)
		ctx, stop := context.WithCancel(context.Background())
		var running sync.WaitGroup
		records := make([]record, len(habits))
		for i, h := range habits {
			for range clientsPerHabit {
				running.Go(func() { records[i].call(ctx, l.endpoint(h.protocol, testkit.Dial), h.fresh) })
			}
		}
		began := time.Now()
		for range s.upgrades {
			time.Sleep(20 * time.Millisecond) // So that the clients have moved to this process.
			l.upgrade()
		}
		took := time.Since(began)
		stop()
		running.Wait()
		l.end()
		fmt.Printf("%-9s  %d upgrades in %v; %d exits were not clean\n", mode, s.upgrades, took.Round(time.Second), l.unclean)
		for i, h := range habits {
			r := &records[i]
			fmt.Printf("%-9s  %-25v  %v; slowest %v; first loss: %v\n", mode, h, &r.Tally, r.slowest.Round(100*time.Microsecond), r.Err())
		}
	}
}

// A record is what the clients of one habit saw.
type record struct {
	testkit.Tally
	mu      sync.Mutex
	slowest time.Duration
}

// call is one client, which goes on after a refusal.
func (r *record) call(ctx context.Context, e rig.Endpoint, fresh bool) {
	session := e.Open()
	var slowest time.Duration
	for ; ctx.Err() == nil; time.Sleep(upgradePause) {
		began := time.Now()
		r.Record(session.Send())
		slowest = max(slowest, time.Since(began))
		if fresh {
			session.Close()
			session = e.Open()
		}
	}
	session.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.slowest = max(r.slowest, slowest)
}

// A lineage is a server and its successors.
type lineage struct {
	addresses
	pidFile string
	pid     int
	unclean int
	// input is held open, since the servers exit when it closes.
	input *os.File
}

func startLineage(program, mode string) *lineage {
	l := &lineage{addresses: addresses{freeAddr("127.0.1.1"), freeAddr("127.0.1.2")}, pidFile: filepath.Join(filepath.Dir(program), mode+".pid")}
	cmd := exec.Command(program, "-serve", mode, "-http", l.HTTP, "-grpc", l.GRPC, "-pid-file", l.pidFile)
	theirs, ours, err := os.Pipe()
	check(err)
	cmd.Stdin, cmd.Stderr, l.input = theirs, os.Stderr, ours
	check(cmd.Start())
	check(theirs.Close())
	check(cmd.Process.Release()) // It is waited for by its pid, like its successors.
	l.awaitSuccessor()
	return l
}

// upgrade returns when the old process has exited, as tableflip allows no upgrade before.
func (l *lineage) upgrade() {
	check(syscall.Kill(l.pid, syscall.SIGUSR2))
	l.awaitExit()
	l.awaitSuccessor()
}

func (l *lineage) end() {
	check(syscall.Kill(l.pid, syscall.SIGTERM))
	l.awaitExit()
	check(l.input.Close())
}

func (l *lineage) awaitSuccessor() {
	poll("a new pid in "+l.pidFile, func() bool {
		text, _ := os.ReadFile(l.pidFile)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil || pid == l.pid {
			return false
		}
		l.pid = pid
		return true
	})
}

func (l *lineage) awaitExit() {
	var status syscall.WaitStatus
	poll(fmt.Sprint("the exit of process ", l.pid), func() bool {
		pid, err := syscall.Wait4(l.pid, &status, syscall.WNOHANG, nil)
		check(err)
		return pid != 0
	})
	if status.ExitStatus() != 0 {
		l.unclean++
	}
}

func poll(what string, holds func() bool) {
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(began) > upgradeLimit {
			log.Fatalf("gave up waiting for %s", what)
		}
	}
}

// freeAddr should not be given 127.0.0.1, where an outgoing connection could take the port.
func freeAddr(host string) string {
	l, err := net.Listen("tcp", host+":0")
	check(err)
	defer l.Close()
	return l.Addr().String()
}
