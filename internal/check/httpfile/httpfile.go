// Package httpfile reads the .http files of editors' REST clients, as in Visual Studio Code and JetBrains' IDEs.
package httpfile

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A Request is one request of a file, with its variables filled in. Those for a UUID are left as they were written.
type Request struct {
	// Line is the number of the line that has the URL.
	Line int
	// Method and Version are empty if the file leaves them out.
	Title, Method, URL, Version string
	// Header has lines of the form "Name: value".
	Header []string
	Body   string
	// Directives holds the comments of the form "# @name value".
	Directives map[string]string
}

// A Parser reads one file.
type Parser struct {
	LookupEnv func(name string) (string, bool)
	// ReadFile returns a file that a body names with "< FILE".
	ReadFile func(name string) ([]byte, error)
	// FromEnv collects the values that were taken from the environment.
	FromEnv []string

	variables map[string]string
	expanded  int
}

type line struct {
	number int
	text   string
}

func (l line) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %w", l.number, fmt.Errorf(format, args...))
}

var (
	lineBreak   = regexp.MustCompile(`\r\n|\r|\n`)
	definition  = regexp.MustCompile(`^@([\w.-]+)\s*=\s*(.*)$`)
	comment     = regexp.MustCompile(`^(#|//)`)
	directive   = regexp.MustCompile(`^(?:#|//)\s*@([\w-]+)[\s=:]*(.*)$`)
	requestLine = regexp.MustCompile(`^(?:([A-Za-z]+)\s+)?(.+?)(?:\s+((?i:HTTP)/[\d.]+)(?:\s+\(.*\))?)?$`)
	headerLine  = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+\\s*:")
	basicLogin  = regexp.MustCompile(`(?i)^(Authorization\s*:\s*Basic)\s+([^\s:]+)[\s:]+(.*)$`)
	inclusion   = regexp.MustCompile(`^<(@?)\s+(\S.*)$`)
	// JetBrains' clients take a script, or a file for the response, after the body.
	responseHandler = regexp.MustCompile(`^(>>!?|<>)\s|^>\s+(\{%|\S+\.js$)`)
	nextRequest     = regexp.MustCompile(`^(GET|POST|PUT|PATCH|DELETE|GRPC|WEBSOCKET) +(\w+://|\{\{|localhost)\S*( +HTTP/\S+)?$`)
)

// Parse returns the requests of a file. No error quotes a value from it.
func (p *Parser) Parse(text string) (requests []Request, err error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("it is not text in UTF-8: if it is UTF-16, save it again as UTF-8")
	}
	p.variables = make(map[string]string)
	blocks := split(strings.TrimPrefix(text, "\ufeff"))
	for _, b := range blocks { // A variable may be defined below its use.
		p.define(b)
	}
	for _, b := range blocks {
		p.define(b)
		if len(b.request) == 0 {
			continue
		}
		r, err := p.parseRequest(b)
		if err != nil {
			return nil, err
		}
		requests = append(requests, r)
	}
	if len(requests) == 0 {
		return nil, errors.New("it holds no request")
	}
	return requests, nil
}

// A block is the text between two lines of "###".
type block struct {
	title string
	// The preamble has the comments and variables above the request.
	preamble, request []line
}

func split(text string) []*block {
	blocks := []*block{{}}
	for i, text := range lineBreak.Split(text, -1) {
		b, trimmed := blocks[len(blocks)-1], strings.TrimSpace(text)
		switch {
		case strings.HasPrefix(trimmed, "###"):
			blocks = append(blocks, &block{title: strings.TrimSpace(strings.Trim(trimmed, "#"))})
		case len(b.request) == 0 && (trimmed == "" || comment.MatchString(trimmed) || definition.MatchString(trimmed)):
			b.preamble = append(b.preamble, line{i + 1, trimmed})
		default:
			b.request = append(b.request, line{i + 1, text})
		}
	}
	return blocks
}

func (p *Parser) define(b *block) {
	for _, l := range b.preamble {
		if m := definition.FindStringSubmatch(l.text); m != nil {
			p.variables[m[1]] = m[2]
		}
	}
}

func (p *Parser) parseRequest(b *block) (r Request, err error) {
	r = Request{Line: b.request[0].number, Directives: make(map[string]string)}
	if i := slices.IndexFunc(b.request, func(l line) bool { return responseHandler.MatchString(l.text) }); i > 0 {
		b.request = b.request[:i]
	}
	end := slices.IndexFunc(b.request, func(l line) bool { return strings.TrimSpace(l.text) == "" })
	if end < 0 {
		end = len(b.request)
	}
	var head []line
	for _, l := range slices.Concat(b.preamble, b.request[:end]) {
		l.text = strings.TrimSpace(l.text)
		m := directive.FindStringSubmatch(l.text)
		switch {
		case m != nil:
			r.Directives[strings.ToLower(m[1])], err = p.expand(line{l.number, m[2]})
		case l.number < r.Line || comment.MatchString(l.text):
		case len(head) == 1 && strings.ContainsAny(l.text[:1], "?&/"): // The URL goes on.
			head[0].text += l.text
		default:
			head = append(head, l)
		}
		if err != nil {
			return r, err
		}
	}
	r.Title = strings.Map(printable, cmp.Or(r.Directives["name"], b.title))
	if err := p.parseHead(&r, head); err != nil {
		return r, err
	}
	r.Body, err = p.parseBody(b.request[end:], r.header("Content-Type"))
	return r, err
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}

func (p *Parser) parseHead(r *Request, head []line) error {
	for i, l := range head {
		text, err := p.expand(l)
		switch {
		case err != nil:
			return err
		case i == 0:
			m := requestLine.FindStringSubmatch(text)
			if m == nil {
				return l.errorf("want a request such as GET http://localhost:8080/path")
			}
			r.Method, r.URL, r.Version = strings.ToUpper(m[1]), m[2], strings.ToUpper(m[3])
		case nextRequest.MatchString(text):
			return l.errorf("put a line of ### between two requests")
		case !headerLine.MatchString(text):
			return l.errorf("want a header of the form Name: value, or an empty line before the body")
		default:
			if m := basicLogin.FindStringSubmatch(text); m != nil { // The editors encode a login that is written out.
				text = m[1] + " " + base64.StdEncoding.EncodeToString([]byte(m[2]+":"+m[3]))
			}
			r.Header = append(r.Header, text)
		}
	}
	if strings.HasPrefix(r.URL, "/") {
		r.URL = r.header("Host") + r.URL
	}
	return nil
}

func (r *Request) header(name string) string {
	for _, h := range r.Header {
		if key, value, _ := strings.Cut(h, ":"); strings.EqualFold(strings.TrimSpace(key), name) {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (p *Parser) parseBody(lines []line, contentType string) (string, error) {
	var texts []string
	for _, l := range trimBody(lines) {
		if nextRequest.MatchString(strings.TrimSpace(l.text)) {
			return "", l.errorf("put a line of ### between two requests")
		}
		text, err := p.bodyLine(l)
		if err != nil {
			return "", err
		}
		texts = append(texts, text)
	}
	switch kind := strings.ToLower(contentType); {
	case strings.HasPrefix(kind, "multipart/"):
		return strings.Join(append(texts, ""), "\r\n"), nil
	case strings.HasPrefix(kind, "application/x-www-form-urlencoded"): // A form may have a line for each field.
		for i := range texts {
			texts[i] = strings.TrimSpace(texts[i])
		}
		return strings.Join(texts, ""), nil
	}
	return strings.Join(texts, "\n"), nil
}

// trimBody removes the empty lines and the comments around a body, and the spaces at its end.
func trimBody(lines []line) []line {
	isFiller := func(l line) bool {
		text := strings.TrimSpace(l.text)
		return text == "" || comment.MatchString(text)
	}
	for len(lines) > 0 && isFiller(lines[0]) {
		lines = lines[1:]
	}
	for len(lines) > 0 && isFiller(lines[len(lines)-1]) {
		lines = lines[:len(lines)-1]
	}
	if len(lines) > 0 {
		last := &lines[len(lines)-1]
		last.text = strings.TrimRightFunc(last.text, unicode.IsSpace)
	}
	return lines
}

// bodyLine returns the line, or the file that it names. Only a file named with "<@" has its variables filled in.
func (p *Parser) bodyLine(l line) (string, error) {
	text, err := p.expand(l)
	m := inclusion.FindStringSubmatch(text)
	if err != nil || m == nil {
		return text, err
	}
	data, err := p.ReadFile(strings.TrimSpace(m[2]))
	if err != nil {
		return "", l.errorf("%w", err)
	}
	if m[1] == "" {
		return string(data), nil
	}
	return p.expand(line{l.number, string(data)})
}
