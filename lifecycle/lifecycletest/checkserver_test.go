package lifecycletest_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// An inbox is a server that is called directly, and that can be given one flaw.
type inbox struct {
	flaw   string
	handle func(context.Context)
	ctx    context.Context
	closed atomic.Bool
}

func (b *inbox) Start(ctx context.Context) error     { b.ctx = ctx; return nil }
func (b *inbox) StopAdmitting(context.Context) error { b.closed.Store(true); return nil }
func (b *inbox) Drain(context.Context) error         { return nil }
func (b *inbox) Cut(context.Context) error           { return nil }

func (b *inbox) call() error {
	if b.closed.Load() {
		return lifecycle.ErrStopping
	}
	if b.flaw == "uncounted" {
		b.handle(lifecycle.UntilCut(b.ctx))
		return nil
	}
	return lifecycle.Do(b.ctx, "message", func(ctx context.Context) error {
		switch b.flaw {
		case "foreign context":
			b.handle(context.Background())
		case "cancels early":
			b.handle(lifecycle.UntilDrain(ctx))
		default:
			b.handle(ctx)
		}
		if b.flaw == "hides the cut" {
			return nil
		}
		return ctx.Err()
	})
}

func TestCheckServerFindsEachFlaw(t *testing.T) {
	for flaw, want := range map[string]string{
		"":                "",
		"uncounted":       "must wait for the handlers",
		"foreign context": "must belong to the part",
		"cancels early":   "must stay live",
		"hides the cut":   "must not look answered",
	} {
		synctest.Test(t, func(t *testing.T) {
			var newest *inbox
			r := &recorder{TB: t}
			lifecycletest.CheckServer(r, lifecycletest.Subject{
				New: func(handle func(context.Context)) lifecycle.Server {
					newest = &inbox{flaw: flaw, handle: handle}
					return newest
				},
				Call: func(context.Context, net.Addr) error { return newest.call() },
			})
			for _, f := range slices.Backward(r.cleanups) {
				f()
			}
			if !strings.Contains(r.failures, want) || want == "" && r.failures != "" {
				t.Errorf("flaw %q: failures %q, want %q", flaw, r.failures, want)
			}
		})
	}
}
