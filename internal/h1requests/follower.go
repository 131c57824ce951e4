// Package h1requests counts the requests that have begun on an HTTP/1 connection. net/http reads
// ahead, and does not say whether what it holds is a part of the next request or only a spare line end.
//
// The follower agrees with net/http on every request that net/http accepts. It checks nothing,
// since net/http closes the connection after a request that it refuses.
package h1requests

import "bytes"

// A place is what the next byte belongs to.
type place uint8

const (
	between place = iota
	requestLine
	lineStart   // This is the start of a line of the header or the trailer.
	fieldName   // The name may still turn out to be one that frames the body.
	lengthValue // This is the value of Content-Length.
	restOfLine  // Nothing more on this line matters.
	body
	chunkSize
	chunkExtension
	chunk // This is a chunk's data and the line end after it.
)

const (
	contentLength    = "content-length:"
	transferEncoding = "transfer-encoding:"
)

// A Follower is given a connection's bytes in order. The zero value is at the start of a connection.
type Follower struct {
	at       place
	left     uint64 // This many bytes remain of the body or the chunk.
	name     string // This is what must follow for the field's name to match.
	minor    byte   // This is the last byte of the request line, and so the minor version.
	inLength bool   // The field is Content-Length, whose value may be folded onto the next line.
	chunked  bool
	trailer  bool
}

// InBody reports whether the newest request's header is complete and its body is not.
func (f *Follower) InBody() bool { return f.at >= body || f.at != between && f.trailer }

// Follow passes over p, and returns how many requests have their first byte in it.
func (f *Follower) Follow(p []byte) (begun int) {
	for len(p) > 0 {
		switch f.at {
		case between:
			if p[0] == '\r' || p[0] == '\n' {
				p = p[1:]
				continue
			}
			begun++
			p = f.beginRequest(p)
		case requestLine:
			p = f.passRequestLine(p)
		case lineStart:
			p = f.beginLine(p)
		case fieldName:
			p = f.matchName(p)
		case lengthValue:
			f.addToLength(p[0])
			p = p[1:]
		case restOfLine:
			end := bytes.IndexByte(p, '\n')
			if end < 0 {
				return begun
			}
			f.at, p = lineStart, p[end+1:]
		case chunkSize, chunkExtension:
			f.addToChunkSize(p[0])
			p = p[1:]
		case body, chunk:
			p = f.passData(p)
		}
	}
	return begun
}

func (f *Follower) beginRequest(p []byte) (rest []byte) {
	header, length := plainHeader(p)
	switch {
	case header == 0:
		*f = Follower{at: requestLine}
	case length > 0:
		*f = Follower{at: body, left: length}
	}
	return p[header:]
}

// plainHeader is a short cut for the commonest input: a header that is all there, and frames its body, if any, with
// a plain Content-Length. It returns the size of that header and of the body, or zeros for any other input.
func plainHeader(p []byte) (n int, length uint64) {
	for {
		end := bytes.IndexByte(p[n:], '\n')
		n += end + 1
		if end < 0 || n+1 >= len(p) {
			return 0, 0
		}
		switch p[n] {
		case '\r':
			if p[n+1] != '\n' {
				return 0, 0
			}
			return n + 2, length
		case '\n':
			return n + 1, length
		case 'c', 'C':
			if !mayBe(p[n:], contentLength) {
				continue
			}
			var plain bool
			length, plain = plainLength(p[n:])
			if !plain {
				return 0, 0
			}
		case 't', 'T':
			if mayBe(p[n:], transferEncoding) {
				return 0, 0
			}
		}
	}
}

// plainLength reads a Content-Length that is written as clients and proxies write it.
func plainLength(line []byte) (length uint64, plain bool) {
	const usual, lowered = "Content-Length: ", "content-length: "
	name := line[:min(len(line), len(usual))]
	if string(name) != usual && string(name) != lowered {
		return 0, false
	}
	for i, b := range line[len(name):] {
		if b < '0' || b > '9' {
			return length, i > 0
		}
		length = length*10 + uint64(b-'0')
	}
	return 0, false
}

// mayBe reports whether a line could be the named field, going by where its colon would be.
func mayBe(line []byte, name string) bool { return len(line) < len(name) || line[len(name)-1] == ':' }

func (f *Follower) passRequestLine(p []byte) (rest []byte) {
	line, rest, ended := bytes.Cut(p, []byte("\n"))
	line = bytes.TrimSuffix(line, []byte("\r"))
	if len(line) > 0 {
		f.minor = line[len(line)-1]
	}
	if ended {
		f.at = lineStart
	}
	return rest
}

func (f *Follower) beginLine(p []byte) (rest []byte) {
	switch p[0] {
	case '\r':
	case '\n':
		f.endFields()
	case ' ', '\t':
		f.at = restOfLine
		if f.inLength {
			f.at = lengthValue
		}
	case 'c', 'C':
		f.at, f.name, f.inLength = fieldName, contentLength[1:], true
	case 't', 'T':
		f.at, f.name, f.inLength = fieldName, transferEncoding[1:], false
	default:
		f.at, f.inLength = restOfLine, false
	}
	return p[1:]
}

func (f *Follower) matchName(p []byte) (rest []byte) {
	for i, b := range p {
		if lower(b) != f.name[0] {
			f.at, f.inLength = restOfLine, false
			return p[i:]
		}
		f.name = f.name[1:]
		if f.name == "" {
			f.beginValue()
			return p[i+1:]
		}
	}
	return nil
}

func (f *Follower) beginValue() {
	if f.inLength {
		f.at, f.left = lengthValue, 0
		return
	}
	// net/http refuses any other encoding, and ignores the field in HTTP/1.0.
	f.at, f.chunked = restOfLine, f.minor != '0'
}

func (f *Follower) addToLength(b byte) {
	switch {
	case b == '\n':
		f.at = lineStart
	case '0' <= b && b <= '9':
		f.left = f.left*10 + uint64(b-'0')
	}
}

func (f *Follower) endFields() {
	switch {
	case f.trailer:
		f.at = between
	case f.chunked:
		f.at, f.left = chunkSize, 0
	case f.left > 0:
		f.at = body
	default:
		f.at = between
	}
}

func (f *Follower) addToChunkSize(b byte) {
	b = lower(b)
	switch {
	case b == '\n' && f.left == 0:
		f.at, f.trailer, f.inLength = lineStart, true, false
	case b == '\n':
		f.at = chunk
		f.left += uint64(len("\r\n"))
	case f.at == chunkExtension:
	case '0' <= b && b <= '9':
		f.left = f.left*16 + uint64(b-'0')
	case 'a' <= b && b <= 'f':
		f.left = f.left*16 + uint64(b-'a'+10)
	default:
		f.at = chunkExtension
	}
}

func (f *Follower) passData(p []byte) (rest []byte) {
	n := min(uint64(len(p)), f.left)
	f.left -= n
	switch {
	case f.left > 0:
	case f.at == body:
		f.at = between
	default:
		f.at = chunkSize
	}
	return p[n:]
}

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}
