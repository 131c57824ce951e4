package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// pages returns the text of each page of the manual, by its path.
func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../docs/*.md")
	must(t, err)
	texts := make(map[string]string)
	for _, path := range append(paths, "../README.md", orders+"/README.md") {
		text, err := os.ReadFile(path)
		must(t, err)
		texts[path] = string(text)
	}
	return texts
}

// A block of Go in the docs is declarations or statements, and may use the names in
// testdata/prelude.go.txt.
func TestCodeInTheDocsCompiles(t *testing.T) {
	prelude, err := os.ReadFile("testdata/prelude.go.txt")
	must(t, err)
	dir, blocks := outsideModule(t), 0
	for path, text := range pages(t) {
		for _, match := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatchIndex(text, -1) {
			code := fmt.Sprintf("//line %s:%d\n%s", filepath.Base(path), strings.Count(text[:match[2]], "\n")+1, text[match[2]:match[3]])
			if !strings.HasPrefix(text[match[2]:], "func ") {
				code = "func _() {\n" + code + "}\n"
			}
			blocks++
			pkg := filepath.Join(dir, fmt.Sprint("block", blocks))
			must(t, os.Mkdir(pkg, 0o700))
			must(t, os.WriteFile(filepath.Join(pkg, "block.go"), []byte(string(prelude)+code), 0o600))
		}
	}
	if goCommand(t, dir, "build", "./..."); blocks == 0 {
		t.Error("found no code")
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for path, text := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
