package telemetry_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastcall/lastcall/httpserver"
	"github.com/lastcall/lastcall/lifecycle"
)

func TestJobsRunsAndADeadWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, epoch := watch(t), float64(time.Now().Unix())
		results := []error{errors.New("no disk"), nil}
		w.Every("report", time.Hour, func(context.Context) error {
			result := results[0]
			results = results[1:]
			return result
		})
		w.Worker("cache", func(context.Context) error { time.Sleep(time.Minute); return errors.New("gone") }, lifecycle.Optional())
		w.start()
		defer w.Shutdown()
		for run := range 2 {
			w.points = collect(t, w.reader)
			second := float64(run)
			w.wantPoint("lastcall.job.last_run.timestamp lastcall.part=report", epoch+3600*second)
			w.wantPoint("lastcall.job.next_run.timestamp lastcall.part=report", epoch+3600*second+3600)
			w.wantPoint("lastcall.job.last_run.success lastcall.part=report", second)
			w.wantPoint("lastcall.job.failing lastcall.part=report", 1-second)
			w.wantPoint("lastcall.part.failed lastcall.part=cache,lastcall.part.kind=worker", second)
			if run == 0 {
				time.Sleep(time.Hour + time.Minute)
			}
		}
	})
}

// No delay would move an HTTP/2 client, so only the other is a sign of a delay that is too short.
func TestShortDelayIsCountedWhenTheLogWarnsOfIt(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out two delays")
	}
	for _, http2 := range []bool{false, true} {
		protocols := new(http.Protocols)
		protocols.SetHTTP1(!http2)
		protocols.SetUnencryptedHTTP2(http2)
		w := watch(t, lifecycle.PreStopDelay(2*time.Second))
		lifecycle.Add(w.App, "web", httpserver.New(&http.Server{Addr: "127.0.0.1:0", Protocols: protocols, Handler: http.NotFoundHandler()}))
		if err := w.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		client, url := &http.Client{Transport: &http.Transport{Protocols: protocols}}, "http://"+w.Snapshot().Parts[0].Addr.String()
		var busy sync.WaitGroup
		busy.Go(func() {
			for ; w.Draining().Err() == nil; time.Sleep(5 * time.Millisecond) {
				if resp, err := client.Get(url); err == nil {
					_ = resp.Body.Close()
				}
			}
		})
		report := w.Shutdown()
		busy.Wait()
		client.CloseIdleConnections()
		counted, warned := w.points["lastcall.delay.too_short lastcall.part=web"] == 1, strings.Contains(w.log.String(), "pre-stop delay too short")
		if counted != warned || warned == http2 || report.LastRequest.IsZero() {
			t.Errorf("HTTP/2: %v; counted: %v; warned: %v; the last request came at %v", http2, counted, warned, report.LastRequest)
		}
	}
}
