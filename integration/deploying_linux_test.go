package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The settings that the manual recommends are accepted, and fit their platform's limit as they are.
func TestRecommendedSettings(t *testing.T) {
	page, err := os.ReadFile("../docs/deploying.md")
	must(t, err)
	rows := regexp.MustCompile(`(?m)^\| ([^|]+) \|( \w+ | )\|( \w+ | )\|( \w+ | )\|( \w+ | )\|(.*)\|$`).FindAllStringSubmatch(string(page), -1)
	if len(rows) == 0 {
		t.Fatal("found no table")
	}
	for _, row := range rows {
		t.Run(row[1], func(t *testing.T) {
			var env []string
			for i, name := range []string{"PRE_STOP_DELAY", "PRE_STOP_QUIET", "PRE_STOP_MAX", "PLATFORM_LIMIT"} {
				env = append(env, "LASTCALL_"+name+"="+strings.TrimSpace(row[2+i]))
			}
			env = append(env, regexp.MustCompile(`LASTCALL_\w+=\w+`).FindAllString(row[6], -1)...)
			s := newService(t, orders, env...).start()
			if s.awaitText("ready"); regexp.MustCompile(`shortened|not a setting`).MatchString(s.printed()) {
				t.Errorf("%q gets a warning", env)
			}
		})
	}
}
