package integration

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/resolver"

	"github.com/lastcall/lastcall/internal/platform"
	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

var adviceColumns = []string{"LASTCALL_PRE_STOP_DELAY", "LASTCALL_PRE_STOP_QUIET", "LASTCALL_PRE_STOP_MAX", "LASTCALL_PLATFORM_LIMIT"}

// recommended returns the variables of each row in one of the manual's tables, which its first heading names.
func recommended(t *testing.T, heading string) map[string]map[string]string {
	page, err := os.ReadFile("../docs/deploying.md")
	testkit.Must(t, err)
	_, table, _ := strings.Cut(string(page), "\n| "+heading+" | `PRE_STOP_DELAY` |")
	table, _, _ = strings.Cut(table, "\n\n")
	lines, rows := strings.Split(table, "\n"), make(map[string]map[string]string)
	if len(lines) < 3 {
		t.Fatalf("found no table of %s", heading)
	}
	for _, line := range lines[2:] {
		cells, env := strings.Split(line, "|"), make(map[string]string)
		for i, name := range adviceColumns {
			env[name] = strings.TrimSpace(cells[2+i])
		}
		for _, setting := range regexp.MustCompile(`(LASTCALL_\w+)=(\w+)`).FindAllStringSubmatch(cells[6], -1) {
			env[setting[1]] = setting[2]
		}
		rows[strings.TrimSpace(cells[1])] = env
	}
	return rows
}

// warningsWith starts an app with the variables, and returns what it warns of.
func warningsWith(t *testing.T, env map[string]string) string {
	t.Helper()
	for name, value := range env {
		t.Setenv(name, value)
	}
	var warnings strings.Builder
	log := slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	synctest.Test(t, func(t *testing.T) {
		app := lifecycle.New(lifecycle.FromEnv(), lifecycle.Logger(log))
		defer app.Shutdown()
		testkit.Must(t, app.Start(t.Context()))
	})
	return warnings.String()
}

func TestRecommendedSettings(t *testing.T) {
	platforms, balancers := recommended(t, "Platform"), recommended(t, "Balancer")
	wantFit := func(name string, env map[string]string) {
		t.Run(name, func(t *testing.T) {
			if warnings := warningsWith(t, env); warnings != "" {
				t.Errorf("%v: %s", env, warnings)
			}
		})
	}
	for name, balancer := range balancers {
		wantFit(name, balancer)
	}
	for name, platform := range platforms {
		wantFit(name, platform)
		for balancerName, balancer := range balancers {
			both := maps.Clone(platform)
			for _, column := range adviceColumns[:3] {
				both[column] = balancer[column]
			}
			// With the limit left as it is, the app warns, but it must start.
			t.Run(name+" behind "+balancerName+" in the same limit", func(t *testing.T) { warningsWith(t, both) })

			limit, err := time.ParseDuration(platform["LASTCALL_PLATFORM_LIMIT"])
			testkit.Must(t, err)
			delay, err := time.ParseDuration(cmp.Or(balancer["LASTCALL_PRE_STOP_MAX"], balancer["LASTCALL_PRE_STOP_DELAY"]))
			testkit.Must(t, err)
			both["LASTCALL_PLATFORM_LIMIT"] = (limit + delay).String()
			wantFit(name+" behind "+balancerName, both)
		}
	}
}

func TestTheManualsTableOfPlatforms(t *testing.T) {
	page := pages(t)["../docs/deploying.md"]
	for _, p := range platform.All() {
		t.Setenv("LASTCALL_PLATFORM", p.Name)
		app := lifecycle.New()
		lifecycle.Defer(app, "db", func() {})
		grace := regexp.MustCompile(`drain, within (\S+),`).FindStringSubmatch(app.Plan())[1]
		if row := fmt.Sprintf("\n\\| `%s` .* \\| %v \\| %s", p.Name, p.Limit, grace); !regexp.MustCompile(row).MatchString(page) {
			t.Errorf("the manual has no row like %q", row)
		}
	}
}

// A lookups is a gRPC client that only notes when its resolver has asked.
type lookups struct {
	resolver.ClientConn
	at chan time.Time
}

func (l lookups) UpdateState(resolver.State) error { l.at <- time.Now(); return nil }

// A rollout must leave a client time to ask DNS again, however long grpc-go makes it wait.
func TestHeadlessAdviceOutlastsTheResolversPause(t *testing.T) {
	_, err := net.LookupHost("localhost") // The resolver's state must be made outside the bubble.
	testkit.Must(t, err)
	var pause time.Duration
	synctest.Test(t, func(t *testing.T) {
		client, target := lookups{at: make(chan time.Time, 2)}, resolver.Target{URL: url.URL{Scheme: "dns", Path: "/localhost:1"}}
		dns, err := resolver.Get("dns").Build(target, client, resolver.BuildOptions{DisableServiceConfig: true})
		testkit.Must(t, err)
		defer dns.Close()
		first := <-client.at
		dns.ResolveNow(resolver.ResolveNowOptions{})
		pause = (<-client.at).Sub(first)
	})
	advice := regexp.MustCompile(`minReadySeconds: (\d+)`).FindAllStringSubmatch(pages(t)["../docs/deploying.md"], -1)
	for _, match := range advice {
		if ready, _ := time.ParseDuration(match[1] + "s"); ready <= pause {
			t.Errorf("%s is no longer than the resolver's pause of %v", match[0], pause)
		}
	}
	if len(advice) == 0 || pause == 0 {
		t.Errorf("the manual has %d values, and the pause is %v", len(advice), pause)
	}
}
