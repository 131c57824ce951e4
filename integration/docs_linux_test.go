package integration

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lastcall/lastcall/internal/testkit"
)

// pages returns the text of each page of the manual, by its path.
func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../docs/*.md")
	testkit.Must(t, err)
	texts := make(map[string]string)
	for _, path := range append(paths, "../README.md", "../CHANGELOG.md", "../examples/README.md", orders+"/README.md") {
		text, err := os.ReadFile(path)
		testkit.Must(t, err)
		texts[path] = string(text)
	}
	return texts
}

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

// wholeProgram begins a block of Go that can be built and run as it is.
const wholeProgram = "package main\n"

func TestProgramsInTheDocsRunAndStop(t *testing.T) {
	dir, texts := outsideModule(t), pages(t)
	for _, path := range []string{"../README.md", "../docs/tutorial.md"} {
		programs := 0
		for _, match := range goBlock.FindAllStringSubmatch(texts[path], -1) {
			program := match[1]
			if !strings.HasPrefix(program, wholeProgram) {
				t.Fatalf("%s has a block that is not a whole program:\n%s", path, program)
			}
			programs++
			source := regexp.MustCompile(`"(localhost)?:\d+"`).ReplaceAllString(program, `"127.0.0.1:0"`)
			testkit.Must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(source), 0o600))
			goCommand(t, dir, "build", "-o", "program", ".")
			cmd := exec.Command(filepath.Join(dir, "program"))
			cmd.Dir = t.TempDir()
			testkit.Must(t, os.Mkdir(filepath.Join(cmd.Dir, "data"), 0o700))
			p := launch(t, cmd)
			p.AwaitText("INFO ready", 1)
			p.stop(0)
			if strings.Contains(p.Output(), "WARN") {
				t.Errorf("program %d of %s warns", programs, path)
			}
		}
		if programs == 0 {
			t.Errorf("%s has no program", path)
		}
	}
}

// Any other block of Go in the docs is declarations or statements, and may use the names in
// testdata/prelude.go.txt.
func TestCodeInTheDocsCompiles(t *testing.T) {
	prelude, err := os.ReadFile("testdata/prelude.go.txt")
	testkit.Must(t, err)
	dir, blocks := outsideModule(t), 0
	for path, text := range pages(t) {
		for _, match := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			if strings.HasPrefix(text[match[2]:], wholeProgram) {
				continue
			}
			code := fmt.Sprintf("//line %s:%d\n%s", filepath.Base(path), strings.Count(text[:match[2]], "\n")+1, text[match[2]:match[3]])
			if block := text[match[2]:]; !strings.HasPrefix(block, "func ") && !strings.HasPrefix(block, "type ") {
				code = "func _() {\n" + code + "}\n"
			}
			blocks++
			pkg := filepath.Join(dir, fmt.Sprint("block", blocks))
			testkit.Must(t, os.Mkdir(pkg, 0o700))
			testkit.Must(t, os.WriteFile(filepath.Join(pkg, "block.go"), []byte(string(prelude)+code), 0o600))
		}
	}
	goCommand(t, dir, "build", "./...")
	if blocks == 0 {
		t.Error("found no code")
	}
}

// The first two blocks on the page are run as they are written, by testdata/loops_test.go.txt.
func TestWorkerLoopsInTheDocs(t *testing.T) {
	prelude, err := os.ReadFile("testdata/prelude.go.txt")
	testkit.Must(t, err)
	test, err := os.ReadFile("testdata/loops_test.go.txt")
	testkit.Must(t, err)
	blocks, dir := goBlock.FindAllStringSubmatch(pages(t)["../docs/workers.md"], 2), outsideModule(t)
	source := fmt.Sprintf("%s\nfunc addEmptier() {\n%s}\n\nfunc addConsumer() {\n%s}\n", prelude, blocks[0][1], blocks[1][1])
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "loops.go"), []byte(source), 0o600))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "loops_test.go"), test, 0o600))
	goCommand(t, dir, "test", "-vet=off", ".")
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if link[2] != "" && !slices.Contains(anchors(t, target), link[2]) {
				t.Errorf("%s: %s has no heading %q", path, target, link[2])
			}
		}
	}
}

// anchors returns the names by which links reach the headings of a page.
func anchors(t *testing.T, path string) (names []string) {
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(text), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}
