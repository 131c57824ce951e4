package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/lastcall/lastcall"

func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	for packages, forbidden := range map[string]string{
		"./lifecycle ./health":                   `(?m)^(golang\.org|google\.|go\.open|github\.com/[^s])`,
		"./httpserver ./lifecycle/lifecycletest": `grpc|opentelemetry|systemd`,
		"./grpcserver":                           `opentelemetry|systemd`,
		"./telemetry":                            `otel/sdk|exporters|grpc`,
	} {
		deps := goCommand(t, "..", append([]string{"list", "-deps"}, strings.Fields(packages)...)...)
		if found := regexp.MustCompile(forbidden).FindString(deps); found != "" {
			t.Errorf("%s links %s", packages, found)
		}
	}
}

// outsideModule returns an empty module, outside the repository, that depends on
// this copy of the library and on the versions that the examples use.
func outsideModule(t *testing.T) string {
	t.Setenv("GOWORK", "off")
	dir := t.TempDir()
	root, err := filepath.Abs("..")
	must(t, err)
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -mod=mod")
	for name, sources := range map[string][]string{"go.mod": {"examples/go.mod"}, "go.sum": {"go.sum", "examples/go.sum"}} {
		var joined []byte
		for _, source := range sources {
			text, err := os.ReadFile(filepath.Join(root, source))
			must(t, err)
			joined = append(joined, text...)
		}
		must(t, os.WriteFile(filepath.Join(dir, name), joined, 0o600))
	}
	goCommand(t, dir, "mod", "edit", "-module", "example.com/outside", "-replace", module+"="+root)
	return dir
}

func TestExampleStandsAlone(t *testing.T) {
	dir := outsideModule(t)
	must(t, os.CopyFS(dir, os.DirFS(orders)))
	goCommand(t, dir, "vet", ".")
}

func TestWiringIsShort(t *testing.T) {
	wiring := regexp.MustCompile(`(?s)func newApp\(.*?\n}`).FindString(readExample(t, "main.go"))
	if lines := strings.Count(wiring, "\n") + 1; wiring == "" || lines > 20 {
		t.Errorf("the wiring takes %d lines, want at most 20", lines)
	}
}
