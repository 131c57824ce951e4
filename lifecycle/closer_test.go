package lifecycle

import (
	"context"
	"syscall"
	"testing"
	"time"
)

func TestDeferredClosersRunAsDeferredCallsWould(t *testing.T) {
	for _, starts := range []bool{true, false} {
		bubble(t, func(t *testing.T, r *rig) {
			closer := func(name string) action {
				return func(context.Context) error {
					r.note("close " + name)
					return nil
				}
			}
			r.OnClose("a", closer("a"))
			Defer(r.App, "db", func() error { return closer("db")(t.Context()) })
			r.OnClose("b", closer("b"))
			r.OnClose("c", closer("c"))
			Defer(r.App, "pool", func() { r.note("close pool") })
			Defer(r.App, "cancel", context.CancelFunc(func() { r.note("close cancel") }))
			Defer(r.App, "client", closer("client"))
			if starts {
				r.mustStart()
			}
			r.Shutdown()
			wantExit(t, r.Shutdown(), 0)
			r.wantNoted("close", "close client", "close cancel", "close pool", "close b", "close c", "close db", "close a")
		})
	}
}

func TestDeferReportsErrorsAndRefusesNil(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		Defer(r.App, "db", func() error { return errBoom })
		Defer[func()](r.App, "pool", nil)
		wantFailure(t, r.Shutdown(), "db", PhaseClose, errBoom)
		wantText(t, r.Shutdown().String(), "start pool: was given nil")
	})
}

func TestClosersGetWhatTheDrainLeftUnused(t *testing.T) {
	for want, opt := range map[int]Option{0: {}, 1: Timeout(PhaseClose, 5*time.Second)} {
		bubble(t, func(t *testing.T, r *rig) {
			r.OnClose("pool", works(11*time.Second))
			r.server(&fakeServer{name: "api", drain: works(3 * time.Second)})
			r.mustStart()
			wantExit(t, r.Shutdown(), want)
		}, opt)
	}
}

func TestASecondSignalTakesTheSpareTimeFromClosers(t *testing.T) {
	for second, next := range map[time.Duration]time.Duration{time.Second: 4600 * time.Millisecond, 8 * time.Second: 8100 * time.Millisecond} {
		bubble(t, func(t *testing.T, r *rig) {
			r.pool("hangs", succeed, r.hang)
			r.pool("db", succeed, works(300*time.Millisecond))
			r.mustStart()
			send := r.signals()
			send(syscall.SIGINT)
			time.Sleep(second)
			send(syscall.SIGINT)
			if err := r.Shutdown().Err(); err.Error() != "close hangs: "+ErrAbandoned.Error() {
				t.Errorf("only the first closer should fail: %v", err)
			}
			r.wantAt("close db", next)
		})
	}
}
