package lifecycle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
)

func TestObserverHearsEverythingInOrder(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("db", succeed, failBoom)
		r.Observe(func(_ context.Context, e Event) error {
			switch e := e.(type) {
			case StepBegan:
				r.note("> +" + e.Name)
			case Step:
				r.note("> -" + e.Name)
			case HealthChanged:
				r.note(fmt.Sprint("> ready ", e.Healthy))
			case Failure:
				r.note("> " + e.located().Error())
			case *Report:
				r.note("> report")
			}
			return nil
		})
		r.mustStart()
		r.Shutdown()
		r.wantNoted(">", "> +startup", "> +start db", "> -start db", "> ready true", "> -startup", "> ready false",
			"> +shutdown", "> +pre-stop", "> -pre-stop", "> +drain", "> -drain",
			"> +close", "> +close db", "> close db: boom", "> -close db", "> -close", "> -shutdown", "> report")
	})
}

type blockedWriter struct{ over <-chan struct{} }

func (w *blockedWriter) Write(p []byte) (int, error) { <-w.over; return len(p), nil }

func TestStuckListenersCostOnlyTheFlushLimit(t *testing.T) {
	log := new(blockedWriter)
	bubble(t, func(t *testing.T, r *rig) {
		log.over = r.over
		r.Observe(func(ctx context.Context, _ Event) error { return r.hang(ctx) })
		r.Observe(func(_ context.Context, e Event) error {
			if _, ok := e.(*Report); ok {
				r.note("flushed")
			}
			return nil
		})
		db := r.pool("db", succeed, succeed)
		r.mustStart()
		for range 3 * maxBacklog {
			db.SetHealth(errBoom)
			db.SetHealth(nil)
		}
		synctest.Wait()
		r.journal.mu.Lock()
		if len(r.journal.inboxes[0].events) > 2*maxBacklog {
			t.Errorf("a stuck observer has %d events waiting", len(r.journal.inboxes[0].events))
		}
		r.journal.mu.Unlock()
		report := r.Shutdown()
		r.wantAt("close db", 0)
		r.wantAt("flushed", 0)
		r.wantNow(2 * time.Second)
		wantExit(t, report, 0)
		if len(report.Failures) == 0 || report.Failures[0].Phase != PhaseFlush {
			t.Errorf("want a flush warning:\n%v", report)
		}
	}, Logger(slog.New(slog.NewTextHandler(log, nil))), Reporter(func(Failure) { <-log.over }))
}

func TestPanickingListenersAreWarnedOfOnce(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.Observe(func(_ context.Context, e Event) error {
			if _, ok := e.(*Report); ok {
				return errBoom
			}
			panic("observer")
		})
		r.pool("db", succeed, succeed)
		r.mustStart()
		report := r.Shutdown()
		r.wantNoted("close", "close db")
		wantFailure(t, report, "", PhaseFlush, errBoom)
		wantExit(t, report, 0)
		if len(report.Failures) != 3 {
			t.Errorf("want one warning each for the observer, the reporter and the flush:\n%v", report)
		}
	}, Reporter(func(Failure) { panic("reporter") }))
}

func TestLog(t *testing.T) {
	var out bytes.Buffer
	bubble(t, func(t *testing.T, r *rig) {
		db := r.pool("db", succeed, func(context.Context) error { return errors.New("bad\nlevel=INFO msg=forged") })
		r.Worker("consumer", r.hang)
		r.mustStart()
		db.SetHealth(errBoom)
		db.SetHealth(nil)
		r.Shutdown()
		wantText(t, out.String(), "msg=starting platform=none delay=0s grace=10s max_shutdown=18s", "msg=ready", "msg=unhealthy part=db error=boom", "msg=healthy part=db",
			`msg="cut and abandoned" part=consumer method=worker age=10s stack=`, `level=ERROR msg=failed phase=close part=db error="bad\nlevel`,
			"msg=stopped took=11s exit_code=1")
	}, Logger(slog.New(slog.NewTextHandler(&out, nil))))
}

func TestTerminationLog(t *testing.T) {
	path := filepath.Join(t.TempDir(), "message")
	bubble(t, func(t *testing.T, r *rig) {
		r.pool("db", succeed, func(context.Context) error { return errors.New("x:\n\ty\n" + strings.Repeat("€", 5000)) })
		r.mustStart()
		wantText(t, r.Shutdown().String(), "0s, failed")
	}, TerminationLog(" "+path+" "))
	message, err := os.ReadFile(path)
	if err != nil || len(message) > 4096 || len(message) < 4090 || !utf8.Valid(message) {
		t.Errorf("%d bytes, valid %v, error %v", len(message), utf8.Valid(message), err)
	}
	wantText(t, string(message), "failed, and stopped in 0s (shutting down)\nerror: close db: x: y; €")
}
