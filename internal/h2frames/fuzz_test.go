package h2frames

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
)

// firstLegalGap parses stream whole, and returns the first offset from the given one on at which a frame
// may be added, or -1. It also returns how many frames are complete.
func firstLegalGap(stream []byte, from int) (gap, frames int) {
	gap = -1
	inBlock, shut := false, false
	for at := 0; len(stream)-at >= headerSize; frames++ {
		kind, flags := stream[at+3], stream[at+4]
		at += headerSize + int(binary.BigEndian.Uint32(stream[at:])>>8)
		if at > len(stream) {
			break
		}
		if kind == TypeHeaders || kind == TypePushPromise || kind == TypeContinuation {
			inBlock = flags&FlagEndHeaders == 0
		}
		shut = shut || kind == TypeGoAway || frames == 0 && kind != TypeSettings
		if gap < 0 && at >= from && !inBlock && !shut {
			gap = at
		}
	}
	return gap, frames
}

// FuzzFollower checks that both directions pass any bytes on unchanged, and add a frame at the first
// place where that is legal.
func FuzzFollower(f *testing.F) {
	const (
		settings  = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		openBlock = "\x00\x00\x01\x01\x00\x00\x00\x00\x01" + "\x82"
		endBlock  = "\x00\x00\x01\x09\x04\x00\x00\x00\x01" + "\x84"
	)
	for at := range uint16(32) {
		f.Add([]byte(settings+openBlock+endBlock+OpenGoAway+settings), 2*at, uint8(at))
	}
	f.Add([]byte("HTTP/1.1 404 Not Found\r\n\r\n"), uint16(0), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, addAt uint16, step uint8) {
		const added = "<added>"
		from := min(int(addAt), len(stream))
		gap, frames := firstLegalGap(stream, from)
		want := stream
		if gap >= 0 {
			want = slices.Concat(stream[:gap], []byte(added), stream[gap:])
		}

		var written bytes.Buffer
		seen := 0
		w := NewWriter(&written, func(Frame) { seen++ })
		_, _ = w.Write(stream[:from])
		w.Add(added)
		for piece := range slices.Chunk(stream[from:], int(step)+1) {
			_, _ = w.Write(piece)
		}
		if !bytes.Equal(written.Bytes(), want) || seen != frames {
			t.Errorf("wrote %q and saw %d frames, want %q and %d", written.Bytes(), seen, want, frames)
		}

		seen = 0
		r := NewReader(bytes.NewReader(stream[from:]), func(Frame) { seen++ })
		r.ExpectPreface()
		r.Passed(slices.Concat([]byte(Preface), stream[:from]))
		r.Add(added)
		read := bytes.NewBuffer(slices.Clone(stream[:from]))
		_, _ = io.CopyBuffer(struct{ io.Writer }{read}, r, make([]byte, int(step)+1))
		if !bytes.Equal(read.Bytes(), want) || seen != frames {
			t.Errorf("read %q and saw %d frames, want %q and %d", read.Bytes(), seen, want, frames)
		}
	})
}
