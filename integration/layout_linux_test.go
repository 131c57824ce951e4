package integration

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/internal/testkit"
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

// linked returns the packages that those given link, apart from the standard library's. The
// library's own are named by their folders.
func linked(t *testing.T, packages ...string) []string {
	out := goCommand(t, "..", append([]string{"list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}"}, packages...)...)
	return strings.Fields(strings.ReplaceAll(out, module+"/", ""))
}

// mayImport gives each public package the imports that it may have outside the standard
// library, as a pattern. What an internal package imports counts against its importers.
var mayImport = map[string]string{
	"cmd/lastcall":            `google.golang.org/(grpc|protobuf)(/.*)?|golang.org/x/(net|sys)/.*`,
	"lifecycle":               ``,
	"lifecycle/lifecycletest": `lifecycle`,
	"netserver":               `lifecycle|golang.org/x/sys/.*`,
	"httpserver":              `lifecycle|netserver|golang.org/x/sys/.*`,
	"grpcserver":              `lifecycle|netserver|google.golang.org/grpc(/.*)?|golang.org/x/sys/.*`,
	"health":                  `lifecycle`,
	"upgrade":                 `lifecycle|netserver|golang.org/x/sys/.*`,
	"systemd":                 `lifecycle|github.com/coreos/go-systemd/.*|golang.org/x/sys/.*`,
	"telemetry":               `lifecycle|go.opentelemetry.io/otel(/.*)?`,
	"telemetry/autoconfig":    `lifecycle|health|httpserver|telemetry|go.opentelemetry.io/.*|google.golang.org/.*|github.com/prometheus/client_golang/.*`,
}

func isInternal(pkg string) bool { return slices.Contains(strings.Split(pkg, "/"), "internal") }

// libraryImports returns what each of the library's packages imports from outside the standard library.
func libraryImports(t *testing.T) map[string][]string {
	standard := strings.Fields(goCommand(t, "..", "list", "std"))
	imports := make(map[string][]string)
	for line := range strings.Lines(goCommand(t, "..", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		fields := strings.Fields(strings.ReplaceAll(line, module+"/", ""))
		imports[fields[0]] = slices.DeleteFunc(fields[1:], func(pkg string) bool { return slices.Contains(standard, pkg) })
	}
	return imports
}

// seeThrough returns the imports of pkg, and those of the library's internal packages among them.
func seeThrough(imports map[string][]string, pkg string) (public []string) {
	for _, imported := range imports[pkg] {
		if !isInternal(imported) {
			public = append(public, imported)
			continue
		}
		public = append(public, seeThrough(imports, imported)...)
	}
	return public
}

func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	imports := libraryImports(t)
	for pkg := range mayImport {
		if _, ok := imports[pkg]; !ok {
			t.Errorf("%s has a rule, and does not exist", pkg)
		}
	}
	for pkg := range imports {
		if isInternal(pkg) {
			continue
		}
		allowed, ok := mayImport[pkg]
		if !ok {
			t.Errorf("%s has no rule for its imports", pkg)
		}
		for _, imported := range seeThrough(imports, pkg) {
			if !regexp.MustCompile("^(" + allowed + ")$").MatchString(imported) {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}

func TestImportsRunDownward(t *testing.T) {
	for pkg, imported := range libraryImports(t) {
		for _, other := range imported {
			if _, public := mayImport[other]; public && isInternal(pkg) {
				t.Errorf("%s imports the public package %s", pkg, other)
			}
		}
	}
}

func TestProgramsLinkOnlyWhatTheyNeed(t *testing.T) {
	for packages, forbidden := range map[string]string{
		"./httpserver ./health ./upgrade ./lifecycle/lifecycletest": `grpc|opentelemetry|systemd`,
		"./examples/certificate":                                    `grpc|opentelemetry|systemd`,
		"./grpcserver":                                              `opentelemetry|systemd`,
		"./telemetry":                                               `exporters|grpc`,
	} {
		deps := linked(t, strings.Fields(packages)...)
		if i := slices.IndexFunc(deps, regexp.MustCompile(forbidden).MatchString); i >= 0 {
			t.Errorf("%s links %s", packages, deps[i])
		}
	}
}

// outsideModule returns an empty module, outside the repository, that depends on
// this copy of the library and on the versions that the examples use.
func outsideModule(t *testing.T) string {
	t.Setenv("GOWORK", "off")
	dir := t.TempDir()
	root, err := filepath.Abs("..")
	testkit.Must(t, err)
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -mod=mod")
	for name, sources := range map[string][]string{"go.mod": {"examples/go.mod"}, "go.sum": {"go.sum", "examples/go.sum"}} {
		var joined []byte
		for _, source := range sources {
			text, err := os.ReadFile(filepath.Join(root, source))
			testkit.Must(t, err)
			joined = append(joined, text...)
		}
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), joined, 0o600))
	}
	goCommand(t, dir, "mod", "edit", "-module", "example.com/outside", "-replace", module+"="+root)
	return dir
}

func TestExampleStandsAlone(t *testing.T) {
	dir := outsideModule(t)
	testkit.Must(t, os.CopyFS(dir, os.DirFS(orders)))
	goCommand(t, dir, "vet", ".")
}

func TestWiringIsShort(t *testing.T) {
	for example, most := range map[string]int{"orders": 20, "fasthttp": 30, "lines": 30, "xds": 30, "cmux": 30, "wsproxy": 30, "certificate": 30} {
		source, err := os.ReadFile(filepath.Join("../examples", example, "main.go"))
		testkit.Must(t, err)
		wiring := regexp.MustCompile(`(?s)func newApp\(.*?\n}`).Find(source)
		if lines := bytes.Count(wiring, []byte("\n")) + 1; wiring == nil || lines > most {
			t.Errorf("the wiring of %s takes %d lines, want at most %d", example, lines, most)
		}
	}
}
