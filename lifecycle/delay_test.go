package lifecycle

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/core"
)

// trafficUntil sends a request every 100 ms from now, the last at d.
func (s *fakeServer) trafficUntil(d time.Duration, path, agent string, pinned bool) {
	for at := 100 * time.Millisecond; at <= d; at += 100 * time.Millisecond {
		time.AfterFunc(at-time.Nanosecond, func() { s.request(path, agent, pinned) })
	}
}

func TestDelayFollowsTraffic(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		least, traffic, want time.Duration
		pinned, warns        bool
	}{
		"no traffic":            {least: s, want: 2 * s},
		"a longer minimum":      {least: 3 * s, want: 3 * s},
		"traffic that ends":     {least: s, traffic: 5 * s, want: 7*s - 1},
		"traffic that does not": {least: s, traffic: time.Minute, want: 20 * s, warns: true},
		"one connection":        {least: s, traffic: time.Minute, want: 20 * s, pinned: true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				api := &fakeServer{name: "api"}
				r.server(api)
				r.mustStart()
				api.trafficUntil(test.traffic, "/orders", "curl/8", test.pinned)
				report := r.Shutdown()
				r.wantAt("stop api", test.want)
				if strings.Contains(report.String(), "too short") != test.warns || r.MaxShutdown() != 38*s {
					t.Errorf("MaxShutdown %v:\n%v", r.MaxShutdown(), report)
				}
				if last := min(test.traffic, 20*s) - 1; test.traffic > 0 && report.LastRequest.Sub(r.epoch) != last || test.traffic == 0 && !report.LastRequest.IsZero() {
					t.Errorf("the last request is at %v", report.LastRequest)
				}
			}, PreStopDelay(test.least), PreStopQuiet(2*s, 20*s))
		})
	}
}

func TestProbesAreNotTraffic(t *testing.T) {
	for request, traffic := range map[[2]string]bool{
		{"/healthz", ""}: false, {"/admin/readyz", ""}: false, {"/metrics", ""}: false, {"/grpc.health.v1.Health/Check", ""}: false,
		{"/", "kube-probe/1.33"}: false, {"/", "ELB-HealthChecker/2.0"}: false, {"/", "Consul Health Check"}: false,
		{"/status", ""}: false, {"/debug/vars", ""}: false, {"/", "PINGDOM.com_bot"}: false,
		{"/", "curl/8"}: true, {"/patients/7/health", ""}: true, {"/status/7", ""}: true,
	} {
		bubble(t, func(t *testing.T, r *rig) {
			api := &fakeServer{name: "api"}
			r.server(api)
			r.mustStart()
			api.trafficUntil(5*time.Second, request[0], request[1], false)
			r.Shutdown()
			if (time.Since(r.epoch) > time.Second) != traffic {
				t.Errorf("%q: the delay took %v", request, time.Since(r.epoch))
			}
		}, PreStopQuiet(time.Second, time.Minute), ProbePaths(" status?full=1", "/debug/", " "), ProbeAgents(" Pingdom", ""))
	}
}

func TestMarkedProbesAndTheLastServerAreNotTraffic(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api, admin := &fakeServer{name: "api"}, &fakeServer{name: "admin"}
		r.server(api)
		r.server(admin, StopLast())
		r.mustStart()
		admin.trafficUntil(5*time.Second, "/orders", "", false)
		time.AfterFunc(time.Second/2, func() {
			task := &core.Task{Path: "/orders"}
			ctx := task.Prepare(api.ctx, core.ScopeOf(api.ctx))
			task.Begin()
			task.NoteArrival("", false)
			MarkProbe(ctx)
			task.End()
		})
		r.Shutdown()
		r.wantNow(time.Second)
	}, PreStopQuiet(time.Second, time.Minute))
}

func TestRequestThatIsStillRunningIsTraffic(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		time.AfterFunc(time.Second/2, func() {
			task := &core.Task{Path: "/orders"}
			task.Prepare(api.ctx, core.ScopeOf(api.ctx))
			task.Begin()
			task.NoteArrival("", false)
			time.AfterFunc(5*time.Second, task.End)
		})
		r.Shutdown()
		r.wantAt("stop api", 1500*time.Millisecond)
	}, PreStopQuiet(time.Second, time.Minute))
}

func TestSecondSignalEndsTheDelay(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		api := &fakeServer{name: "api"}
		r.server(api)
		r.mustStart()
		api.trafficUntil(time.Minute, "/orders", "", false)
		send := r.signals()
		send(syscall.SIGTERM)
		time.Sleep(5 * time.Second)
		send(syscall.SIGTERM)
		r.wantAt("stop api", 5*time.Second)
	}, PreStopQuiet(time.Second, time.Minute))
}

func TestContradictionsAreRefusedByName(t *testing.T) {
	for names, opts := range map[[2]string][]Option{
		{"LASTCALL_PRE_STOP_QUIET) of 1s", "LASTCALL_PRE_STOP_MAX) of 0s"}: {PreStopQuiet(time.Second, 0)},
		{"LASTCALL_PRE_STOP_MAX) of 1s", "LASTCALL_PRE_STOP_QUIET) of 0s"}: {PreStopQuiet(0, time.Second)},
		{"LASTCALL_PRE_STOP_DELAY) of 1m", "LASTCALL_PRE_STOP_MAX"}:        {PreStopDelay(time.Minute), PreStopQuiet(time.Second, 5*time.Second)},
		{"LASTCALL_END_STREAMS_OVER", "LASTCALL_GRACE_PERIOD"}:             {EndStreamsOver(10 * time.Second)},
	} {
		faults := newConfig(opts).faults
		wantText(t, fmt.Sprint(faults), names[0], names[1])
	}
}

func TestMisspeltVariableIsWarnedOf(t *testing.T) {
	t.Setenv("LASTCALL_GRACE_PERIODE", "hunter2")
	t.Setenv("LASTCALL_PRESTOP_DELAY", "5s")
	t.Setenv("LASTCALL_CLOSE_TIMEOUT", "5s")
	bubble(t, func(t *testing.T, r *rig) {
		r.mustStart()
		report := r.Shutdown()
		wantText(t, report.String(), `"LASTCALL_GRACE_PERIODE" is not a setting, and is ignored: the nearest is LASTCALL_GRACE_PERIOD`, "nearest is LASTCALL_PRE_STOP_DELAY")
		wantExit(t, report, 0)
		if len(report.Failures) != 2 || strings.Contains(report.String(), "hunter2") {
			t.Errorf("%v", report)
		}
	}, FromEnv())
}

func TestAnnounceAndWithdraw(t *testing.T) {
	for name, test := range map[string]struct {
		withdraw action
		takes    time.Duration
		warns    bool
	}{
		"works": {takes(time.Second), time.Second, false}, "fails": {failBoom, 0, true}, "hangs": {takes(time.Hour), 2 * time.Second, true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				var lease context.Context
				r.server(&fakeServer{name: "api"})
				r.Check("ping", takes(500*time.Millisecond))
				r.Announce("consul", func(ctx context.Context) error { r.note("register"); lease = ctx; return nil },
					func(ctx context.Context) error {
						r.note(fmt.Sprint("withdraw ", lease.Err()))
						return test.withdraw(ctx)
					})
				r.mustStart()
				time.Sleep(time.Hour + 700*time.Millisecond)
				signal, report := time.Since(r.epoch), r.Shutdown()
				r.wantAt("register", 500*time.Millisecond)
				r.wantAt("withdraw context canceled", signal)
				r.wantAt("stop api", signal+test.takes+3*time.Second)
				wantExit(t, report, 0)
				if (len(report.Failures) == 1) != test.warns || r.MaxShutdown() != 23*time.Second {
					t.Errorf("MaxShutdown %v:\n%v", r.MaxShutdown(), report)
				}
			}, PreStopDelay(3*time.Second))
		})
	}
}

func TestOnlyWhatWasRegisteredIsWithdrawn(t *testing.T) {
	for name, test := range map[string]struct {
		register  func(*rig) action
		opts      []PartOption
		code      int
		withdraws bool
	}{
		"failed":          {register: func(*rig) action { return failBoom }, code: 1},
		"optional":        {register: func(*rig) action { return failBoom }, opts: []PartOption{Optional()}},
		"retried":         {register: func(r *rig) action { return r.failsUntil(time.Second) }, opts: []PartOption{Retry()}, withdraws: true},
		"cancelled":       {register: func(*rig) action { return works(time.Hour) }},
		"done at the end": {register: func(*rig) action { return takes(11 * time.Second) }, withdraws: true},
	} {
		bubble(t, func(t *testing.T, r *rig) {
			r.Announce("consul", test.register(r), func(context.Context) error { r.note("withdraw"); return nil }, test.opts...)
			_ = r.Start(t.Context()) // It may fail before or after Start returns.
			time.Sleep(10 * time.Second)
			wantExit(t, r.Shutdown(), test.code)
			if (len(r.noted("withdraw")) == 1) != test.withdraws {
				t.Errorf("%s: %q", name, r.noted(""))
			}
		})
	}
}

func TestDoAndTraffic(t *testing.T) {
	for name, test := range map[string]struct {
		request func(context.Context)
		traffic bool
	}{
		"a request of its own": {func(ctx context.Context) { _ = Do(ctx, "request", succeed) }, true},
		"a probe inside a request": {func(ctx context.Context) {
			task := &core.Task{Path: "/status"}
			ctx = task.Prepare(ctx, core.ScopeOf(ctx))
			task.Begin()
			defer task.End()
			task.NoteArrival("", false)
			_ = Do(ctx, "handler", func(ctx context.Context) error { MarkProbe(ctx); return nil })
		}, false},
	} {
		bubble(t, func(t *testing.T, r *rig) {
			api := &fakeServer{name: "api"}
			r.server(api)
			r.mustStart()
			time.AfterFunc(time.Second/2, func() { test.request(api.ctx) })
			r.Shutdown()
			if (time.Since(r.epoch) > time.Second) != test.traffic {
				t.Errorf("%s: the delay took %v", name, time.Since(r.epoch))
			}
		}, PreStopQuiet(time.Second, time.Minute))
	}
}
