package drain_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/lastcall/lastcall/internal/testkit"
	"github.com/lastcall/lastcall/lifecycle"
	"github.com/lastcall/lastcall/netserver"
)

// slowly is a wrapper that accepts nothing until resume is closed, and then one connection every 20 ms.
func slowly(resume <-chan struct{}) netserver.Option {
	return netserver.Wrap(func(l net.Listener) net.Listener {
		return veil{l, func() { <-resume; time.Sleep(20 * time.Millisecond) }}
	})
}

func TestQueueOfASuppliedListenerIsServed(t *testing.T) {
	for name, l := range map[string]net.Listener{
		"tcp":              listen(t, "tcp", "127.0.0.1:0"),
		"unix":             listen(t, "unix", t.TempDir()+"/s"),
		"hidden":           struct{ net.Listener }{listen(t, "tcp", "127.0.0.1:0")},
		"hidden, wildcard": struct{ net.Listener }{listen(t, "tcp", ":0")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			resume := make(chan struct{})
			s := start(t, netserver.New(serveLines(echo), netserver.Listener(l), slowly(resume)), lifecycle.GracePeriod(time.Minute))
			var queued []*client
			for range 20 {
				queued = append(queued, s.dial().send("tea\n"))
			}
			s.beginDrain()
			close(resume)
			for _, c := range queued {
				c.want("tea")
			}
			if report := s.wantClean(); len(report.Failures) > 0 {
				t.Errorf("%v", report)
			}
		})
	}
}

func TestHandshakeOnASuppliedListenerIsServed(t *testing.T) {
	t.Parallel()
	binder := deferringBinder(30)
	l, err := binder.Listen(t.Context(), "tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	s := start(t, netserver.New(serveLines(echo), netserver.Listener(l)))
	c := s.dial()
	s.beginDrain()
	c.send("tea\n").want("tea")
	s.wantClean()
}

func TestSuppliedSocketStillWorksForItsOtherHolder(t *testing.T) {
	t.Parallel()
	l := listen(t, "tcp", "127.0.0.1:0")
	file, err := l.(*net.TCPListener).File()
	testkit.Must(t, err)
	other, err := net.FileListener(file)
	testkit.Must(t, errors.Join(err, file.Close()))
	start(t, netserver.New(serveLines(echo), netserver.Listener(l))).wantClean()
	next := start(t, netserver.New(serveLines(echo), netserver.Listener(other)))
	testkit.Must(t, next.dial().send("tea\n").want("tea").Close())
}

func TestQueueThatIsLeftOnASuppliedListenerIsWarnedOf(t *testing.T) {
	t.Parallel()
	s := start(t, netserver.New(func(l net.Listener) error {
		c, err := l.Accept()
		if err == nil {
			err = netserver.Handle(c, "", "", func(ctx context.Context) { <-ctx.Done() })
		}
		return err
	}, netserver.Listener(listen(t, "tcp", "127.0.0.1:0"))), lifecycle.GracePeriod(time.Second))
	s.dial().send("tea\n")
	s.dial().send("tea\n")
	if report := s.Shutdown(); !strings.Contains(report.String(), "still queued on the supplied listener") {
		t.Errorf("%v", report)
	}
}
