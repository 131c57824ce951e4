package drain

import "bytes"

// A readBuffer tells whether a server that says nothing of its buffer has read a part of the next request
// along with the last. Its reads show that, since a buffer that holds bytes has less room for more.
type readBuffer struct {
	holdsMore bool // When the server last asked for bytes, it held some that it had not used.

	end      *byte // This is the last byte of the buffer, by which it is known again.
	size     int   // This is the most room that the buffer has offered.
	left     int   // The last read left this much room.
	lineEnds int   // The last read ended in this many carriage returns and line feeds.
	midLine  bool  // The last read had a whole line, and then a part of another.
}

// offer is given the room that the server is about to read into.
func (b *readBuffer) offer(room []byte) {
	if len(room) == 0 {
		return
	}
	switch end := &room[len(room)-1]; {
	case end != b.end:
		// A json.Decoder moves what it holds to a larger buffer, though the old one was not full.
		grew := len(room) > b.size && b.left > 0
		*b = readBuffer{end: end, size: len(room), holdsMore: grew && b.midLine}
	case len(room) >= b.size:
		b.size, b.holdsMore = len(room), false
	case len(room) == b.left:
		// A bufio.Scanner goes on where it left off even when it has used everything.
		b.holdsMore = b.midLine
	default:
		// A bufio.Reader, like most, has moved what it holds to the front.
		b.holdsMore = b.size-len(room) > b.lineEnds
	}
}

// fill is told that n bytes were read into the room.
func (b *readBuffer) fill(room []byte, n int) {
	if n == 0 {
		return
	}
	read := room[:n]
	b.left = len(room) - n
	b.lineEnds = n - len(bytes.TrimRight(read, "\r\n"))
	lineStart := bytes.LastIndexByte(read, '\n') + 1
	isControl := func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' }
	b.midLine = lineStart > 0 && lineStart < n && !bytes.ContainsFunc(read[lineStart:], isControl)
}
