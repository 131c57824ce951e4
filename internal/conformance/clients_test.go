package conformance

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
)

// greeting is HTTP/2's preface and an empty SETTINGS frame.
const greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"

// secure finishes the TLS handshake, if the protocol has one.
func (s *scene) secure(c net.Conn) (net.Conn, error) {
	if s.clientTLS == nil {
		return c, nil
	}
	config := s.clientTLS.Clone()
	if s.wire != "HTTP/1.1" {
		config.NextProtos = []string{"h2"}
	}
	secured := tls.Client(c, config)
	return secured, secured.HandshakeContext(s.t.Context())
}

// greet gets as far as n bytes into HTTP/2's greeting.
func (s *scene) greet(c net.Conn, n int) error {
	c, err := s.secure(c)
	if err == nil && n > 0 {
		_, err = io.WriteString(c, greeting[:n])
	}
	return err
}

// mute is a client that sends its hello and never hears the answer.
type mute struct{ net.Conn }

func (mute) Read([]byte) (int, error) { return 0, io.EOF }

func TestAwkwardClientsHoldNothingUp(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for _, c := range []struct {
		name      string
		applies   func(protocol) bool
		misbehave func(*scene)
	}{
		{"silent", always, func(s *scene) { s.connect() }},
		{"half a TLS hello", usesTLS, func(s *scene) {
			_, err := io.WriteString(s.connect(), "\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03")
			s.must(err)
		}},
		{"half a TLS handshake", usesTLS, func(s *scene) { _, _ = s.secure(mute{s.connect()}) }},
		{"silent after TLS", usesTLS, func(s *scene) { s.must(s.greet(s.connect(), 0)) }},
		{"half a preface", usesHTTP2, func(s *scene) { s.must(s.greet(s.connect(), 10)) }},
		{"never answering a ping", usesHTTP2, func(s *scene) { s.must(s.greet(s.connect(), len(greeting))) }},
		{"greeting after the drain began", usesHTTP2, func(s *scene) {
			c := s.connect()
			context.AfterFunc(s.app.Draining(), func() { _ = s.greet(c, len(greeting)) }) // It may come too late.
		}},
		{"frozen after a request", always, func(s *scene) {
			call, link := s.overBadLink(s.dial, 0)
			s.must(call(s.t.Context(), request{id: "quick"}))
			time.Sleep(50 * time.Millisecond) // For the acknowledgements that follow a call.
			link.frozen.Store(true)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			eachThat(t, c.applies, func(t *testing.T, p protocol) {
				// The grace period is so long that only the rule for this client can end it in time.
				finish, grace := make(chan struct{}), lifecycle.GracePeriod(time.Minute)
				s := newScene(t, p, func(ctx context.Context, _ string) error { <-finish; return ctx.Err() }, grace)
				bystander := s.begin(t.Context(), request{})
				c.misbehave(s)
				context.AfterFunc(s.app.Draining(), func() { time.Sleep(300 * time.Millisecond); close(finish) })
				began := time.Now()
				report := s.wantClean()
				if time.Since(began) > 20*time.Second {
					t.Errorf("the client held the drain up:\n%v", report)
				}
				s.must(<-bystander)
			})
		})
	}
}

func TestSlowTransfersComplete(t *testing.T) {
	const size = 256 << 10
	for name, r := range map[string]request{"upload": {up: size}, "download": {down: size}} {
		t.Run(name, func(t *testing.T) {
			eachThat(t, func(p protocol) bool { return r.down == 0 || canDownload(p) }, func(t *testing.T, p protocol) {
				s := newScene(t, p, idle)
				call, link := s.overBadLink(s.dial, 30*time.Millisecond)
				result := make(chan error, 1)
				go func() { result <- call(t.Context(), r) }()
				for link.moved.Load() < size/8 && len(result) == 0 {
					time.Sleep(time.Millisecond)
				}
				s.wantClean()
				s.must(<-result)
			})
		})
	}
}
