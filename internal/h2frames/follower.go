// Package h2frames follows the frames of one direction of an HTTP/2 connection, and adds whole frames
// between them. It decodes no header block and keeps no stream state.
package h2frames

import "encoding/binary"

// Preface is what a client sends before its first frame.
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// OpenGoAway is a GOAWAY that refuses nothing, since its last stream is the highest there is.
const OpenGoAway = "\x00\x00\x08\x07\x00\x00\x00\x00\x00" + "\x7f\xff\xff\xff" + "\x00\x00\x00\x00"

// The types and flags of frames, from RFC 9113 section 6.
const (
	TypeHeaders      = 0x1
	TypeSettings     = 0x4
	TypePushPromise  = 0x5
	TypePing         = 0x6
	TypeGoAway       = 0x7
	TypeContinuation = 0x9

	FlagAck        = 0x1
	FlagEndHeaders = 0x4

	headerSize = 9
)

// A Frame is the header of a frame that has passed.
type Frame struct {
	Type, Flags byte
	Stream      uint32
	// Start holds the first bytes of a PING's or a GOAWAY's payload.
	Start [8]byte
}

// GoAway returns the last stream and the error code of a GOAWAY.
func (f Frame) GoAway() (last, code uint32) {
	return binary.BigEndian.Uint32(f.Start[:]) &^ (1 << 31), binary.BigEndian.Uint32(f.Start[4:])
}

// A follower knows where in its frames a stream of bytes is.
type follower struct {
	// The first frame comes after this text, or at once if it is empty.
	prelude string
	matched int // The stream so far ends in this many bytes of the prelude.

	header     [headerSize]byte
	start      [8]byte
	have       int  // This many bytes of the header have passed.
	size, left int  // These count the bytes of the payload.
	begun      bool // A frame has ended.
	inBlock    bool // A header block is unfinished.
	shut       bool // No frame may ever be added.
}

// atGap reports whether a frame may be added here. It may not come before the first SETTINGS, inside
// a frame or a header block, or after a GOAWAY, whose last stream may never rise.
func (f *follower) atGap() bool { return f.begun && f.have == 0 && !f.inBlock && !f.shut }

// untilBoundary returns how many bytes remain of the present header or payload.
func (f *follower) untilBoundary() int {
	if f.have < headerSize {
		return headerSize - f.have
	}
	return f.left
}

// follow passes over p, and calls seen for each frame that ends in it.
func (f *follower) follow(p []byte, seen func(Frame)) {
	if f.matched < len(f.prelude) {
		p = f.passPrelude(p)
	}
	for len(p) > 0 {
		n := min(len(p), f.untilBoundary())
		if f.have < headerSize {
			f.have += copy(f.header[f.have:], p[:n])
			if f.have < headerSize {
				return
			}
			f.size = int(binary.BigEndian.Uint32(f.header[:]) >> 8)
			f.left, f.start = f.size, [8]byte{}
		} else {
			at, kind := f.size-f.left, f.header[3]
			if at < len(f.start) && (kind == TypePing || kind == TypeGoAway) {
				copy(f.start[at:], p[:n])
			}
			f.left -= n
		}
		p = p[n:]
		if f.left == 0 {
			seen(f.endFrame())
		}
	}
}

func (f *follower) passPrelude(p []byte) (rest []byte) {
	for ; len(p) > 0 && f.matched < len(f.prelude); p = p[1:] {
		if p[0] == f.prelude[f.matched] {
			f.matched++
		} else {
			f.matched = 0
		}
	}
	return p
}

func (f *follower) endFrame() Frame {
	frame := Frame{f.header[3], f.header[4], binary.BigEndian.Uint32(f.header[5:]) &^ (1 << 31), f.start}
	switch frame.Type {
	case TypeHeaders, TypePushPromise, TypeContinuation:
		f.inBlock = frame.Flags&FlagEndHeaders == 0
	case TypeGoAway:
		f.shut = true
	}
	f.shut = f.shut || !f.begun && frame.Type != TypeSettings // Such bytes are not HTTP/2.
	f.begun, f.have = true, 0
	return frame
}
