package main

import (
	"database/sql"
	"net/http"
	"testing"

	"github.com/lastcall/lastcall/grpcserver"
	"github.com/lastcall/lastcall/lifecycle/lifecycletest"
)

func TestServesThenClosesThePool(t *testing.T) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	h := lifecycletest.Start(t, newApp(db, &http.Server{Handler: clock(db)}, grpcserver.NewServer()))
	for _, url := range []string{h.Addr("web"), h.Addr("admin") + "/readyz"} {
		resp, err := http.Get("http://" + url)
		if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
			t.Fatalf("%s: %v, %v", url, resp, err)
		}
	}
	if report := h.Stop(); report.Err() != nil || db.PingContext(t.Context()) == nil {
		t.Errorf("want a clean stop and a closed pool:\n%v", report)
	}
}
