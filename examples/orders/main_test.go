package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

// must stands here so that the example can be copied with its tests.
func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, h *lifecycletest.Harness) OrdersClient {
	cc, err := grpc.NewClient(h.Addr("grpc"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = cc.Close() })
	return NewOrdersClient(cc)
}

func wantStatus(t *testing.T, url string, want int) {
	t.Helper()
	resp, err := http.Get("http://" + url)
	must(t, err)
	must(t, resp.Body.Close())
	if resp.StatusCode != want {
		t.Errorf("%s: %s, want %d", url, resp.Status, want)
	}
}

func TestAnOrderIsPlacedAndShipped(t *testing.T) {
	t.Parallel()
	h := lifecycletest.Start(t, newApp())
	resp, err := http.PostForm("http://"+h.Addr("public")+"/orders", url.Values{"item": {" tea "}})
	must(t, err)
	defer resp.Body.Close()
	order := new(Order)
	must(t, json.NewDecoder(resp.Body).Decode(order))

	client := connect(t, h)
	for began := time.Now(); !order.GetShipped() && time.Since(began) < 30*time.Second; time.Sleep(20 * time.Millisecond) {
		order, err = client.Get(t.Context(), &GetRequest{Id: order.GetId()})
		must(t, err)
	}
	if order.GetItem() != "tea" || !order.GetShipped() {
		t.Errorf("order: %v", order)
	}
	if _, err := client.Place(t.Context(), &PlaceRequest{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("an empty order: %v", err)
	}
	wantStatus(t, h.Addr("public")+"/orders/none", http.StatusNotFound)
}

func TestCutRequestHasItsRoute(t *testing.T) {
	t.Setenv("LASTCALL_GRACE_PERIOD", "200ms")
	app := newApp()
	h := lifecycletest.Start(t, app)
	conn, err := net.Dial("tcp", h.Addr("public"))
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET /slow?for=1m HTTP/1.1\r\nHost: test\r\n\r\n")
	must(t, err)
	busy := func(p lifecycle.PartStatus) bool { return p.Name == "public" && p.InFlight > 0 }
	for began := time.Now(); !slices.ContainsFunc(app.Snapshot().Parts, busy); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("the request never began")
		}
	}
	if report := h.Stop(); !slices.ContainsFunc(report.CutWork, func(w lifecycle.Work) bool { return w.Route == "GET /slow" }) {
		t.Errorf("cut: %+v", report.CutWork)
	}
}

func TestShutdown(t *testing.T) {
	t.Parallel()
	h := lifecycletest.Start(t, newApp())
	events, err := http.Get("http://" + h.Addr("public") + "/events")
	must(t, err)
	defer events.Body.Close()
	watch, err := connect(t, h).Watch(t.Context(), &WatchRequest{})
	must(t, err)
	_, err = watch.Recv()
	must(t, err)

	h.HoldAt(lifecycle.PhasePreStop)
	wantStatus(t, h.Addr("admin")+"/readyz", http.StatusServiceUnavailable)
	wantStatus(t, h.Addr("public")+"/slow?for=10ms", http.StatusOK)

	must(t, h.Stop().Err())
	if got, err := io.ReadAll(events.Body); err != nil || !strings.Contains(string(got), "0 placed") {
		t.Errorf("the event stream gave %q, %v", got, err)
	}
	for err == nil {
		_, err = watch.Recv()
	}
	if status.Code(err) != codes.Unavailable {
		t.Errorf("Watch ended with %v", err)
	}
}
