package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/lastcall/lastcall/internal/testaddr"
	"github.com/lastcall/lastcall/internal/testkit"
)

func TestAlertRules(t *testing.T) {
	promtool := testkit.Need(t, "promtool", "prometheus")
	for _, args := range [][]string{{"check", "rules", "../telemetry/alerts.yaml"}, {"test", "rules", "testdata/alerts_test.yaml"}} {
		if out, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, out)
		}
	}
}

func TestPrometheusScrapesThroughAShutdown(t *testing.T) {
	prometheus, dir, addr := testkit.Need(t, "prometheus", "prometheus"), t.TempDir(), testaddr.Free(t)
	s := newService(t, orders, "LASTCALL_GRACE_PERIOD=2m").start()
	config := filepath.Join(dir, "prometheus.yaml")
	testkit.Must(t, os.WriteFile(config, fmt.Appendf(nil,
		"scrape_configs: [{job_name: orders, scrape_interval: 200ms, static_configs: [{targets: [%q]}]}]", s.admin), 0o600))
	launch(t, exec.Command(prometheus, "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", addr))
	await := func(query string) {
		t.Helper()
		testkit.Eventually(t, query, func() bool {
			resp, err := http.Get("http://" + addr + "/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return false
			}
			defer resp.Body.Close()
			var answer struct {
				Data struct{ Result []json.RawMessage }
			}
			return json.NewDecoder(resp.Body).Decode(&answer) == nil && len(answer.Data.Result) > 0
		})
	}
	await(`lastcall_app_ready == 1 and on (instance) go_goroutines`)
	await(`lastcall_part_healthy{lastcall_part="db-ping", lastcall_part_kind="check"} == 1`)

	s.begin("/slow?for=1m")
	s.Signal(syscall.SIGTERM)
	await(`lastcall_work_in_flight{lastcall_part="public"} == 1
		and on (instance) lastcall_app_phase{lastcall_phase="drain"} == 1 and on (instance) lastcall_app_ready == 0`)
	await(`lastcall_phase_duration_seconds_count{lastcall_phase="pre-stop"} == 1`)
	await(`min_over_time(up[5s]) == 1 and count_over_time(up[5s]) > 5`)
}
