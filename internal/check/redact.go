package check

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	// A secret shorter than shortSecret is hidden only where it stands alone, or it would match ordinary text.
	shortSecret = 4
	// A long secret is looked for in pieces of this size, so that it is found even if the program cut it short.
	secretPiece = 12
	// escapeDepth is how many layers of escapes are undone, as for a URL inside JSON inside a quoted string.
	escapeDepth = 3
)

var (
	terminalCode = regexp.MustCompile(`\x1b\[[0-9;?]*[a-zA-Z]`)
	escape       = regexp.MustCompile(`%[[:xdigit:]]{2}|(?:\\u[[:xdigit:]]{4})+|\\U[[:xdigit:]]{8}|\\x[[:xdigit:]]{2}|\\[0-3][0-7]{2}|\\[[:punct:]nrt]|&#?\w+;`)
)

// A redactor is a list of secrets. It makes text from a program safe to print, since a program may repeat what it was sent.
type redactor []string

func (c Config) redactor() (r redactor) {
	for _, t := range c.endpoints() {
		r = append(r, t.secrets...)
	}
	return r
}

// A quotation is an error in the checker's own words, followed by some of another program's.
type quotation struct{ own, quoted string }

func (q quotation) Error() string { return q.own }

// describe returns the text of an error, with secrets hidden in whatever part of it may be the program's.
func (r redactor) describe(err error) string {
	var quoted string
	if wrong, ok := errors.AsType[wrongAnswer](err); ok {
		quoted = wrong.Detail
	} else if q, ok := errors.AsType[quotation](err); ok {
		quoted = q.quoted
	} else if !errors.Is(err, errNotReady) {
		return r.hide(err.Error())
	}
	if quoted == "" {
		return err.Error()
	}
	return err.Error() + ": " + r.hide(quoted)
}

// hide replaces each secret, in any letter case and behind any of the usual escapes. It also removes control characters.
func (r redactor) hide(text string) string {
	text = strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\n' && c != '\t' {
			return -1
		}
		return c
	}, terminalCode.ReplaceAllString(text, ""))

	hidden := make([]bool, len(text))
	views := viewsOf(text)
	for pattern := range r.patterns() {
		for _, v := range views {
			v.mark(pattern, hidden)
		}
	}
	var b strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			b.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			b.WriteString("[hidden]")
		}
	}
	return strings.ToValidUTF8(b.String(), "")
}

// patterns returns the set of texts to look for.
func (r redactor) patterns() map[string]bool {
	set := make(map[string]bool)
	add := func(text string) {
		for len(text) > secretPiece {
			set[text[:secretPiece]] = true
			text = text[min(secretPiece/2, len(text)-secretPiece):]
		}
		set[text] = true
	}
	for _, secret := range r {
		for part := range strings.SplitSeq(secret, uniqueMark) { // A unique value is the check's own, and no secret.
			for _, v := range viewsOf(strings.TrimSpace(part)) {
				add(v.text)
			}
		}
		if len(secret) >= shortSecret {
			add(fold(base64.RawStdEncoding.EncodeToString([]byte(secret))))
		}
	}
	delete(set, "")
	return set
}

// A view is a text with some layers of its escapes undone.
type view struct {
	text string
	// Byte i of the text came from the bytes start[i] to end[i] of the original.
	start, end []int
}

// viewsOf returns the text itself, and then one view for each layer of escapes that it has.
func viewsOf(text string) []view {
	v := view{text: text, start: make([]int, len(text)), end: make([]int, len(text))}
	for i := range len(text) {
		v.start[i], v.end[i] = i, i+1
	}
	views := []view{v}
	for len(views) <= escapeDepth && escape.MatchString(v.text) {
		v = v.unescaped()
		views = append(views, v)
	}
	for i := range views {
		views[i].text = fold(views[i].text)
	}
	return views
}

func (v view) unescaped() (next view) {
	var text strings.Builder
	copied := 0
	copyUpTo := func(i int) {
		text.WriteString(v.text[copied:i])
		next.start = append(next.start, v.start[copied:i]...)
		next.end = append(next.end, v.end[copied:i]...)
	}
	for _, match := range escape.FindAllStringIndex(v.text, -1) {
		copyUpTo(match[0])
		plain := unescape(v.text[match[0]:match[1]])
		text.WriteString(plain)
		for range len(plain) {
			next.start = append(next.start, v.start[match[0]])
			next.end = append(next.end, v.end[match[1]-1])
		}
		copied = match[1]
	}
	copyUpTo(len(v.text))
	next.text = text.String()
	return next
}

// unescape undoes one match of the pattern escape.
func unescape(code string) string {
	switch {
	case code[0] == '%':
		b, _ := hex.DecodeString(code[1:])
		return string(b)
	case code[0] == '&':
		return html.UnescapeString(code)
	case code[1] == 'u': // Only JSON joins the two halves of a surrogate pair.
		var plain string
		_ = json.Unmarshal([]byte(`"`+code+`"`), &plain)
		return plain
	}
	if plain, err := strconv.Unquote(`"` + code + `"`); err == nil {
		return plain
	}
	return code[1:]
}

// fold removes the differences of ASCII letter case, and between a space and a form's plus. It keeps the length.
func fold(text string) string {
	b := []byte(text)
	for i, c := range b {
		if c == '+' {
			b[i] = ' '
		} else if 'A' <= c && c <= 'Z' {
			b[i] = c - 'A' + 'a'
		}
	}
	return string(b)
}

// mark sets the bytes of the original that the pattern covers.
func (v view) mark(pattern string, hidden []bool) {
	for from := 0; ; from++ {
		offset := strings.Index(v.text[from:], pattern)
		if offset < 0 {
			return
		}
		from += offset
		to := from + len(pattern)
		if len(pattern) < shortSecret && (v.continues(from-1, -1) || v.continues(to, 1)) {
			continue
		}
		for i := v.start[from]; i < v.end[to-1]; i++ {
			hidden[i] = true
		}
	}
}

// continues reports whether a word, a time or an address goes on at index i, in the given direction.
func (v view) continues(i, direction int) bool {
	isIn := func(i int, set string) bool {
		return i >= 0 && i < len(v.text) && strings.IndexByte(set, v.text[i]) >= 0
	}
	const digits, letters = "0123456789", "abcdefghijklmnopqrstuvwxyz"
	return isIn(i, digits+letters) || isIn(i, ".:-/") && isIn(i+direction, digits)
}
