//go:build !linux

package netserver

import (
	"errors"
	"io"
	"net"
)

func inspect(socket io.Closer) (k kernelView) {
	_, isUnix := socket.(*net.UnixConn)
	if k.tcp = socket != nil && !isUnix; hasQueue(socket) {
		k.unread = 1
	}
	return k
}

func queueLength(net.Listener) int { return 0 }

func refuseNewClients(*net.TCPListener) error { return errors.ErrUnsupported }

func handshakesOf(*net.TCPListener) (map[handshake]int, error) { return nil, errors.ErrUnsupported }
