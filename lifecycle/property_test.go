package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lastcall/lastcall/internal/latch"
)

// A behaviour is what one user function does when it is called.
type behaviour struct {
	Takes    time.Duration
	Stubborn bool // It ignores its context.
	Late     bool // It returns just after its context has ended.
	Outcome  string
}

// forever outlasts every limit, and still ends, so that late successes happen.
const forever = time.Hour

func drawBehaviour(t *rapid.T, label string) behaviour {
	if rapid.IntRange(0, 2).Draw(t, label+" odd") < 2 {
		return behaviour{Outcome: "ok"}
	}
	return behaviour{
		Takes:    rapid.SampledFrom([]time.Duration{0, time.Millisecond, 300 * time.Millisecond, time.Second, 3 * time.Second, 7 * time.Second, forever}).Draw(t, label+" takes"),
		Stubborn: rapid.Bool().Draw(t, label+" stubborn"),
		Late:     rapid.IntRange(0, 5).Draw(t, label+" late") == 5,
		Outcome:  rapid.SampledFrom([]string{"ok", "ok", "ok", "ok", "error", "panic", "exit"}).Draw(t, label+" outcome"),
	}
}

func (b behaviour) do(ctx context.Context) error {
	if b.Late {
		latch.Sleep(ctx, forever)
		time.Sleep(time.Millisecond)
	} else if b.Stubborn {
		time.Sleep(b.Takes)
	} else if b.Takes > 0 {
		if err := works(b.Takes)(ctx); err != nil {
			return err
		}
	}
	switch b.Outcome {
	case "error":
		return errBoom
	case "panic":
		panic(errBoom)
	case "exit":
		runtime.Goexit()
	}
	return nil
}

// A node is a generated part, and what happened to it.
type node struct {
	w                               *world
	name                            string
	kind                            kind
	optional, last                  bool
	deps, outlivedBy                []*node // It names the first in After, and the second in StopBefore.
	lease                           *node
	start, stop, drain, cut, closer behaviour
	task                            behaviour
	recovers, signals               bool // it has Retry or Restart, and ReportsReady
	gatesReadiness                  bool // It is a lease with ReadyWhileLeading.
	failsFirst                      int  // so many calls of its start or task fail at once
	part                            Part

	// Guarded by w.mu.
	calls      map[string]int
	started    bool
	active     int // user functions that are running
	consulting int // So many of those are calls of a job's store that need no lease.
	wasCut     bool
	held       bool // It is a lease that has been acquired and not released.
	succeeded  bool // Its task has returned nil.
}

// A world is one generated case.
type world struct {
	app   *App
	nodes []*node

	mu         sync.Mutex
	violations []string
	overlaps   [][2]*node // a dependant was not done when its dependency closed
	hasty      [][2]*node // a dependant was still running when its dependency was told to stop
	phases     []Phase
	stopping   bool
}

func (w *world) violate(format string, args ...any) {
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

// call runs b as the node's user function of that name.
func (n *node) call(ctx context.Context, name string, b behaviour) (err error) {
	w := n.w
	w.mu.Lock()
	n.calls[name]++
	n.active++
	if (name == "start" || name == "task") && n.calls[name] <= n.failsFirst {
		b = behaviour{Outcome: "error"}
	}
	switch name {
	case "stop":
		n.noteHaste()
	case "acquire":
		if n.held {
			w.violate("%s was acquired twice", n.name)
		}
	case "record":
		if !n.succeeded {
			w.violate("%s was recorded as done without a run that succeeded", n.name)
		}
	case "release":
		if n.active > 1 {
			w.violate("%s was released beside another of its calls", n.name)
		}
		for _, user := range w.nodes {
			if user.lease == n && user.active > user.consulting {
				w.violate("%s was released under %s", n.name, user.name)
			}
		}
		n.held = false
	case "task", "subscribe":
		if n.kind == kindJob && n.active > n.consulting+1 {
			w.violate("two runs of %s overlap", n.name)
		}
		if n.lease != nil && !n.lease.held {
			w.violate("%s ran without %s", n.name, n.lease.name)
		}
	case "start":
		if n.calls["withdraw"] > 0 {
			w.violate("%s was registered after its withdrawal", n.name)
		}
		if n.started && n.kind != kindAnnouncement {
			w.violate("%s was started again", n.name)
		}
		for _, dep := range n.deps {
			if (dep.kind != kindWorker || dep.signals && dep.lease == nil) && !dep.started {
				w.violate("%s started before %s", n.name, dep.name)
			}
		}
	case "close":
		for _, other := range w.nodes {
			unclosed := other.kind == kindResource && other.started && other.calls["close"] == 0
			if other.stopsBefore(n) && (other.active > 0 || unclosed) {
				w.overlaps = append(w.overlaps, [2]*node{other, n})
			}
		}
	}
	w.mu.Unlock()
	returned := false
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		n.active--
		n.started = n.started || name == "start" && returned && err == nil
		n.held = n.held || name == "acquire" && returned && err == nil
		n.succeeded = n.succeeded || name == "task" && returned && err == nil
		n.wasCut = n.wasCut || name == "follow-up" && returned && errors.Is(err, context.Canceled)
	}()
	err = b.do(ctx)
	returned = true
	return err
}

// noteHaste needs the caller to hold w.mu. A closer is no user of n: closers run after every
// part was told to stop, and a worker hears of that on a goroutine that may run later still.
func (n *node) noteHaste() {
	for _, other := range n.w.nodes {
		if other.kind != kindCheck && other.stopsBefore(n) && other.active > 0 && other.calls["close"] == 0 {
			n.w.hasty = append(n.w.hasty, [2]*node{other, n})
		}
	}
}

func (n *node) work(ctx context.Context) error {
	locked := func(f func()) { n.w.mu.Lock(); defer n.w.mu.Unlock(); f() }
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrStopping) {
			locked(n.noteHaste)
		}
	})()
	if n.signals {
		if err := n.call(ctx, "subscribe", n.start); err != nil {
			return err
		}
		locked(func() { n.started = true })
		Ready(ctx)
	}
	if err := n.call(ctx, "task", n.task); err != nil || n.drain.Outcome != "ok" {
		return err
	}
	<-ctx.Done()
	return n.call(UntilCut(ctx), "flush", n.drain)
}

func (n *node) stopsBefore(other *node) bool {
	return slices.ContainsFunc(slices.Concat(n.deps, n.outlivedBy), func(dep *node) bool { return dep == other || dep.stopsBefore(other) })
}

func (n *node) Acquire(ctx context.Context) error { return n.call(ctx, "acquire", n.start) }
func (n *node) Release(ctx context.Context) error { return n.call(ctx, "release", n.closer) }

// Keep loses the lease when its behaviour ends, unless that is to succeed at once.
func (n *node) Keep(ctx context.Context) error {
	if n.task == (behaviour{Outcome: "ok"}) {
		return n.call(ctx, "keep", behaviour{Takes: forever})
	}
	return n.call(ctx, "keep", n.task)
}

// LastRun finds no run, so each term of a job begins with one.
func (n *node) LastRun(ctx context.Context, _ string) (time.Time, error) {
	return time.Time{}, n.consult(ctx, "recall", n.start)
}

func (n *node) SetLastRun(ctx context.Context, job string, _ time.Time) error {
	if job != n.name {
		return n.consult(ctx, "note the first start", n.closer)
	}
	return n.call(ctx, "record", n.closer)
}

// Next gives every other second, or its argument if its behaviour is to fail.
func (n *node) Next(after time.Time) time.Time {
	if n.consult(context.Background(), "next", n.stop) != nil {
		return after
	}
	return after.Truncate(2 * time.Second).Add(2 * time.Second)
}

func (n *node) consult(ctx context.Context, name string, b behaviour) error {
	count := func(by int) {
		n.w.mu.Lock()
		defer n.w.mu.Unlock()
		n.consulting += by
	}
	count(+1)
	defer count(-1)
	return n.call(ctx, name, b)
}

func (n *node) Start(ctx context.Context) error {
	if err := n.call(ctx, "start", n.start); err != nil {
		return err
	}
	_ = Go(ctx, "request", func(ctx context.Context) error { return n.call(ctx, "follow-up", n.task) })
	return nil
}
func (n *node) StopAdmitting(ctx context.Context) error { return n.call(ctx, "stop", n.stop) }
func (n *node) Drain(ctx context.Context) error         { return n.call(ctx, "drain", n.drain) }
func (n *node) Cut(ctx context.Context) error           { return n.call(ctx, "cut", n.cut) }

func (w *world) drawNode(t *rapid.T, name string) {
	n := &node{
		w: w, name: name, calls: make(map[string]int),
		kind:     rapid.SampledFrom([]kind{kindResource, kindResource, kindServer, kindServer, kindWorker, kindWorker, kindJob, kindCheck, kindAnnouncement, kindLease, kindLease, kindOnce, kindReload}).Draw(t, "kind"),
		optional: rapid.IntRange(0, 3).Draw(t, "optional") == 3,
		start:    drawBehaviour(t, "start"), stop: drawBehaviour(t, "stop"), drain: drawBehaviour(t, "drain"),
		cut: drawBehaviour(t, "cut"), closer: drawBehaviour(t, "close"), task: drawBehaviour(t, "task"),
	}
	var opts []PartOption
	n.optional = n.optional && n.kind != kindOnce
	for _, dep := range w.nodes {
		edge, mayShareFate := rapid.IntRange(0, 4).Draw(t, "edge"), n.kind != kindOnce || !dep.optional
		switch traits := kinds[n.kind]; {
		case dep.kind == kindLease && edge > 1 && mayShareFate && n.lease == nil && slices.Contains(traits.options, "WhileHolding"):
			n.lease, n.outlivedBy, n.optional = dep, append(n.outlivedBy, dep), n.optional || dep.optional
			opts = append(opts, WhileHolding(dep.part))
		case kinds[dep.kind].dependable && edge > 2 && mayShareFate:
			n.deps, n.optional = append(n.deps, dep), n.optional || dep.optional
			opts = append(opts, After(dep.part))
		case kinds[dep.kind].dependable && edge == 2:
			n.outlivedBy, opts = append(n.outlivedBy, dep), append(opts, StopBefore(dep.part))
		}
	}
	if n.optional {
		opts = append(opts, Optional())
	}
	onEarly := slices.ContainsFunc(w.nodes, func(o *node) bool { return n.stopsBefore(o) && o.kind != kindResource && !o.last })
	n.last = n.kind == kindServer && !onEarly && rapid.IntRange(0, 3).Draw(t, "last") == 3
	if n.last {
		opts = append(opts, StopLast())
	}
	recoveries := map[kind][]PartOption{
		kindResource: {Retry()}, kindServer: {Retry()}, kindWorker: {Restart(4, time.Minute), RestartForever()},
		kindAnnouncement: {Retry(), Reannounce(time.Second)}, kindJob: {RunTimeout(time.Second)}, kindOnce: {RunTimeout(time.Second)},
	}[n.kind]
	n.recovers = len(recoveries) > 0 && rapid.Bool().Draw(t, "recovers")
	if n.recovers {
		n.failsFirst = rapid.SampledFrom([]int{0, 1, 3, 6}).Draw(t, "fails first")
		opts = append(opts, recoveries[rapid.IntRange(0, len(recoveries)-1).Draw(t, "recovery")])
	}
	n.signals = n.kind == kindWorker && rapid.Bool().Draw(t, "signals")
	if n.signals {
		opts = append(opts, ReportsReady())
	}
	task := func(ctx context.Context) error { return n.call(ctx, "task", n.task) }
	switch n.kind {
	case kindServer:
		n.part = Add(w.app, name, n, opts...)
	case kindWorker:
		n.part = w.app.Worker(name, n.work, opts...)
	case kindAnnouncement:
		n.part = w.app.Announce(name, func(ctx context.Context) error { return n.call(ctx, "start", n.start) },
			func(ctx context.Context) error { return n.call(ctx, "withdraw", n.stop) }, opts...)
	case kindJob:
		for _, opt := range []PartOption{Remember(n), Thresholds(2, 1)} {
			if rapid.Bool().Draw(t, "job option") {
				opts = append(opts, opt)
			}
		}
		if rapid.Bool().Draw(t, "scheduled") {
			n.part = w.app.OnSchedule(name, n, task, opts...)
		} else {
			n.part = w.app.Every(name, 2*time.Second, task, opts...)
		}
	case kindCheck:
		n.part = w.app.Check(name, task, opts...)
	case kindLease:
		n.gatesReadiness = !n.optional && rapid.IntRange(0, 2).Draw(t, "gates readiness") == 2
		if n.gatesReadiness {
			opts = append(opts, ReadyWhileLeading())
		}
		n.part = w.app.Lease(name, n, opts...)
	case kindOnce:
		n.part = w.app.Once(name, task, opts...)
	case kindReload:
		n.part = w.app.OnReload(name, task, opts...)
	default:
		n.part = Open(w.app, name, func(ctx context.Context) (int, error) { return 0, n.call(ctx, "start", n.start) },
			func(ctx context.Context, _ int) error { return n.call(ctx, "close", n.closer) }, opts...)
	}
	w.nodes = append(w.nodes, n)
}

func (w *world) observe(_ context.Context, e Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch e := e.(type) {
	case StepBegan:
		if e.Part == "" && e.Phase != PhaseReload {
			w.phases = append(w.phases, e.Phase)
			w.stopping = w.stopping || e.Phase == PhaseShutdown
		}
	case HealthChanged:
		if e.Part == "" && e.Healthy && w.stopping {
			w.violate("readiness returned after Stopping")
		}
	}
	return nil
}

func (w *world) watchReadiness() {
	for now := range w.app.Watch(context.Background()) {
		w.mu.Lock()
		for i, n := range w.nodes {
			if now.Ready && n.gatesReadiness && !now.Parts[i].Leading {
				w.violate("ready without holding %s", n.name)
			}
			if now.Ready && !n.optional && !n.started && (n.kind == kindServer || n.kind == kindResource || n.signals && n.lease == nil) {
				w.violate("ready before %s had started", n.name)
			}
		}
		w.mu.Unlock()
	}
}

// TestPromises runs generated graphs with faults at every step and stops at any
// moment. A case that leaks a goroutine fails under synctest. That each fault is also
// reported is the business of TestEveryFaultOfEveryCallbackIsTold.
func TestPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, checkPromises) })
}

func checkPromises(t *rapid.T) {
	limit := func(label string, choices ...time.Duration) time.Duration {
		return rapid.SampledFrom(choices).Draw(t, label)
	}
	w := &world{app: New(Logger(slog.New(slog.DiscardHandler)),
		Timeout(PhaseStartup, limit("start", time.Minute, 2*time.Second)), PreStopDelay(limit("delay", 0, time.Second)),
		GracePeriod(limit("grace", 5*time.Second, time.Second, 0)), Timeout(PhaseForce, limit("force", time.Second, 10*time.Millisecond, 0)),
		Timeout(PhaseClose, limit("close", 5*time.Second, time.Second)), Timeout(PhaseFlush, limit("flush", 2*time.Second, time.Second)),
	)}
	for i := range rapid.IntRange(1, 8).Draw(t, "parts") {
		w.drawNode(t, fmt.Sprint("p", i))
	}
	w.app.Observe(w.observe)
	observer := drawBehaviour(t, "observer")
	w.app.Observe(func(ctx context.Context, _ Event) error { return observer.do(ctx) })

	w.app.OnFlush(drawBehaviour(t, "flush hook").do)

	var callers sync.WaitGroup
	signals := make(chan os.Signal, 8)
	go w.app.escalate(signals, func(int) {})
	go w.watchReadiness()
	stoppedAt := make(chan time.Time, 1)
	context.AfterFunc(w.app.Stopping(), func() { stoppedAt <- time.Now() })
	for range rapid.IntRange(0, 4).Draw(t, "happenings") {
		at := limit("at", 0, time.Millisecond, 300*time.Millisecond, time.Second, 1300*time.Millisecond, 2*time.Second, 4*time.Second, 9*time.Second)
		part := rapid.SampledFrom(w.nodes).Draw(t, "whose").part
		happen := []func(){
			func() { signals <- syscall.SIGTERM },
			func() { w.app.Stop(errBoom) },
			func() { w.app.Shutdown() },
			func() { part.SetHealth(errBoom); part.SetHealth(nil) },
			func() { _ = w.app.Reload(context.Background()) },
			func() { _ = w.app.RunNow(context.Background(), part) },
		}[rapid.IntRange(0, 5).Draw(t, "what")]
		callers.Go(func() { time.Sleep(at); happen() })
	}
	callers.Go(func() { _ = w.app.Start(context.Background()) })
	select {
	case <-time.After(10 * time.Second):
	case <-w.app.Stopping().Done():
	}
	report := w.app.Shutdown()
	took := time.Since(<-stoppedAt)
	callers.Wait()
	close(signals)
	time.Sleep(10 * forever)

	w.mu.Lock()
	defer w.mu.Unlock()
	if took > w.app.MaxShutdown() {
		w.violate("the shutdown took %v, more than %v", took, w.app.MaxShutdown())
	}
	w.judge(report)
	if len(w.violations) > 0 {
		t.Fatalf("%q\n%v", w.violations, report)
	}
}

func (w *world) judge(report *Report) {
	phases := fmt.Sprint(slices.DeleteFunc(slices.Clone(w.phases), func(p Phase) bool { return p == PhasePreStop || p == PhaseForce }))
	order := []Phase{PhaseStartup, PhaseShutdown, PhasePreStop, PhaseDrain, PhaseForce, PhaseClose}
	if phases != "[startup shutdown drain close]" || fmt.Sprint(w.phases) != fmt.Sprint(slices.DeleteFunc(order, func(p Phase) bool { return !slices.Contains(w.phases, p) })) {
		w.violate("phases %q", w.phases)
	}
	abandoned := func(n *node) bool {
		return slices.ContainsFunc(report.Failures, func(f Failure) bool { return f.Part == n.name && errors.Is(f.Err, ErrAbandoned) })
	}
	for _, pair := range w.overlaps {
		if !abandoned(pair[0]) {
			w.violate("%s closed under %s, which is not named as abandoned", pair[1].name, pair[0].name)
		}
	}
	for _, pair := range w.hasty {
		// A worker that misses the start limit has died, and is stopped there and then.
		died := slices.ContainsFunc(report.Failures, func(f Failure) bool { return f.Part == pair[1].name && f.Phase == PhaseStartup })
		if !abandoned(pair[0]) && !died {
			w.violate("%s was told to stop under %s, which is not named as abandoned", pair[1].name, pair[0].name)
		}
	}
	for _, n := range w.nodes {
		final := map[kind]string{kindResource: "close", kindServer: "stop"}[n.kind]
		if final != "" && (n.calls[final] == 1) != n.started {
			w.violate("%s: started %v, but %s was called %d times", n.name, n.started, final, n.calls[final])
		}
		for _, method := range []string{"start", "stop", "drain", "cut", "close", "withdraw"} {
			if n.calls[method] > 1 && (method != "start" || !n.recovers) || method != "start" && n.calls[method] > 0 && !n.started {
				w.violate("%s: started %v, and %s was called %d times", n.name, n.started, method, n.calls[method])
			}
		}
		if n.kind == kindOnce && !n.succeeded && report.ExitCode() == 0 {
			w.violate("the exit code is 0, though %s did not succeed", n.name)
		}
		if died := n.part.node().condition().failure; n.kind == kindJob && errors.Is(died, errBoom) {
			w.violate("%s died of a fault that may pass: %v", n.name, died)
		}
		if n.held && !slices.ContainsFunc(report.Failures, func(f Failure) bool { return f.Part == n.name }) {
			w.violate("%s was never released, and nothing says so", n.name)
		}
		named := slices.ContainsFunc(report.CutWork, func(c Work) bool { return c.Part == n.name })
		if n.wasCut && !named && !abandoned(n) {
			w.violate("work on %s was cancelled and not named", n.name)
		}
	}
}
