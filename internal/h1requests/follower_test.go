package h1requests

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func pick(r *rand.Rand, from ...string) string { return from[r.IntN(len(from))] }

// randomRequest returns a request whose fields and body look like other things.
func randomRequest(r *rand.Rand) string {
	body := func() string {
		return pick(r, "x", "\r\n", "0\r\n\r\n", "GET / HTTP/1.1\r\n\r\n", strings.Repeat("y\n", 200))
	}
	end := pick(r, "\r\n", "\r\n", "\n")
	head := "POST / HTTP/1.1" + end + "Host: test" + end +
		pick(r, "", "X-Content-Length: 7"+end, "Content-Lengthy: 7"+end, "Client-Version: 7"+end, "Cookie: "+strings.Repeat("z", 300)+end)
	switch r.IntN(4) {
	case 0:
		return pick(r, head, head+"X: folded"+end+" 7"+end, "POST / HTTP/1.0"+end+"Transfer-Encoding: chunked"+end) + end
	case 1:
		return head + "Content-Length: 0" + end + end
	case 2:
		text := body()
		return fmt.Sprint(head, pick(r, "Content-Length: ", "content-length: ", "content-length:", "CONTENT-LENGTH:\t 0",
			"Content-Length:"+end+" ", "Content-Length: "+end+" ", "Content-Length: "+strings.Repeat("0", 200)), len(text), pick(r, "", " "), end, end, text)
	}
	head += pick(r, "Transfer-Encoding: chunked", "transfer-encoding:CHUNKED") + end + end
	for range r.IntN(3) {
		text := body()
		head += fmt.Sprintf(pick(r, "%x", "%X", "0%x;name=value")+"\r\n%s\r\n", len(text), text)
	}
	return head + "0\r\n" + pick(r, "", "Digest: 1\r\n") + "\r\n"
}

func TestEachRequestIsCountedAtItsFirstByte(t *testing.T) {
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		var stream string
		var starts []int
		for range 1 + r.IntN(5) {
			request := randomRequest(r)
			wantWhole(t, request)
			starts = append(starts, len(stream))
			stream += request + pick(r, "", "", "\r\n", "\n")
		}
		var f Follower
		for at, got, want := 0, 0, 0; at < len(stream); {
			next := min(at+1+r.IntN([]int{1, 10, 1000}[r.IntN(3)]), len(stream))
			got += f.Follow([]byte(stream[at:next]))
			for at = next; want < len(starts) && starts[want] < at; {
				want++
			}
			if got != want {
				t.Fatalf("seed %d: counted %d, want %d, after %q", seed, got, want, stream[:at])
			}
		}
	}
}

// wantWhole checks that net/http takes text for exactly one request.
func wantWhole(t *testing.T, text string) {
	t.Helper()
	in := bufio.NewReader(strings.NewReader(text))
	request, err := http.ReadRequest(in)
	if err == nil {
		_, err = io.ReadAll(request.Body)
	}
	if rest, _ := io.ReadAll(in); err != nil || len(rest) > 0 {
		t.Fatalf("%q: %v, with %q left", text, err, rest)
	}
}

// FuzzFollower checks that the follower and net/http agree on where each request begins and ends,
// for as long as net/http accepts them.
func FuzzFollower(f *testing.F) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 1))
		f.Add(randomRequest(r)+randomRequest(r), uint8(seed))
	}
	f.Fuzz(func(t *testing.T, stream string, step uint8) {
		var follower Follower
		follow := func(text string) (begun int) {
			for piece := range slices.Chunk([]byte(text), int(step)+1) {
				begun += follower.Follow(piece)
			}
			return begun
		}
		for {
			n := acceptedLength(stream)
			if n == 0 {
				follow(stream) // Whatever it is, it must not panic or hang.
				return
			}
			if begun := follow(stream[:n]); begun != 1 || follower.at != between || follower.InBody() {
				t.Fatalf("counted %d, and is at %d, after %q", begun, follower.at, stream[:n])
			}
			stream = stream[n:]
		}
	})
}

// acceptedLength returns the length of the request that a server would accept at the start of stream, or zero.
func acceptedLength(stream string) int {
	source := strings.NewReader(stream)
	in := bufio.NewReader(source)
	request, err := http.ReadRequest(in)
	if err != nil || request.ProtoMajor != 1 {
		return 0
	}
	if _, err := io.Copy(io.Discard, request.Body); err != nil {
		return 0
	}
	return len(stream) - source.Len() - in.Buffered()
}
