package lifecycle

import (
	"errors"
	"syscall"
	"testing"
	"time"
)

// sendUntil plays a balancer that goes on sending requests for so long.
func (s *fakeServer) sendUntil(lag time.Duration) {
	for range lag / time.Second {
		time.Sleep(time.Second)
		s.request("/orders", "", false)
	}
}

func TestKubernetesDelayFollowsTraffic(t *testing.T) {
	t.Setenv("LASTCALL_PLATFORM", "kubernetes")
	for lag, delay := range map[time.Duration]time.Duration{0: 5 * time.Second, 3 * time.Second: 8 * time.Second, 8 * time.Second: 11500 * time.Millisecond} {
		bubble(t, func(t *testing.T, r *rig) {
			api := &fakeServer{name: "api", drain: r.hang}
			r.server(api)
			r.pool("db", succeed, r.hang)
			r.mustStart()
			r.signals()(syscall.SIGTERM)
			api.sendUntil(lag)
			r.Shutdown()
			r.wantAt("stop api", delay)
			r.wantAt("cut api", 21500*time.Millisecond) // The drain has what the delay left unused.
			r.wantNow(27500 * time.Millisecond)
		})
	}
}

func TestAGracePeriodThatWasSetDoesNotGrow(t *testing.T) {
	t.Setenv("LASTCALL_PLATFORM", "kubernetes")
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: works(time.Hour)})
		r.mustStart()
		r.signals()(syscall.SIGTERM)
		r.Shutdown()
		r.wantAt("cut api", 7*time.Second)
	}, GracePeriod(2*time.Second))
}

func TestWhoHasNoDelayInKubernetes(t *testing.T) {
	t.Setenv("LASTCALL_PLATFORM", "kubernetes")
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "admin"}, StopLast())
		r.mustStart()
		r.signals()(syscall.SIGTERM)
		r.Shutdown()
		r.wantNow(0)
	})
	// In a test, only a signal brings the delay.
	for cause, delay := range map[error]time.Duration{errBoom: 0, errors.New("terminated signal received"): 5 * time.Second} {
		bubble(t, func(t *testing.T, r *rig) {
			r.server(&fakeServer{name: "api"})
			r.mustStart()
			r.Stop(cause)
			r.Shutdown()
			r.wantNow(delay)
		})
	}
}

func TestAPlatformMayRepeatSIGTERM(t *testing.T) {
	t.Setenv("LASTCALL_PLATFORM", "heroku")
	bubble(t, func(t *testing.T, r *rig) {
		r.server(&fakeServer{name: "api", drain: works(5 * time.Second)})
		r.mustStart()
		send := r.signals()
		for range 3 {
			send(syscall.SIGTERM)
			time.Sleep(time.Second)
		}
		wantExit(t, r.Shutdown(), 0)
		r.wantNoted("exit")
	})
}
