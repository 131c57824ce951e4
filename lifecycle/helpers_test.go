package lifecycle

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/latch"
)

func TestMain(m *testing.M) {
	// Defaults that keep the property test repeatable and quick. Flags override them.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	// The tests must mean the same wherever they run.
	for name, value := range map[string]string{"LASTCALL_PLATFORM": "off", "INVOCATION_ID": "", "NOTIFY_SOCKET": ""} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

var errBoom = errors.New("boom")

// A rig is an app under synctest, with a journal of what its parts did and when.
type rig struct {
	*App
	t     *testing.T
	epoch time.Time
	over  chan struct{} // closed as the test ends, to let hung functions go

	mu      sync.Mutex
	entries []string
	times   map[string]time.Duration
}

func bubble(t *testing.T, test func(*testing.T, *rig), opts ...Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, epoch: time.Now(), over: make(chan struct{}), times: make(map[string]time.Duration)}
		r.App = New(append([]Option{Logger(slog.New(slog.DiscardHandler))}, opts...)...)
		defer func() {
			r.Shutdown()
			close(r.over)
			time.Sleep(time.Hour)
		}()
		test(t, r)
	})
}

func (r *rig) note(entry string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, entry)
	r.times[entry] = time.Since(r.epoch)
}

// noted lists the entries that begin with prefix.
func (r *rig) noted(prefix string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.entries), func(e string) bool { return !strings.HasPrefix(e, prefix) })
}

func (r *rig) wantNoted(prefix string, want ...string) {
	r.t.Helper()
	if got := r.noted(prefix); !slices.Equal(got, want) {
		r.t.Errorf("journal under %q = %q, want %q", prefix, got, want)
	}
}

func (r *rig) wantAt(entry string, want time.Duration) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got, ok := r.times[entry]; !ok || got != want {
		r.t.Errorf("%q at %v (happened: %v), want at %v", entry, got, ok, want)
	}
}

func (r *rig) wantNow(want time.Duration) {
	r.t.Helper()
	if got := time.Since(r.epoch); got != want {
		r.t.Errorf("the time is %v, want %v", got, want)
	}
}

func (r *rig) mustStart() {
	r.t.Helper()
	if err := r.Start(context.Background()); err != nil {
		r.t.Fatalf("Start: %v", err)
	}
}

type action = func(context.Context) error

func succeed(context.Context) error   { return nil }
func failBoom(context.Context) error  { return errBoom }
func panicBoom(context.Context) error { panic(errBoom) }

// takes ignores its context.
func takes(d time.Duration) action {
	return func(context.Context) error { time.Sleep(d); return nil }
}

// works honours its context.
func works(d time.Duration) action {
	return func(ctx context.Context) error {
		latch.Sleep(ctx, d)
		return ctx.Err()
	}
}

func (r *rig) hang(context.Context) error {
	<-r.over
	return nil
}

// pool adds a resource whose value is its name.
func (r *rig) pool(name string, open, close action, opts ...PartOption) *Handle[string] {
	return Open(r.App, name,
		func(ctx context.Context) (string, error) { r.note("open " + name); return name, open(ctx) },
		func(ctx context.Context, _ string) error { r.note("close " + name); return close(ctx) }, opts...)
}

// A fakeServer notes each call, and then does what its field says, if anything.
type fakeServer struct {
	rig                     *rig
	name                    string
	start, stop, drain, cut action
	ctx                     context.Context
}

func (r *rig) server(s *fakeServer, opts ...PartOption) *Handle[*fakeServer] {
	s.rig = r
	return Add(r.App, s.name, s, opts...)
}

func (s *fakeServer) do(ctx context.Context, verb string, f action) error {
	s.rig.note(verb + " " + s.name)
	if f == nil {
		return nil
	}
	return f(ctx)
}

func (s *fakeServer) Start(ctx context.Context) error {
	s.ctx = ctx
	return s.do(ctx, "start", s.start)
}
func (s *fakeServer) StopAdmitting(ctx context.Context) error { return s.do(ctx, "stop", s.stop) }
func (s *fakeServer) Drain(ctx context.Context) error         { return s.do(ctx, "drain", s.drain) }
func (s *fakeServer) Cut(ctx context.Context) error           { return s.do(ctx, "cut", s.cut) }

// request is a client's request that is answered at once.
func (s *fakeServer) request(path, agent string, pinned bool) {
	task := &core.Task{Method: "GET", Path: path}
	task.Prepare(s.ctx, core.ScopeOf(s.ctx))
	if task.Begin() {
		task.NoteArrival(agent, pinned)
		task.End()
	}
}

func wantExit(t *testing.T, r *Report, code int) {
	t.Helper()
	if r.ExitCode() != code {
		t.Errorf("exit code %d, want %d:\n%v", r.ExitCode(), code, r)
	}
}

// wantFailure finds the one failure of that part and phase that wraps target.
func wantFailure(t *testing.T, r *Report, part string, phase Phase, target error) (stack string) {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(r.Failures), func(f Failure) bool {
		return f.Part != part || f.Phase != phase || !errors.Is(f.Err, target)
	})
	if len(found) != 1 {
		t.Fatalf("%d failures of %q in %s are %q, want 1:\n%v", len(found), part, phase, target, r)
	}
	return found[0].Stack
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func (r *rig) status(name string) PartStatus {
	parts := r.Snapshot().Parts
	return parts[slices.IndexFunc(parts, func(p PartStatus) bool { return p.Name == name })]
}
