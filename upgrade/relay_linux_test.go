package upgrade_test

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lastcall/lastcall/internal/testkit"
)

// divertChannel runs in a successor. It gives its end of the channel to the test's relay, and puts a
// connection to the relay in its place. If there is no relay, it leaves the channel alone.
func divertChannel() {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil && unix.Connect(fd, &unix.SockaddrUnix{Name: file("relay")}) == nil {
		err = unix.Sendmsg(fd, []byte{0}, unix.UnixRights(3), nil, 0)
		if err == nil {
			err = unix.Dup3(fd, 3, 0)
		}
	}
	if err != nil || unix.Close(fd) != nil {
		log.Fatal("diverting the channel: ", err)
	}
}

// holdMessage runs start, which makes a successor of the fault "relayed", and returns once a message
// of that type has been sent. The message is delivered when release is called.
func (s *site) holdMessage(kind string, start func()) (release func()) {
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: s.path("relay")})
	testkit.Must(s.t, err)
	start()
	successor, err := l.AcceptUnix()
	testkit.Must(s.t, err)
	testkit.Must(s.t, l.Close())
	control := make([]byte, unix.CmsgSpace(4))
	_, _, _, _, err = successor.ReadMsgUnix(make([]byte, 1), control)
	testkit.Must(s.t, err)
	controls, err := unix.ParseSocketControlMessage(control)
	testkit.Must(s.t, err)
	fds, err := unix.ParseUnixRights(&controls[0])
	testkit.Must(s.t, err)
	passed := os.NewFile(uintptr(fds[0]), "channel")
	predecessor, err := net.FileConn(passed)
	testkit.Must(s.t, err)
	testkit.Must(s.t, passed.Close())

	held, released := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	var relays sync.WaitGroup
	relay := func(from, to *net.UnixConn) {
		for lines := bufio.NewScanner(from); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), `{"type":"`+kind+`"`) {
				close(held)
				<-released
			}
			_, _ = fmt.Fprintln(to, lines.Text()) // The reader may have been killed.
		}
		_ = to.CloseWrite()
	}
	relays.Go(func() { relay(successor, predecessor.(*net.UnixConn)) })
	relays.Go(func() { relay(predecessor.(*net.UnixConn), successor) })
	s.t.Cleanup(func() {
		release()
		_, _ = successor.Close(), predecessor.Close()
		relays.Wait()
	})
	s.await("the message "+kind, func() bool {
		select {
		case <-held:
			return true
		default:
			return false
		}
	})
	return release
}
