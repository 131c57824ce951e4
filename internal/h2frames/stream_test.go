package h2frames

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

const (
	seeds = 3000
	added = "\x00\x00\x02\xee\x00\x00\x00\x00\x00hi" // a frame of a type that nothing else has
)

// A script is a random, legal sequence of frames.
type script struct {
	bytes  []byte
	frames []Frame
	gaps   []int // the offsets at which a frame may be added
}

func (s *script) add(r *rand.Rand, kind, flags byte, size int) {
	f, payload := Frame{Type: kind, Flags: flags, Stream: r.Uint32() >> 1}, make([]byte, size)
	for i := range payload {
		payload[i] = byte(r.IntN(10)) // These look like the bytes of a header.
	}
	if kind == TypePing || kind == TypeGoAway {
		copy(f.Start[:], payload)
	}
	s.bytes = binary.BigEndian.AppendUint32(s.bytes, uint32(size)<<8|uint32(kind))
	s.bytes = binary.BigEndian.AppendUint32(append(s.bytes, flags), f.Stream|r.Uint32()<<31)
	s.bytes, s.frames = append(s.bytes, payload...), append(s.frames, f)
}

func newScript(r *rand.Rand) (s script) {
	size := func() int {
		return []int{0, r.IntN(20), r.IntN(20), r.IntN(300), r.IntN(70_000) * (r.IntN(50) / 49)}[r.IntN(5)]
	}
	s.add(r, TypeSettings, 0, 6*r.IntN(3))
	s.gaps = []int{len(s.bytes)}
	goneAway := false
	for range r.IntN(12) {
		switch kind := byte(r.IntN(TypeContinuation)); kind {
		case TypeHeaders, TypePushPromise:
			for ; r.IntN(2) == 0; kind = TypeContinuation {
				s.add(r, kind, byte(r.IntN(2)), size())
			}
			s.add(r, kind, FlagEndHeaders|byte(r.IntN(2)), size())
		default:
			s.add(r, kind, byte(r.IntN(256)), size())
			goneAway = goneAway || kind == TypeGoAway
		}
		if !goneAway {
			s.gaps = append(s.gaps, len(s.bytes))
		}
	}
	return s
}

// check wants the input, with the added frame at the first legal place from offset at.
func (s *script) check(t *testing.T, seed uint64, at int, got []byte, seen []Frame) {
	t.Helper()
	want := s.bytes
	if i, _ := slices.BinarySearch(s.gaps, at); i < len(s.gaps) {
		want = slices.Concat(want[:s.gaps[i]], []byte(added), want[s.gaps[i]:])
	}
	if !bytes.Equal(got, want) || !slices.Equal(seen, s.frames) {
		t.Fatalf("seed %d, added at %d: got %.200x\nwant %.200x\nsaw %v\nwant %v", seed, at, got, want, seen, s.frames)
	}
}

func piece(r *rand.Rand) int { return 1 + r.IntN([]int{1, 12, 200, 100_000}[r.IntN(4)]) }

// A fitful writer often times out in the middle of a write.
type fitful struct {
	bytes.Buffer
	r *rand.Rand
}

func (f *fitful) Write(p []byte) (int, error) {
	if f.r != nil && f.r.IntN(3) == 0 {
		n, _ := f.Buffer.Write(p[:f.r.IntN(len(p))])
		return n, os.ErrDeadlineExceeded
	}
	return f.Buffer.Write(p)
}

func TestWriterAddsWholeFramesAtTheFirstLegalPlace(t *testing.T) {
	for seed := range uint64(seeds) {
		r := rand.New(rand.NewPCG(seed, 0))
		s, out := newScript(r), &fitful{r: r}
		var seen []Frame
		w := NewWriter(out, func(f Frame) { seen = append(seen, f) })
		write := func(p []byte) {
			for len(p) > 0 {
				next := p[:min(len(p), piece(r))]
				n, err := w.Write(next)
				if err == nil && n != len(next) {
					t.Fatalf("seed %d: a short write with no error", seed)
				}
				p = p[n:]
			}
		}
		at := r.IntN(len(s.bytes) + 1)
		write(s.bytes[:at])
		w.Add(added)
		write(s.bytes[at:])
		out.r = nil
		_, _ = w.Write(nil)
		s.check(t, seed, at, out.Bytes(), seen)
	}
}

func TestReaderAddsWholeFramesAtTheFirstLegalPlace(t *testing.T) {
	for seed := range uint64(seeds) {
		r := rand.New(rand.NewPCG(seed, 1))
		s := newScript(r)
		var seen []Frame
		var got []byte
		in, at, asked := NewReader(bytes.NewReader(s.bytes), func(f Frame) { seen = append(seen, f) }), r.IntN(len(s.bytes)+1), false
		for buf := make([]byte, 4096); ; {
			size := min(piece(r), len(buf))
			if !asked && len(got) == at {
				in.Add(added)
				asked = true
			} else if !asked {
				size = min(size, at-len(got))
			}
			n, err := in.Read(buf[:size])
			got = append(got, buf[:n]...)
			if errors.Is(err, io.EOF) {
				break
			}
		}
		s.check(t, seed, at, got, seen)
	}
}

func TestNothingIsAddedToBytesThatAreNotHTTP2(t *testing.T) {
	const other = "\x00\x00\x00\x00\x00\x00\x00\x00\x00HTTP/1.1 400 Bad Request\r\n\r\n"
	var out bytes.Buffer
	w := NewWriter(&out, func(Frame) {})
	w.Add(added)
	if out.Len() > 0 {
		t.Fatal("a frame came before SETTINGS")
	}
	_, _ = io.WriteString(w, other)
	if out.String() != other {
		t.Errorf("got %q", out.String())
	}
}
