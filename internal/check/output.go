package check

import (
	"slices"
	"strings"
	"unicode"
)

// These bound the part of a program's output that is kept.
const (
	tailBytes = 4 << 10
	tailLines = 20
)

// A tail keeps the end of what is written to it. It is read only once the writes have ended.
type tail struct {
	text []byte
	cut  bool
}

func (t *tail) Write(b []byte) (int, error) {
	t.text = append(t.text, b...)
	if excess := len(t.text) - tailBytes; excess > 0 {
		t.text, t.cut = slices.Delete(t.text, 0, excess), true
	}
	return len(b), nil
}

func (t *tail) String() string {
	text := strings.TrimRightFunc(string(t.text), unicode.IsSpace)
	if t.cut { // The first line is dropped, since half of a secret would not be recognised.
		_, text, _ = strings.Cut(text, "\n")
	}
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(len(lines)-tailLines, 0):], "\n")
}

func (t *tail) lastLine() string {
	text := t.String()
	return text[strings.LastIndexByte(text, '\n')+1:]
}
