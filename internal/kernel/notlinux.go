//go:build !linux

package kernel

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"syscall"
)

// Inspect can say only whether there is input.
func Inspect(socket io.Closer) (k View) {
	_, isUnix := socket.(*net.UnixConn)
	k.TCP = socket != nil && !isUnix
	if HasQueue(socket) {
		k.Unread = 1
	}
	return k
}

// InspectFrom is [Inspect].
func InspectFrom(socket io.Closer, _ uint64) View { return Inspect(socket) }

// QueueOf needs Linux.
func QueueOf(net.Listener) Queue { return Queue{} }

// DefersAccept needs Linux.
func DefersAccept(net.Listener) bool { return false }

// RefuseNewClients needs Linux.
func RefuseNewClients(*net.TCPListener) error { return errors.ErrUnsupported }

// Handshakes needs Linux.
func Handshakes(net.Listener) (map[Handshake]int, error) { return nil, errors.ErrUnsupported }

// HasQueueAt needs Linux.
func HasQueueAt(net.Addr) bool { return false }

// LimitMode needs Linux. Elsewhere a socket's file gets its permissions from the umask alone.
func LimitMode(syscall.RawConn, fs.FileMode) error { return nil }

// CookiesSent needs Linux.
func CookiesSent() (sent uint64, known bool) { return 0, false }

// AlwaysSendsCookies needs Linux.
func AlwaysSendsCookies() bool { return false }
