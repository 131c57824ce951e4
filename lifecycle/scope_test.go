package lifecycle

import (
	"context"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/inflight"
)

func TestScopeCountsATaskUnderItsTermOnce(t *testing.T) {
	scope := &hostScope{term: newTerm(), tasks: inflight.NewSet[core.Task]()}
	ended, running, refused := new(core.Task), new(core.Task), new(core.Task)
	ended.Enlist(scope, time.Time{})
	running.Enlist(scope, time.Time{})
	ended.End()
	ended.End()
	scope.tasks.Seal()
	refused.Enlist(scope, time.Time{})
	scope.term.end(ErrStopping)
	if scope.term.idle.Fired() {
		t.Error("the lease could be released under running work")
	}
	running.End()
	if !scope.term.idle.Fired() {
		t.Error("the lease would wait for work that never ran")
	}
}

// unlistedRequest is a request that only its server knows of.
type unlistedRequest struct {
	core.Task
	scope core.Scope
}

func (r *unlistedRequest) Count() int { return 0 }

func (r *unlistedRequest) Enlist() {
	if r.Scope() == nil {
		r.Task.Enlist(r.scope, time.Time{})
		context.AfterFunc(r.scope.Cut(), r.End)
	}
}

func TestScopeEnlistsRequestsBeforeItWaitsOrCuts(t *testing.T) {
	for _, startErr := range []error{nil, errBoom} {
		bubble(t, func(t *testing.T, r *rig) {
			r.server(&fakeServer{name: "api", start: func(ctx context.Context) error {
				core.ScopeOf(ctx).SetUnlisted(&unlistedRequest{scope: core.ScopeOf(ctx)})
				return startErr
			}})
			_ = r.Start(t.Context())
			if report := r.Shutdown(); len(report.CutWork) != 1 {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestScopeNamesARequestThatIsRunningAndHeldOnce(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", start: func(ctx context.Context) error {
			request := &unlistedRequest{scope: core.ScopeOf(ctx)}
			request.Enlist()
			request.scope.SetHeld(func() []*core.Task { return []*core.Task{&request.Task} })
			return nil
		}})
		r.mustStart()
		if report := r.Shutdown(); len(report.CutWork) != 1 {
			t.Errorf("%v", report)
		}
	})
}

func TestScopeTakesDoInsideAnOlderRequestForNoTraffic(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		request := new(core.Task).Prepare(api.ctx, core.ScopeOf(api.ctx))
		time.AfterFunc(time.Second/2, func() { _ = Do(request, "step", succeed) })
		r.Shutdown()
		r.wantNow(time.Second)
	}, PreStopQuiet(time.Second, time.Minute))
}

func TestScopeCancelsDoAtTheCut(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		go func() { _ = Do(api.ctx, "step", works(time.Hour)) }()
		time.Sleep(time.Second)
		if report := r.Shutdown(); len(report.CutWork) != 1 || report.CutWork[0].Abandoned {
			t.Errorf("%v", report)
		}
	})
}
