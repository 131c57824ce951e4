package lifecycle

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/known"
)

func TestStreamsEndEvenly(t *testing.T) {
	for name, test := range map[string]struct {
		streams   int
		neverEnds bool
		over      time.Duration
	}{
		"many": {1000, false, 4 * time.Second}, "few": {8, false, 80 * time.Millisecond}, "with no end of their own": {2048, true, 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				api := &fakeServer{name: "api"}
				r.server(api)
				r.mustStart()
				var streams []context.Context
				for range test.streams {
					request := api.ctx
					if test.neverEnds {
						request = context.WithoutCancel(request)
					}
					streams = append(streams, UntilDrain(request))
				}
				_ = Go(api.ctx, "keeps the drain open", takes(5*time.Second))
				before := runtime.NumGoroutine()
				r.Stop(nil)
				for quarter := 1; quarter <= 4; quarter++ {
					time.Sleep(time.Until(r.epoch.Add(test.over/4*time.Duration(quarter) - 1)))
					synctest.Wait()
					open := slices.DeleteFunc(slices.Clone(streams), func(s context.Context) bool { return errors.Is(context.Cause(s), ErrStopping) })
					if len(open) != test.streams/4*(4-quarter) || runtime.NumGoroutine() > before+20 {
						t.Errorf("after quarter %d: %d are open, with %d more goroutines", quarter, len(open), runtime.NumGoroutine()-before)
					}
				}
				wantExit(t, r.Shutdown(), 0)
			}, EndStreamsOver(4*time.Second))
		})
	}
}

func heapSize() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestUntilDrainKeepsNothingOfWorkThatHasEnded(t *testing.T) {
	const runs = 5000
	bubble(t, func(t *testing.T, r *rig) {
		var last context.Context
		var mu sync.Mutex
		use := func(ctx context.Context) error {
			request, end := context.WithCancel(ctx)
			defer end()
			UntilDrain(request)
			mu.Lock()
			defer mu.Unlock()
			last = UntilDrain(ctx)
			return nil
		}
		r.Every("job", time.Second, func(ctx context.Context) error { return errors.Join(use(ctx), Go(ctx, "follow-up", use)) })
		r.mustStart()
		before := heapSize()
		time.Sleep(runs * time.Second)
		synctest.Wait()
		if grown := heapSize() - before; grown > runs*50 {
			t.Errorf("%d bytes are kept for each run", grown/runs)
		}
		r.Shutdown()
		if !errors.Is(context.Cause(last), ErrStopping) {
			t.Errorf("it ended with %v", context.Cause(last))
		}
	})
}

// These hold a request as web frameworks' contexts do, and pass on nothing of it.
type (
	ginLike struct {
		context.Context
		Request *http.Request
	}
	fiberLike struct {
		opaque
		request context.Context
	}
	opaque interface{ context.Context }
)

func (g *ginLike) Value(key any) any {
	if key == known.GinKey {
		return g
	}
	return nil
}

func (f fiberLike) Context() context.Context { return f.request }

func TestUntilDrainSeesThroughFrameworks(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		gin := &ginLike{context.Background(), new(http.Request).WithContext(api.ctx)}
		derived, cancel := context.WithCancel(gin)
		defer cancel()
		streams := []context.Context{UntilDrain(gin), UntilDrain(derived), UntilDrain(fiberLike{context.Background(), api.ctx})}
		r.Shutdown()
		synctest.Wait() // No request holds these streams, so the drain did not wait for their end.
		for i, s := range streams {
			if !errors.Is(context.Cause(s), ErrStopping) {
				t.Errorf("stream %d ended with %v", i, context.Cause(s))
			}
		}
	})
}

func TestUntilDrainWarnsOfAContextThatNoDrainEnds(t *testing.T) {
	var out bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
	UntilDrain(&ginLike{Context: context.Background()})
	wantText(t, out.String(), "level=WARN", "belongs to no app", "ginLike")
}

func TestUntilDrainKeepsNothingUnderALongLivedContext(t *testing.T) {
	const calls = 50_000
	for _, over := range []time.Duration{0, time.Second} {
		bubble(t, func(t *testing.T, r *rig) {
			api, inWorker := &fakeServer{name: "api"}, make(chan context.Context, 1)
			r.server(api)
			r.Worker("w", func(ctx context.Context) error { inWorker <- ctx; return works(time.Hour)(ctx) }, Restart(1, time.Hour))
			r.mustStart()
			type key struct{}
			worker, before := <-inWorker, heapSize()
			var last context.Context
			for i := range calls {
				UntilDrain(worker)
				task := new(core.Task)
				request := task.Prepare(context.WithValue(api.ctx, key{}, i), core.ScopeOf(api.ctx))
				task.Begin()
				last = UntilDrain(request)
				task.End()
			}
			if grown := heapSize() - before; grown > calls*20 || last.Value(key{}) != calls-1 {
				t.Errorf("%d bytes are kept for each call, and the last has the value %v", grown/calls, last.Value(key{}))
			}
			r.Shutdown()
			<-last.Done()
			if !errors.Is(context.Cause(last), ErrStopping) {
				t.Errorf("it ended with %v", context.Cause(last))
			}
		}, EndStreamsOver(over))
	}
}
