package drain_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

// A framing is one way for a server to find its requests. In each, a quoted word of three letters and its line end are one request.
type framing func(io.Reader) (next func() (string, error))

var framings = map[string]framing{
	"bufio.Scanner": func(r io.Reader) func() (string, error) {
		lines := bufio.NewScanner(r)
		return func() (string, error) {
			if !lines.Scan() {
				return "", io.EOF
			}
			return lines.Text(), nil
		}
	},
	"bufio.Reader": func(r io.Reader) func() (string, error) {
		lines := bufio.NewReader(r)
		return func() (string, error) { return lines.ReadString('\n') }
	},
	"json.Decoder": func(r io.Reader) func() (string, error) {
		values := json.NewDecoder(r)
		return func() (value string, err error) {
			var raw json.RawMessage
			err = values.Decode(&raw)
			return string(raw), err
		}
	},
	"io.ReadFull": func(r io.Reader) func() (string, error) {
		buf := make([]byte, 64)
		return func() (string, error) {
			_, _ = io.ReadFull(r, buf[:1])
			_, err := io.ReadFull(r, buf[:len("abc\"\n")])
			return `"` + string(buf[:len(`abc"`)]), err
		}
	},
}

func (f framing) serve(l net.Listener) error {
	for {
		c, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer c.Close()
			for next := f(c); ; {
				request, err := next()
				if err != nil || netserver.Handle(c, "", "", func(context.Context) { _, _ = fmt.Fprintln(c, strings.TrimSpace(request)) }) != nil {
					return
				}
			}
		}()
	}
}

func TestHalfOfAPipelinedRequestIsWaitedFor(t *testing.T) {
	for name, f := range framings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, netserver.New(f.serve, anyPort), lifecycle.GracePeriod(time.Minute))
			pipelining := s.dial().send("\"one\"\n\"tw").want(`"one"`)
			idle := s.dial().send("\"one\"\n\"two\"\n").want(`"one"`).want(`"two"`)
			s.beginDrain()
			_, _ = io.Copy(io.Discard, idle) // The hold is over once this one has been closed.
			time.Sleep(50 * time.Millisecond)
			pipelining.send("o\"\n").want(`"two"`)
			s.wantClean()
		})
	}
}

func TestHalfOfAPipelinedRequestIsCountedAtTheDeadline(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(framings["bufio.Reader"].serve, anyPort), lifecycle.GracePeriod(time.Second))
	s.dial().send("one\ntw").want("one")
	if report := s.Shutdown(); report.Lost != 1 {
		t.Errorf("%v", report)
	}
}
