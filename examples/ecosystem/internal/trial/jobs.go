//go:build linux

package trial

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/examples/ecosystem/internal/demo"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// scriptVariable names the folder through which [RollJobs] directs its replicas.
const scriptVariable = "TRIAL_SCRIPT"

// MainWithJobs is [Main] for an example that has a lease and a store, which [RollJobs] then uses.
func MainWithJobs(m *testing.M, main func(), open func() (lifecycle.Lease, lifecycle.JobStore)) {
	if dir := os.Getenv(scriptVariable); dir != "" {
		main = func() { script(dir).run(open()) }
	}
	Main(m, main)
}

// A script is a folder. Each file in its subfolder "due" is named for a time at which a job is
// due, and a file named "fail" or "hang" makes that job's runs do so.
type script string

func (s script) path(names ...string) string {
	return filepath.Join(append([]string{string(s)}, names...)...)
}

func (s script) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

func (s script) Next(after time.Time) time.Time {
	files, _ := os.ReadDir(s.path("due")) // The test made the folder.
	for _, file := range files {
		nanos, _ := strconv.ParseInt(file.Name(), 10, 64) // The test wrote the name.
		if due := time.Unix(0, nanos); due.After(after) {
			return due
		}
	}
	return after.AddDate(1, 0, 0)
}

func (s script) run(lease lifecycle.Lease, store lifecycle.JobStore) {
	app := lifecycle.New(lifecycle.GracePeriod(5 * time.Second))
	opts := []lifecycle.PartOption{lifecycle.WhileHolding(app.Lease("leader", lease)), lifecycle.Remember(store)}
	app.Every("daily", 24*time.Hour, demo.Report, opts...)
	app.Every("frequent", time.Second, func(ctx context.Context) error {
		last, err := store.LastRun(ctx, "frequent")
		if err == nil {
			fmt.Println("ran after", last.UnixNano())
		}
		return err
	}, opts...)
	app.OnSchedule("scripted", s, func(ctx context.Context) error {
		switch {
		case s.has("fail"):
			return errors.New("the script says to fail")
		case s.has("hang"):
			fmt.Println("the script says to hang")
			<-ctx.Done()
			return ctx.Err()
		}
		fmt.Println("made a scripted run")
		return nil
	}, opts...)
	app.Main()
}

// A fleet is three replicas that share a lease and a store.
type fleet struct {
	t        *testing.T
	script   script
	env      []string
	replicas []*testkit.Process
	all      []*testkit.Process // This includes those that have exited.
}

func (f *fleet) add() {
	p := Example(f.t, f.env...)
	p.AwaitText("INFO standby", 1)
	f.replicas, f.all = append(f.replicas, p), append(f.all, p)
}

// leader waits for a replica that leads and has begun to run jobs.
func (f *fleet) leader() *testkit.Process {
	f.t.Helper()
	i := -1
	testkit.Eventually(f.t, "a leader", func() bool {
		i = slices.IndexFunc(f.replicas, func(p *testkit.Process) bool { return strings.Contains(p.Output(), "ran after") })
		return i >= 0
	})
	return f.replicas[i]
}

// replace stops a replica, and starts another.
func (f *fleet) replace(p *testkit.Process, code int) {
	f.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.WantCode(code)
	f.replicas = slices.DeleteFunc(f.replicas, func(other *testkit.Process) bool { return other == p })
	f.add()
}

func (f *fleet) output() string {
	var all strings.Builder
	for _, p := range f.all {
		all.WriteString(p.Output())
	}
	return all.String()
}

func (f *fleet) await(text string, times int) {
	f.t.Helper()
	testkit.Eventually(f.t, fmt.Sprintf("%q %d times", text, times), func() bool { return strings.Count(f.output(), text) >= times })
}

func (f *fleet) write(names ...string) {
	testkit.Must(f.t, os.WriteFile(f.script.path(names...), nil, 0o600))
}

// missRuns replaces the leader just as so many runs fall due. It has made its plans already, so
// they are left to a standby, which takes over after their time.
func (f *fleet) missRuns(n int) {
	f.t.Helper()
	leader := f.leader()
	leader.AwaitText("ran after", strings.Count(leader.Output(), "ran after")+2)
	for range n {
		f.write("due", fmt.Sprint(time.Now().UnixNano()))
	}
	f.replace(leader, 0)
}

// RollJobs restarts three replicas in turn, while runs fall due between two leaders, fail, are cut
// and find the store broken. It fails the test unless each due run is made exactly once.
func RollJobs(t *testing.T, env string, breakStore func() (mend func())) {
	f := &fleet{t: t, script: script(t.TempDir())}
	f.env = []string{env, scriptVariable + "=" + string(f.script)}
	testkit.Must(t, os.Mkdir(f.script.path("due"), 0o700))
	for range 3 {
		f.add()
	}
	const made = "made a scripted run"

	f.missRuns(1)
	f.await(made, 1)
	f.missRuns(3)
	f.await(made, 2)

	f.write("fail")
	f.missRuns(1)
	f.await("retrying part=scripted attempt=1 in=", 1)
	testkit.Must(t, os.Rename(f.script.path("fail"), f.script.path("hang")))
	f.replace(f.leader(), 0)
	f.await("the script says to hang", 1)
	testkit.Must(t, os.Remove(f.script.path("hang")))
	f.replace(f.leader(), 1)
	f.await(made, 3)

	leader := f.leader()
	mend := breakStore()
	leader.AwaitText("retrying part=frequent attempt=4", 1)
	leader.WantText("unhealthy part=frequent")
	mend()
	leader.AwaitText("ran after", strings.Count(leader.Output(), "ran after")+1)
	f.replace(leader, 0)
	f.leader().AwaitText("ran after", 2)

	output := f.output()
	if daily, scripted := strings.Count(output, "daily report"), strings.Count(output, made); daily != 1 || scripted != 3 {
		t.Errorf("there were %d daily runs and %d scripted ones, want 1 and 3", daily, scripted)
	}
	frequent := regexp.MustCompile(`ran after -?\d+`).FindAllString(output, -1)
	slices.Sort(frequent)
	if len(slices.Compact(slices.Clone(frequent))) != len(frequent) {
		t.Errorf("a run was repeated: %q", frequent)
	}
}

// SilenceLeader freezes the leader of two replicas that run demo.Lead, as when its node falls
// silent. It returns how long it took until the other led.
func SilenceLeader(t *testing.T, env string) time.Duration {
	first := Example(t, env)
	first.AwaitText("work began", 1)
	second := Example(t, env)
	second.AwaitText("INFO standby", 1)
	first.Signal(syscall.SIGSTOP)
	began := time.Now()
	second.AwaitText("work began", 1)
	took := time.Since(began)
	first.Signal(syscall.SIGCONT)
	first.AwaitText("lost the lease", 1)
	first.AwaitText("work ended", 1)
	for _, p := range []*testkit.Process{first, second} {
		p.Signal(syscall.SIGTERM)
		p.WantExit()
	}
	return took
}
