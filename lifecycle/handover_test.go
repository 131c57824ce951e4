package lifecycle

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/internal/core"
	"github.com/lastcall/lastcall/internal/door"
)

func (r *rig) announce(register action, opts ...PartOption) {
	r.Announce("consul", func(ctx context.Context) error { r.note("> register"); return register(ctx) },
		func(context.Context) error { r.note("> withdraw"); return nil }, opts...)
}

func TestWhoOwnsTheAnnouncementInASuccessor(t *testing.T) {
	crossesTheStop := func(ctx context.Context) error { <-ctx.Done(); return takes(time.Millisecond)(ctx) }
	for name, test := range map[string]struct {
		register, confirm action
		opts              []PartOption
		want              []string
	}{
		"takes over":           {succeed, succeed, nil, []string{"> register", "> confirm", "> withdraw"}},
		"cannot register":      {failBoom, succeed, nil, []string{"> register"}},
		"is refused":           {succeed, failBoom, nil, []string{"> register", "> confirm"}},
		"stops in register":    {works(time.Hour), succeed, nil, []string{"> register"}},
		"stops in confirm":     {succeed, crossesTheStop, nil, []string{"> register", "> confirm", "> withdraw"}},
		"stops while it tries": {inTurn(failBoom, works(time.Hour)), succeed, []PartOption{Retry()}, []string{"> register", "> confirm", "> register", "> withdraw"}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.announce(test.register, test.opts...)
				door.To(r).TakeOver("", func(ctx context.Context) error { r.note("> confirm"); return test.confirm(ctx) })
				_ = r.Start(t.Context()) // It may fail before or after Start returns.
				time.Sleep(time.Second)
				r.Shutdown()
				r.wantNoted(">", test.want...)
			})
		})
	}
}

func TestOldProcessOwnsTheAnnouncementAfterAFailedUpgrade(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.announce(inTurn(succeed, failBoom, succeed))
		r.mustStart()
		synctest.Wait()
		door.To(r).Reannounce()
		time.Sleep(time.Second)
		r.wantHealth(true, false)
		_ = door.To(r).HandOver(func(string) (int, error) {
			r.Stop(nil)
			time.Sleep(time.Second / 2)
			r.note("> successor ended")
			return 0, errBoom
		})
		wantExit(t, r.Shutdown(), 0)
		r.wantNoted(">", "> register", "> register", "> register", "> successor ended", "> withdraw")
	})
}

func TestHoldComesBeforeTheGracePeriod(t *testing.T) {
	const s = time.Second
	for name, hold := range map[string]time.Duration{"in full": 9 * s, "ended by signals": 2 * s} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				api := &fakeServer{name: "api", drain: works(time.Hour)}
				r.server(api)
				r.mustStart()
				host, send := core.ScopeOf(api.ctx), r.signals()
				_ = door.To(r).HandOver(func(string) (int, error) { return 1, nil })
				go r.Shutdown() // Waiting for the report does not end the hold.
				look := func() string { synctest.Wait(); return fmt.Sprint(host.Unhurried(), " ", host.Deadline().Sub(r.epoch)) }
				time.Sleep(hold - 1)
				wantText(t, look(), "true 19s")
				time.Sleep(time.Nanosecond)
				if hold < 9*s {
					send(syscall.SIGTERM)
					time.Sleep(s)
					send(syscall.SIGTERM)
				}
				wantText(t, look(), fmt.Sprint("false ", hold+10*s))
				r.Shutdown()
				r.wantAt("cut api", hold+10*s)
			})
		})
	}
}
