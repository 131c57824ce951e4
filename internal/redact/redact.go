// Package redact takes the user and the query out of the URLs in a text. Errors often repeat a
// URL, and those two parts are where its passwords and keys are.
package redact

import (
	"strconv"
	"strings"
)

const (
	closingMarks = ":;,.)'`\"\\"
	// longestPassword bounds the search for the end of a password that holds a space.
	longestPassword = 256
)

// Error returns err, or an error that wraps it if its text has something to hide.
func Error(err error) error {
	if err == nil {
		return nil
	}
	whole := err.Error()
	if text := Text(whole); text != whole {
		return &redacted{text, err}
	}
	return err
}

type redacted struct {
	text     string
	original error
}

func (r *redacted) Error() string { return r.text }
func (r *redacted) Unwrap() error { return r.original }

// Text returns text with each URL reduced to its scheme, host and path. A URL that is malformed
// may lose more, since it is then unknown where its password ends.
func Text(text string) string {
	var out strings.Builder
	for i := 0; i < len(text); {
		switch before, rest := text[:i], text[i:]; {
		case rest[0] == '"' && beginsURL(before, rest[1:]):
			address := rest[1 : 1+quotedLength(rest[1:])]
			out.WriteString(`"` + reduce(address))
			i += 1 + len(address)
		case rest[0] == '"' && quotesPieceOfURL(before):
			out.WriteString(`"...`)
			i += 1 + quotedLength(rest[1:])
		case strings.HasPrefix(rest, "://"):
			address := rest[:bareLength(rest)]
			out.WriteString(reduce(address))
			i += len(address)
		default:
			out.WriteByte(rest[0])
			i++
		}
	}
	return out.String()
}

// beginsURL reports whether a quotation is a URL, by its scheme or by the word that a url.Error puts before it.
func beginsURL(before, quotation string) bool {
	afterScheme := strings.TrimLeft(quotation, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.")
	if strings.HasPrefix(afterScheme, "://") {
		return true
	}
	if endsWithAny(before, "parse ") { // Parsers of other things use this word too.
		return strings.ContainsAny(quotation[:quotedLength(quotation)], "@?")
	}
	return endsWithAny(before, "Get ", "Head ", "Post ", "Put ", "Patch ", "Delete ", "Options ")
}

// quotesPieceOfURL reports whether package url is about to repeat the piece that it could not
// parse, which is often a piece of a password.
func quotesPieceOfURL(before string) bool {
	return endsWithAny(before, `": invalid port `, `": invalid URL escape `)
}

func endsWithAny(text string, endings ...string) bool {
	for _, ending := range endings {
		if strings.HasSuffix(text, ending) {
			return true
		}
	}
	return false
}

// quotedLength returns the length of a quotation that has begun, up to its closing mark.
func quotedLength(text string) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i
		}
	}
	return len(text)
}

// bareLength returns the length of a URL that has no quotation marks, without the punctuation after it.
func bareLength(text string) int {
	address := strings.TrimRight(text[:wordLength(text)], closingMarks)
	if strings.Contains(address, "@") || reduce(address) != "://..." {
		return len(address)
	}
	// It may have stopped at a space in its password.
	line, _, _ := strings.Cut(text[:min(len(text), len(address)+longestPassword)], "\n")
	if at := strings.IndexByte(line, '@'); at >= 0 {
		return len(strings.TrimRight(text[:at+wordLength(text[at:])], closingMarks))
	}
	return len(address)
}

func wordLength(text string) int {
	if end := strings.IndexAny(text, " \t\r\n"); end >= 0 {
		return end
	}
	return len(text)
}

func reduce(address string) string {
	scheme, rest := "", address
	if i := strings.Index(address, "://"); i >= 0 && !strings.ContainsAny(address[:i], "?@") {
		scheme, rest = address[:i+3], address[i+3:]
	}
	if end := strings.IndexAny(rest, "?#"); end >= 0 {
		if !strings.Contains(rest[:end], "/") && strings.Contains(rest[:end], ":") && strings.Contains(rest[end:], "@") {
			return scheme + "..." // The mark may be inside a password.
		}
		rest = rest[:end]
	}
	// A password may hold a slash, so a colon before the first slash makes any later @ its end.
	// So does a second URL, as in a list.
	if host, _, _ := strings.Cut(rest, "/"); strings.ContainsAny(host, ":@") || strings.Contains(rest, "://") {
		rest = rest[strings.LastIndexByte(rest, '@')+1:]
	}
	if hosts, _, _ := strings.Cut(rest, "/"); !validPorts(hosts) {
		return scheme + "..." // This is a user and the start of a password that holds ? or #.
	}
	return scheme + rest
}

// validPorts reports whether all that stands in the place of a port is a number. Some databases take a list of hosts.
func validPorts(hosts string) bool {
	for host := range strings.SplitSeq(hosts, ",") {
		_, port, _ := strings.Cut(host[strings.LastIndexByte(host, ']')+1:], ":")
		if _, err := strconv.ParseUint(port, 10, 16); err != nil && port != "" {
			return false
		}
	}
	return true
}
